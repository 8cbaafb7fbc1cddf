"""Runs the BentoML service in this process.

`bentoml serve` would add a supervisor whose control port takes commands from any user of the machine.
"""

import asyncio
import logging
import os
import resource
import socket
import tempfile
from collections.abc import Callable
from contextlib import suppress

import uvicorn

from jobcast.errors import JobcastError
from jobcast.home import Home
from jobcast.serving.admission import is_loopback
from jobcast.serving.connections import FairConnection
from jobcast.serving.paths import KnownPaths
from jobcast.serving.priority import UrgentLoop
from jobcast.serving.scratch import choose_temporary_folder


def serve(home: Home, host: str, port: int, listening: Callable[[str], None]) -> None:
    """Serves until interrupted. `listening` is told the address once requests can be sent to it."""
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family, backlog=2048)
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
        raise JobcastError(
            f"Cannot listen on {host}:{port} ({cause}). Choose another --port or --host."
        ) from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    with suppress(OSError, ValueError):  # Idle connections must not use up the usual 1,024 open files.
        resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    if not is_loopback(host):
        os.environ["JOBCAST_REQUIRE_TOKENS"] = "true"
    handler = logging.StreamHandler()
    handler.setFormatter(logging.Formatter("%(asctime)s %(message)s"))
    log = logging.getLogger("jobcast")
    log.addHandler(handler)
    log.propagate = False  # A library gives the root a handler, which would write each line again.
    choose_temporary_folder()
    with listener, tempfile.TemporaryDirectory(prefix="jobcast-metrics-") as metrics:
        os.environ.update(
            JOBCAST_HOME=str(home.path),
            BENTOML_HOME=str(home.folder("bentoml")),
            PROMETHEUS_MULTIPROC_DIR=metrics,
        )
        from jobcast.serving.service import Jobcast

        app = Jobcast.to_asgi()  # type: ignore[attr-defined]
        config = uvicorn.Config(
            KnownPaths(app),
            http=FairConnection,
            ws="none",
            log_level="warning",
            server_header=False,
            timeout_graceful_shutdown=10,
        )
        listening(f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}")
        with asyncio.Runner(loop_factory=UrgentLoop) as runner:
            runner.run(uvicorn.Server(config).serve([listener]))
