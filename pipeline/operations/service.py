"""Reaching the home's service from a command or a flow."""

from collections.abc import Iterator
from contextlib import contextmanager

from jobcast.client.jobcast_client import Client
from jobcast.home import Home
from jobcast.pipeline.operations.processes import LOOPBACK, Server, announced_url, free_port


def service_server(home: Home, port: int, host: str = LOOPBACK, private: bool = False) -> Server:
    arguments = ["-m", "jobcast.cli", "serve", "--host", host, "--port", str(port)]
    environment = {"JOBCAST_PRIVATE": "true"} if private else {}
    url = reachable_url(host, port)
    return Server(home, "service", arguments, f"{url}/readyz", environment, f"{url}/livez")


def reachable_url(host: str, port: int) -> str:
    host = {"0.0.0.0": LOOPBACK, "::": "::1"}.get(host, host)
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def running_service(home: Home) -> str | None:
    url = announced_url(home, "service")
    return url and _trusted(home, url)


def _trusted(home: Home, url: str) -> str:
    """Lets this process's clients into the home's own service at `url`, also where it requires tokens."""
    Client.tokens[url] = home.password()
    return url


@contextmanager
def service_url(home: Home) -> Iterator[str]:
    """The address of the home's running service, or of one that is started for the occasion."""
    if url := running_service(home):
        yield url
        return
    port = free_port()
    with service_server(home, port, private=True) as server:
        server.wait_until_ready()
        yield _trusted(home, reachable_url(LOOPBACK, port))
