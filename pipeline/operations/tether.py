"""Runs a command for as long as standard input stays open: `python -m jobcast.pipeline.operations.tether COMMAND...`.

The pipe closes however the parent ends, even by `kill -9`, so no server outlives the command that started it.
"""

import os
import signal
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import suppress

import psutil

GRACE_SECONDS = 15


def main() -> None:
    over = threading.Event()
    signal.signal(signal.SIGTERM, lambda *_: over.set())
    child = subprocess.Popen(sys.argv[1:], stdin=subprocess.DEVNULL)

    def watch(ending: Callable[[], object]) -> None:
        ending()
        over.set()

    for ending in child.wait, lambda: os.read(0, 1):
        threading.Thread(target=watch, args=(ending,), daemon=True).start()
    over.wait()
    descendants = psutil.Process().children(recursive=True)
    child.terminate()
    with suppress(subprocess.TimeoutExpired):
        child.wait(GRACE_SECONDS)
    for process in descendants:
        with suppress(psutil.Error):
            process.kill()
    # This process leads its own group, which also holds the children of a child that died first.
    os.killpg(os.getpid(), signal.SIGKILL)


if __name__ == "__main__":
    main()
