"""Times the ingest of a year of traffic, and the reading of what a forecast needs of the measurements.

python benchmarks/traffic.py [--jobs 1000] [--dumps 180]

Times are CPU seconds, on generated data in a temporary home.
"""

import argparse
import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

from jobcast.home import Home
from jobcast.pipeline.ingest.files import ingest_files
from jobcast.store.database import open_database
from jobcast.store.io_series import load_known_io
from jobcast.store.job_io import load_job_io

END, DAY = 1_700_006_400, 86_400


def timed(what, step):
    began = time.process_time()
    rows = len(step())
    print(f"{what}: {rows:,} rows in {time.process_time() - began:.2f} s")


def year_of_minutes(home):
    minutes, rng = np.arange(END - 365 * DAY, END, 60), np.random.default_rng(0)
    rates = {f"{way}_bytes_per_second": rng.lognormal(19, 1.5, len(minutes)) for way in ("read", "write")}
    times = np.datetime_as_string(minutes.astype("datetime64[s]"), timezone="UTC")
    pd.DataFrame({"time": times, **rates}).round(1).to_csv(path := home.path / "year.csv", index=False)
    subprocess.run([Path(sys.executable).with_name("jobcast"), "ingest", path, "--site", "year"], check=True)
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    print(f"The whole command: {used.ru_utime + used.ru_stime:.1f} s, {used.ru_maxrss / 1024:.0f} MB")
    engine = open_database(home)
    timed("The last 30 days", lambda: load_known_io(engine, "year", END - 30 * DAY, END))
    timed("The whole year", lambda: load_known_io(engine, "year"))


def running_jobs(home, jobs, dumps):
    """Every job has written something in every two minutes."""
    with (path := home.path / "job_stats").open("w") as file:
        for count, taken_at in enumerate(range(END - 120 * (dumps - 1), END + 1, 120), 1):
            file.write(f"# taken_at: {taken_at}\nobdfilter.fs-OST0000.job_stats=\njob_stats:\n")
            counters = "".join(f"  {way}_bytes: {{ sum: {count * 10**6} }}\n" for way in ("read", "write"))
            file.writelines(
                f"- job_id: {job}\n  snapshot_time: {taken_at}\n{counters}" for job in range(jobs)
            )
    ingest_files(home, "busy", [path])
    running = pd.DataFrame({"job_id": map(str, range(jobs)), "raw_id": np.nan, "start": END - 120 * dumps})
    what = f"{jobs:,} running jobs, each in {dumps} dumps"
    timed(what, lambda: load_job_io(open_database(home), "busy", running, END))


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--jobs", type=int, default=1000)
    parser.add_argument("--dumps", type=int, default=180)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        os.environ["JOBCAST_HOME"] = folder
        year_of_minutes(Home())
        running_jobs(Home(), arguments.jobs, arguments.dumps)


if __name__ == "__main__":
    main()
