"""Scores the burst forecast on the Theta log and on each of its two periods, through the commands of a site.

python benchmarks/bursts.py TRACES_FOLDER [--model precedent] [--forecasts 200] [--only CASE]

The measured series is the jobs' bytes, spread evenly over their runs and summed.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from jobcast.simulation.bandwidth import Minutes, logged_timeline

JOBCAST = str(Path(sys.executable).with_name("jobcast"))
THRESHOLD = ["--threshold", "1.12e9"]
# The months in which a case's jobs started, and its threshold. January has almost no minute over 1.12 GB/s.
CASES = {
    "both": ((1, 12), THRESHOLD),
    "september": ((7, 12), THRESHOLD),
    "january": ((1, 6), THRESHOLD),
    "january-fitted": ((1, 6), []),
}


def write_series(jobs, path):
    seconds = {name: pd.to_datetime(jobs[name]).map(pd.Timestamp.timestamp) for name in ("start", "end")}
    minutes = Minutes.between(seconds["start"].min(), seconds["end"].max())
    read, write = logged_timeline(jobs.assign(**seconds), minutes)
    times = pd.to_datetime(minutes.first + 60 * np.arange(minutes.count), unit="s", utc=True)
    series = pd.DataFrame({"time": times, "read_bytes_per_second": read, "write_bytes_per_second": write})
    series[np.isin(times.date, times.date[read + write > 0])].to_csv(path, index=False)


def backtest(jobs, with_series, options):
    with tempfile.TemporaryDirectory() as folder:
        files = [Path(folder, "jobs.csv"), Path(folder, "series.csv")]
        jobs.to_csv(files[0], index=False)
        write_series(jobs, files[1])
        for command in (["ingest", *files[: 1 + with_series]], ["backtest", "--only", "bursts", *options]):
            done = subprocess.run(
                [JOBCAST, *command, "--site", "theta", "--json"],
                env=os.environ | {"JOBCAST_HOME": str(Path(folder, "home"))},
                stdout=subprocess.PIPE,
                check=True,
            )
    return json.loads(done.stdout)


def shares(figures, *names):
    return ", ".join(f"{name} {100 * figures[name]:.1f} %" for name in names if name in figures)


def report(title, found):
    bursts = found["bursts"]
    print(
        f"\n{title}: {bursts['forecasts']} forecasts at {bursts['threshold_bytes_per_second'] / 1e9:.2f} GB/s"
    )
    for lead in bursts["leads"]:
        scores = ", ".join(f"{method} {score:.4f}" for method, score in lead["brier"].items())
        gain = ""
        if lead["gain"] is not None:
            gain = "; gain {:+.0%} ({:+.0%} to {:+.0%})".format(lead["gain"], *lead["gain_range"])
        sizes = f"{lead['burst_minutes']:,} bursts in {lead['minutes']:,} minutes"
        print(f"  {lead['from_hours']} to {lead['to_hours']} h, {sizes}: {scores}{gain}")
    sure = f"{bursts['sure_minutes']:,} minutes were given 80 % or more"
    print(f"  {sure}; {shares(bursts, 'sure_burst_share', 'coverage', 'busy_coverage', 'idle_share')}")
    for case, figures in found["io"].items():
        own = shares(figures, "sensitivity", "precision", "mean_accuracy", "coverage")
        print(f"  {case}: brier {figures['brier']:.4f}, {own}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("traces", type=Path)
    parser.add_argument("--model", default="precedent")
    parser.add_argument("--forecasts", default="200")
    parser.add_argument("--only", choices=CASES, action="append")
    given = parser.parse_args()
    jobs = pd.read_csv(given.traces / "theta.csv")
    for case in given.only or CASES:
        months, threshold = CASES[case]
        own = jobs[pd.to_datetime(jobs["start"]).dt.month.between(*months)]
        options = ["--model", given.model, "--forecasts", given.forecasts, *threshold]
        for with_series in (True, False):
            report(f"{case}, with {'a' if with_series else 'no'} series", backtest(own, with_series, options))


if __name__ == "__main__":
    main()
