"""Scores the burst forecast on the Theta log and on each of its two periods, through the commands of a site.

python benchmarks/bursts.py TRACES_FOLDER [--model precedent] [--forecasts 200]

The measured series is the jobs' bytes, spread evenly over their runs and summed. Each period is scored from the
minutes that the backtest of the whole log writes, with the simple rules fitted to that period alone.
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

from jobcast.forecasting.burst_scores import HourlyForecasts
from jobcast.forecasting.scores import MinuteForecasts
from jobcast.simulation.bandwidth import Minutes, logged_timeline

JOBCAST = str(Path(sys.executable).with_name("jobcast"))
THRESHOLD = 1.12e9
BETWEEN_PERIODS = pd.Timestamp("2022-06-01", tz="UTC").timestamp()
LEADS = 60 * np.arange(1440)


def seconds(times):
    return (pd.to_datetime(times) - pd.Timestamp(0, tz="UTC")).dt.total_seconds().to_numpy()


def series_of(jobs):
    """By the minute's start, on the days with any traffic."""
    start, end = seconds(jobs["start"]), seconds(jobs["end"])
    minutes = Minutes.between(start.min(), end.max())
    read, write = logged_timeline(jobs.assign(start=start, end=end), minutes)
    times = pd.Index(int(minutes.first) + 60 * np.arange(minutes.count), name="time")
    series = pd.DataFrame({"read_bytes_per_second": read, "write_bytes_per_second": write}, times)
    return series[(times // 86_400).isin(times[read + write > 0] // 86_400)]


def backtest(jobs, with_series, options):
    """Its JSON and its minutes."""
    with tempfile.TemporaryDirectory() as folder:
        *files, minutes, home = (
            Path(folder, name) for name in ("jobs.csv", "series.csv", "minutes.csv", "home")
        )
        jobs.to_csv(files[0], index=False)
        series_of(jobs).to_csv(files[1])
        test = ["backtest", "--only", "bursts", "--minutes", minutes, *options]
        for command in (["ingest", *files[: 1 + with_series]], test):
            done = subprocess.run(
                [JOBCAST, *command, "--site", "theta", "--json"],
                env=os.environ | {"JOBCAST_HOME": str(home)},
                stdout=subprocess.PIPE,
                check=True,
            )
        return json.loads(done.stdout), pd.read_csv(minutes)


def of_period(minutes, total, with_series):
    """The scores of the forecasts that were made within `total`, one period's bandwidth."""

    def at(moments):
        return total.reindex(moments.ravel().astype(int)).to_numpy().reshape(moments.shape)

    made_at, hours = (
        seconds(minutes["made_at"][:: len(LEADS)]),
        total.index[total.index % 3600 == 0].to_numpy(),
    )
    rows = np.isin(made_at, hours)
    made_at, later = made_at[rows], at(hours[:, None] + LEADS)
    bursts = pd.DataFrame(later > THRESHOLD, dtype=float).where(np.isfinite(later))
    shares = bursts.groupby(at(hours - 60) > THRESHOLD).mean()
    fading = shares.reindex(at(made_at - 60) > THRESHOLD).to_numpy()
    given = (
        minutes[name].to_numpy().reshape(-1, len(LEADS))[rows]
        for name in ("p10", "p50", "p90", "burst_probability")
    )
    parts = np.broadcast_arrays(
        at(made_at[:, None] + LEADS), THRESHOLD, *given, at(made_at[:, None] - 60), np.nan
    )
    return {
        "bursts": HourlyForecasts(made_at, MinuteForecasts(*parts), fading, with_series).to_json(),
        "io": {},
    }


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
    print(
        f"  {sure}; {shares(bursts, 'sure_burst_share', 'coverage', 'busy_coverage', 'idle_share')}",
        flush=True,
    )
    for case, figures in found["io"].items():
        own = shares(figures, "sensitivity", "precision", "mean_accuracy", "coverage")
        print(f"  {case}: brier {figures['brier']:.4f}, {own}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("traces", type=Path)
    parser.add_argument("--model", default="precedent")
    parser.add_argument("--forecasts", default="200")
    given = parser.parse_args()
    jobs = pd.read_csv(given.traces / "theta.csv")
    total, options = series_of(jobs).sum(axis=1), ["--model", given.model, "--forecasts", given.forecasts]
    periods = {"September": total.loc[int(BETWEEN_PERIODS) :], "January": total.loc[: int(BETWEEN_PERIODS)]}
    for with_series, known in (True, "with a series"), (False, "with no series"):
        found, minutes = backtest(jobs, with_series, [*options, "--threshold", str(THRESHOLD)])
        report(f"Both periods, {known}", found)
        for name, own in periods.items():
            report(f"{name}, {known}", of_period(minutes, own, with_series))
    # January has almost no minute over that threshold.
    january = jobs[seconds(jobs["start"]) < BETWEEN_PERIODS]
    report("January alone, with a series and fitted thresholds", backtest(january, True, options)[0])


if __name__ == "__main__":
    main()
