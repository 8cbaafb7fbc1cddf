"""The Prefect server that flows report to. This module does not import Prefect, which reads its settings once."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from filelock import FileLock

from jobcast import progress
from jobcast.home import Home
from jobcast.pipeline.operations.processes import (
    LOOPBACK,
    Server,
    announced_url,
    free_port,
    uvicorn_arguments,
)
from jobcast.store.companions import companion_url


def client_environment(home: Home, url: str) -> dict[str, str]:
    return {
        "PREFECT_HOME": str(home.folder("prefect")),
        "PREFECT_API_URL": f"{url}/api",
        "PREFECT_API_AUTH_STRING": f"admin:{home.password()}",
        "PREFECT_CLIENT_SERVER_VERSION_CHECK_ENABLED": "false",
        "PREFECT_TASKS_DEFAULT_NO_CACHE": "true",
        # A proxy named in the environment must not be handed the password.
        "no_proxy": ",".join(
            filter(None, [os.environ.get("no_proxy", os.environ.get("NO_PROXY")), LOOPBACK])
        ),
    }


def prefect_server(home: Home, port: int, scheduling: bool) -> Server:
    """It always has a password: whoever can reach it can make the scheduler run code."""
    url = f"http://{LOOPBACK}:{port}"
    environment = client_environment(home, url) | {
        "PREFECT_SERVER_API_AUTH_STRING": f"admin:{home.password()}",
        "PREFECT_SERVER_CORS_ALLOWED_ORIGINS": url,
        "PREFECT_SERVER_API_HOST": LOOPBACK,
        "PREFECT_SERVER_API_PORT": str(port),
        "PREFECT_SERVER_UI_ENABLED": str(scheduling),
        "PREFECT_SERVER_UI_API_URL": "/api",
        "PREFECT_SERVER_UI_STATIC_DIRECTORY": str(home.folder("prefect", "ui")),
        "PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT": "false",
        "PREFECT_SERVER_DATABASE_TIMEOUT": "60",
        "PREFECT_SERVER_SERVICES_DB_VACUUM_ENABLED": "events,flow_runs",
        "PREFECT_SERVER_SERVICES_DB_VACUUM_RETENTION_PERIOD": "P14D",
        "PREFECT_SERVER_SERVICES_SCHEDULER_LOOP_SECONDS": str(home.settings.up.poll_seconds * 2),
        # A killed run's slot is freed when its lease runs out. Kept in memory, a lease would not outlast a restart.
        "PREFECT_SERVER_CONCURRENCY_LEASE_STORAGE": "prefect.server.concurrency.lease_storage.filesystem",
        # Prefect would keep in a file that its tables are filled, which a restored or new database is not.
        "PREFECT_SERVER_MEMOIZE_BLOCK_AUTO_REGISTRATION": "false",
        "PREFECT_SERVER_REGISTER_BLOCKS_ON_START": "false",
    }
    if database := companion_url(home, "prefect", "asyncpg"):
        environment["PREFECT_SERVER_DATABASE_CONNECTION_URL"] = database
        environment["PREFECT_SERVER_DATABASE_SQLALCHEMY_CONNECT_ARGS_SEARCH_PATH"] = "prefect"
    arguments = uvicorn_arguments("prefect.server.api.server:create_app", port)
    if not scheduling:
        environment["PREFECT__SERVER_WEBSERVER_ONLY"] = "1"
    return Server(home, "prefect", arguments, f"{url}/api/health", environment)


@contextmanager
def prefect_runtime(home: Home) -> Iterator[None]:
    """Flows are imported and called inside this. It uses the server of `jobcast up`, or starts its own."""
    with ExitStack() as stack:
        url = announced_url(home, "prefect")
        with progress.stage("Starting Prefect"), FileLock(home.folder("locks") / "prefect.lock"):
            server = None
            if url is None:
                port = free_port()
                url = f"http://{LOOPBACK}:{port}"
                server = stack.enter_context(prefect_server(home, port, scheduling=False))
            os.environ.update(client_environment(home, url))
            stack.enter_context(_client_settings())
            if server:
                server.wait_until_ready()
        yield


@contextmanager
def _client_settings() -> Iterator[None]:
    import logging

    from prefect.context import SettingsContext, get_settings_context
    from prefect.events.worker import EventsWorker
    from prefect.logging.configuration import setup_logging
    from prefect.logging.handlers import APILogHandler, APILogWorker
    from prefect.settings import Settings

    with SettingsContext(profile=get_settings_context().profile, settings=Settings()):
        setup_logging()
        # The command prints a failure once, for a person. Its traceback stays in the flow run's log.
        for logger in logging.getLogger(), *logging.Logger.manager.loggerDict.values():
            for handler in getattr(logger, "handlers", ()):
                if type(handler).__module__.startswith("prefect") and not isinstance(handler, APILogHandler):
                    handler.setLevel(logging.CRITICAL + 1)
        try:
            yield
        finally:
            # What is still queued has to reach the server before that stops.
            EventsWorker.drain_all(timeout=10)
            APILogWorker.drain_all(timeout=10)
