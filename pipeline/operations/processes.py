"""Servers that jobcast starts, and how one command finds those of another."""

import json
import logging
import os
import socket
import subprocess
import sys
import time
import urllib.request
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

import psutil

from jobcast.errors import JobcastError
from jobcast.files import replacing
from jobcast.home import Home

LOOPBACK = "127.0.0.1"
START_SECONDS = 300
LOADING_SECONDS = 90
MAX_LOG_BYTES = 20 * 2**20


def free_port() -> int:
    with socket.create_server((LOOPBACK, 0)) as listener:
        return int(listener.getsockname()[1])


def uvicorn_arguments(factory: str, port: int) -> list[str]:
    options = ["--log-level", "warning", "--timeout-graceful-shutdown", "2"]
    return ["-m", "uvicorn", "--factory", factory, "--host", LOOPBACK, "--port", str(port), *options]


def is_answering(url: str) -> bool:
    try:
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url, timeout=5):
            return True
    except OSError:
        return False


@dataclass
class Server:
    """`python ARGUMENTS...`, which ends when this process does. `ready_url` answers once it is up.

    One whose `live_url` answers has started, and is waited for only `LOADING_SECONDS`: `jobcast up` must go on to
    run the flows, even if the service cannot load a site.
    """

    home: Home
    name: str
    arguments: Sequence[str]
    ready_url: str | None = None
    environment: Mapping[str, str] = field(default_factory=dict)
    live_url: str | None = None
    _process: "subprocess.Popen[bytes] | None" = None

    @property
    def log(self) -> Path:
        return self.home.folder("logs") / f"{self.name}.log"

    @property
    def is_running(self) -> bool:
        return self._process is not None and self._process.poll() is None

    def start(self) -> None:
        self.stop()
        self.trim_log()
        # -P: a folder named like a library in the working directory must not be imported in its place.
        python = [sys.executable, "-P"]
        with self.log.open("ab") as log:
            self._process = subprocess.Popen(
                [*python, "-m", "jobcast.pipeline.operations.tether", *python, *self.arguments],
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                env={**os.environ, "JOBCAST_HOME": str(self.home.path), **self.environment},
                start_new_session=True,
            )

    def wait_until_ready(self) -> None:
        began = time.monotonic()
        while self.ready_url and not is_answering(self.ready_url):
            if self.live_url and time.monotonic() > began + LOADING_SECONDS and is_answering(self.live_url):
                return
            if not self.is_running or time.monotonic() > began + START_SECONDS:
                last = self.log.read_text(errors="replace").strip().rpartition("\n")[2]
                raise JobcastError(f"The {self.name} server did not start: {last} (see {self.log})")
            time.sleep(0.2)

    def ask_to_stop(self) -> None:
        if self._process and self._process.stdin:
            self._process.stdin.close()

    def stop(self) -> None:
        self.ask_to_stop()
        if self._process:
            self._process.wait()

    def trim_log(self) -> None:
        """Keeps one earlier log. It is copied and emptied, since the server holds it open."""
        if self.log.exists() and self.log.stat().st_size > MAX_LOG_BYTES:
            with suppress(OSError):  # A full disk has no room for the copy, and must not stop the server.
                self.log.with_suffix(".log.1").write_bytes(self.log.read_bytes())
            os.truncate(self.log, 0)

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()


@contextmanager
def announced(home: Home, name: str, url: str) -> Iterator[None]:
    """Lets `announced_url` find this process's server. On a full disk it runs without being found."""
    path = home.path / "run" / f"{name}.json"
    notice = {"url": url, "pid": os.getpid(), "since": psutil.Process().create_time()}
    try:
        with replacing(home.folder("run") / path.name) as draft:
            draft.write_text(json.dumps(notice))
    except OSError as error:
        logging.getLogger("jobcast").warning("Commands will not find the %s: %s", name, error)
    try:
        yield
    finally:
        with suppress(OSError, ValueError):
            if json.loads(path.read_text())["pid"] == os.getpid():
                path.unlink()


def announced_url(home: Home, name: str) -> str | None:
    try:
        notice = json.loads((home.path / "run" / f"{name}.json").read_text())
        process = psutil.Process(notice["pid"])
        alive = abs(process.create_time() - notice["since"]) < 2 and process.status() != psutil.STATUS_ZOMBIE
    except (OSError, ValueError, psutil.Error):
        return None
    return str(notice["url"]) if alive else None
