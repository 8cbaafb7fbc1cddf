"""How long the whole of `jobcast usage` takes on a large generated site, start-up included.

python -m benchmarks.usage HOME [--jobs 2000000]

If the home does not exist, the site of benchmarks/scale/site.py is built in it, and kept.
"""

import argparse
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np

from benchmarks.scale.homes import cost
from benchmarks.scale.site import SITE, build
from jobcast.home import Home
from jobcast.store.database import open_database
from jobcast.store.jobs import job_counts

RUNS = 5


def measured(home, *flags):
    began = time.perf_counter()
    cpu_seconds, megabytes = cost(home, "usage", "--site", SITE, *flags)
    return time.perf_counter() - began, cpu_seconds, megabytes


def main(path, count):
    if not path.exists():
        build(Home(path), count)
    counts = job_counts(open_database(home := Home(path)), SITE)
    last = datetime.fromtimestamp(counts.latest_moment, UTC).date()
    ranges = {
        "The last 31 days": ("--from", last - timedelta(30), "--to", last),
        "31 days, two months before": ("--from", last - timedelta(91), "--to", last - timedelta(61)),
        "The whole log": (),
    }
    print(
        f"{counts.jobs:,} jobs. The median of {RUNS} runs.\n\n| Range | Time | CPU time | Memory |\n|---|---|---|---|"
    )
    for name, flags in ranges.items():
        seconds, cpu_seconds, megabytes = np.median([measured(home, *flags) for _ in range(RUNS)], axis=0)
        print(f"| {name} | {seconds:.1f} s | {cpu_seconds:.1f} s | {megabytes:,.0f} MB |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("home", type=Path)
    parser.add_argument("--jobs", type=int, default=2_000_000)
    arguments = parser.parse_args()
    main(arguments.home, arguments.jobs)
