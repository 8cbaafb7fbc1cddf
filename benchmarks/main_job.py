"""Time and memory of whole commands, each in a new home. Memory is of the command and all that it starts.

Usage: python benchmarks/main_job.py [help] [demo] [up] [LOG_FILE...]
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil

JOBCAST = str(Path(sys.executable).with_name("jobcast"))
IDLE_SECONDS = 45


def memory_of(process):
    total = 0
    with suppress(psutil.Error):
        for each in (process, *process.children(recursive=True)):
            with suppress(psutil.Error):
                total += each.memory_info().rss
    return total / 1e9


def measure(name):
    with tempfile.TemporaryDirectory() as folder:
        options = {
            "cwd": folder,
            "env": os.environ | {"JOBCAST_HOME": f"{folder}/home"},
            "stdout": subprocess.PIPE,
        }
        if name == "help":
            times = []
            for _ in range(11):
                began = time.perf_counter()
                subprocess.run([JOBCAST, "--help"], check=True, **options)
                times.append(time.perf_counter() - began)
            return f"{statistics.median(times):.2f} s"
        arguments = (
            [name] if name in ("demo", "up") else ["run", str(Path(name).absolute()), "--site", "site"]
        )
        began, peak = time.perf_counter(), 0
        with psutil.Popen([JOBCAST, *arguments], text=True, **options) as process:
            if name == "up":
                process.stdout.readline()
                started = time.perf_counter() - began
                time.sleep(IDLE_SECONDS)
                idle = memory_of(process)
                process.terminate()
                return f"up after {started:.0f} s; {idle:.1f} GB when idle"
            while process.poll() is None:
                peak = max(peak, memory_of(process))
                time.sleep(0.5)
            print(process.stdout.read(), file=sys.stderr)
        assert process.returncode == 0
        return f"{time.perf_counter() - began:.0f} s, {peak:.1f} GB"


if __name__ == "__main__":
    for name in sys.argv[1:] or ("help", "demo", "up"):
        print(f"{Path(name).name}: {measure(name)}", flush=True)
