"""`jobcast up`: starts the servers, and starts again whichever dies."""

import socket
import time
from collections.abc import Callable
from contextlib import ExitStack

from filelock import FileLock, Timeout

from jobcast import progress
from jobcast.errors import JobcastError
from jobcast.flows.runtime import client_environment, prefect_server
from jobcast.home import Home
from jobcast.pipeline.operations.processes import LOOPBACK, Server, announced, uvicorn_arguments
from jobcast.pipeline.operations.service import reachable_url, service_server

LONGEST_PAUSE_SECONDS = 60


def run_everything(
    home: Home, started: Callable[[dict[str, str]], None], notify: Callable[[str], None]
) -> None:
    """Runs until interrupted. `started` is told the addresses, and `notify` of each restart."""
    settings, ports = home.settings, home.settings.up
    addresses = {
        "service": reachable_url(settings.service.host, settings.service.port),
        "mlflow": settings.mlflow_url or reachable_url(LOOPBACK, ports.mlflow_port),
        "prefect": reachable_url(LOOPBACK, ports.prefect_port),
    }
    with ExitStack() as stack:
        try:
            stack.enter_context(FileLock(home.folder("locks") / "up.lock", timeout=0))
        except Timeout:
            raise JobcastError(f"`jobcast up` is already running for {home.path}.") from None
        _check_free(settings.service.host, settings.service.port, "service.port")
        _check_free(LOOPBACK, ports.prefect_port, "up.prefect_port")
        servers = [service_server(home, settings.service.port, settings.service.host)]
        servers.append(prefect_server(home, ports.prefect_port, scheduling=True))
        if not settings.mlflow_url:
            _check_free(LOOPBACK, ports.mlflow_port, "up.mlflow_port")
            arguments = uvicorn_arguments("jobcast.models.registry.server:create_app", ports.mlflow_port)
            servers.append(Server(home, "mlflow", arguments, f"{addresses['mlflow']}/health"))
        with progress.stage("Starting the servers"):
            for server in servers:
                stack.enter_context(server)
            for server in servers:
                server.wait_until_ready()
        for server in servers:
            stack.callback(server.ask_to_stop)  # All are asked first, so that they stop side by side.
        stack.enter_context(announced(home, "prefect", addresses["prefect"]))
        environment = client_environment(home, addresses["prefect"]) | {"PYTHONSAFEPATH": "1"}
        scheduler = Server(home, "scheduler", ["-m", "jobcast.flows.scheduler_main"], None, environment)
        stack.enter_context(scheduler)
        started(addresses)
        _supervise([*servers, scheduler], notify)


def _check_free(host: str, port: int, setting: str) -> None:
    try:
        socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET).close()
    except OSError:
        raise JobcastError(
            f"Cannot listen on {host}:{port}. Free it, or set {setting} in jobcast.toml."
        ) from None


def _supervise(servers: list[Server], notify: Callable[[str], None]) -> None:
    """A server that dies again soon after its start is given longer and longer pauses."""
    pauses = {server.name: 1.0 for server in servers}
    last_start = {server.name: time.monotonic() for server in servers}
    while True:
        time.sleep(1)
        for server in servers:
            age = time.monotonic() - last_start[server.name]
            try:
                server.trim_log()
                if not server.is_running and age >= pauses[server.name]:
                    notify(f"The {server.name} process ended; starting it again. See {server.log}.")
                    was_steady = age > 2 * LONGEST_PAUSE_SECONDS
                    pauses[server.name] = (
                        1 if was_steady else min(2 * pauses[server.name], LONGEST_PAUSE_SECONDS)
                    )
                    last_start[server.name] = time.monotonic()
                    server.start()
            except OSError as error:  # A full disk, say: the others go on, and this one is tried again.
                notify(f"Cannot look after {server.name}: {error.strerror}.")
