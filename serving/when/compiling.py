"""Compiles the simulator before anyone asks. After an install that takes longer than a client waits.

It has a process of its own, because a thread would hold Numba's lock and much of the GIL, which predictions need.
"""

import math
import os
import subprocess
import sys
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any, cast

from jobcast.simulation import kernel
from jobcast.simulation.engine import simulate
from jobcast.simulation.workload import POLICIES, Limits, Workload, job_records, partition_records

_NICENESS = 10


def compile_simulator() -> Callable[[], None]:
    """Returns at once, with what stops the work."""
    if is_compiled():
        return lambda: None
    process = subprocess.Popen([sys.executable, "-P", "-m", __name__], stdin=subprocess.DEVNULL)
    threading.Thread(target=process.wait, daemon=True).start()
    return process.terminate


def is_compiled() -> bool:
    """Numba names its index after the function, and drops one that is older than the function's file."""
    function, written = cast(Any, kernel.run_futures), Path(kernel.__file__).stat().st_mtime
    indexes = Path(function.stats.cache_path).glob(f"*.{function.py_func.__qualname__}-*.nbi")
    return any(index.stat().st_mtime >= written for index in indexes)


def simulate_one_job() -> None:
    workload = Workload(job_records(1), partition_records([(1, 0, math.inf)]), Limits.none(1))
    simulate(workload, POLICIES["easy"])


if __name__ == "__main__":
    os.nice(_NICENESS)
    simulate_one_job()
