"""How much longer 30 parallel submissions take when the service hangs. It needs root and Slurm's daemons.

Usage: PYTHONPATH=tests python benchmarks/slurm_hooks.py
"""

import socket
import statistics
import time

from support.slurm import real_slurm

DEADLINE_SECONDS = 0.2
THIRTY = "for n in $(seq 30); do sbatch --hold job.sh & done; wait"


def thirty_submissions(cluster, hooks):
    """The hooks are installed anew, so that no breaker is open."""
    cluster.set_hooks(*hooks, settings=f'site = "s", port = 3999, deadline_seconds = {DEADLINE_SECONDS}')
    (cluster.folder / ".jobcast-paused").unlink(missing_ok=True)
    began = time.perf_counter()
    assert cluster.run("sh", "-c", THIRTY).stdout.count("Submitted") == 30
    took = time.perf_counter() - began
    cluster.drain(cancel=True)
    return took


if __name__ == "__main__":
    with real_slurm() as cluster, cluster.network(), socket.create_server(("127.0.0.1", 3999), backlog=500):
        (cluster.folder / "job.sh").write_text("#!/bin/sh\ntrue\n")
        for hooks in (), ("job_submit.lua",), ("cli_filter.lua",), ("job_submit.lua", "cli_filter.lua"):
            median = statistics.median(thirty_submissions(cluster, hooks) for _ in range(5))
            print(f"{' and '.join(hooks) or 'no hook'}: {median:.2f} s", flush=True)
