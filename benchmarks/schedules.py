"""The tables of docs/schedules.md, from the code behind `jobcast simulate`, with default settings and nothing fitted.

python benchmarks/schedules.py TRACES_FOLDER [--only soft-limits|estimates|io-aware] [--log NAME] [--runs N]
"""

import argparse
import tempfile
from functools import cache
from pathlib import Path

import numpy as np

from jobcast.home import Home
from jobcast.jobs import runtime_seconds
from jobcast.pipeline.forecast.site import Site
from jobcast.pipeline.ingest.files import ingest_files
from jobcast.pipeline.simulate.estimator import Estimator
from jobcast.pipeline.simulate.gains import RUNS, Spread, gain_of, perturbed, perturbed_waits
from jobcast.prediction import LEVELS, Prediction
from jobcast.settings.training import TrainingSettings
from jobcast.simulation.engine import simulate
from jobcast.simulation.schedules import io_shares, logged_workload, measure_schedule, scheduling_estimate
from jobcast.simulation.workload import POLICIES

LOGS = ("kth", "lonestar6", "hpc2n")
ESTIMATES = ("last2", "precedent", "actual")
IO_THRESHOLD = 1.12e9
EASY, SJBF, SOFT = POLICIES["easy"], POLICIES["sjbf"], POLICIES["soft-limits"]


@cache
def estimator_of(traces, log):
    with tempfile.TemporaryDirectory() as folder:
        home = Home(folder)
        ingest_files(home, log, [next(traces.glob(f"{log}.*"))])
        return Estimator(Site.load(home, log), TrainingSettings())


def workload_of(estimator, name, policy, shares=0):
    return logged_workload(estimator.ran, estimator.cluster, estimator.runtimes(name, policy), shares)


def row(*cells):
    print("|", " | ".join(cells), "|", flush=True)


def head(*cells):
    print()
    row(*cells)
    print("|---" * len(cells) + "|")


def change(figure):
    return f"{100 * figure.change.mean:+.1f} ± {100 * figure.change.sd:.1f}"


def value(spread, unit=1, digits=1):
    return f"{spread.mean / unit:,.{digits}f} ± {spread.sd / unit:,.{digits}f}"


def soft_limits(traces, logs, runs):
    head("Log", "Estimates", "Mean wait, %", "Widest 5 %, %", "Longest wait, %", "Slowdown, %")
    for log in logs:
        estimator = estimator_of(traces, log)
        requests = workload_of(estimator, "request", EASY)
        baseline = perturbed_waits(requests, EASY, runs)
        for name in ESTIMATES:
            gain = gain_of(
                perturbed_waits(workload_of(estimator, name, SOFT), SOFT, runs), baseline, requests
            )
            waits = gain.mean_wait_seconds, gain.widest_mean_wait_seconds, gain.longest_wait_seconds
            row(log, f"`{name}`", *map(change, (*waits, gain.mean_bounded_slowdown)))


def estimates(traces, logs, runs):
    head("Log", "Estimates", "Slowdown, `easy`", "Slowdown, `sjbf`", "Longest wait, `sjbf`, hours")
    for log in logs:
        estimator = estimator_of(traces, log)
        workloads = {f"`{name}`": workload_of(estimator, name, SJBF) for name in ("request", *ESTIMATES)}
        true, requests = runtime_seconds(estimator.ran), workloads["`request`"]
        sure = Prediction(true, np.repeat(true[:, None], len(LEVELS), axis=1))
        seconds = scheduling_estimate(sure, requests.jobs["cpus"] / estimator.cluster.cpus)
        workloads["`actual`, through the formula"] = logged_workload(
            estimator.ran, estimator.cluster, seconds
        )
        for name, workload in workloads.items():
            both = (perturbed_waits(workload, policy, runs) for policy in (EASY, SJBF))
            easy, sjbf = (gain_of(waits, waits, workload) for waits in both)
            slowdowns = (value(gain.mean_bounded_slowdown.value) for gain in (easy, sjbf))
            row(log, name, *slowdowns, value(sjbf.longest_wait_seconds.value, 3600, 0))


def io_aware(traces, logs, runs):
    head(
        "Estimates",
        *(f"Minutes over the threshold, `{name}`" for name in ("easy", "io-aware")),
        *(f"Mean wait in minutes, `{name}`" for name in ("easy", "io-aware")),
    )
    estimator = estimator_of(traces, "theta")
    for name in ESTIMATES:
        shares = io_shares(estimator.bandwidth(name), IO_THRESHOLD, isolate_heavy=False)
        workload = workload_of(estimator, name, EASY, shares)
        workloads = [perturbed(workload, run, runs) for run in range(runs)]
        figures = [
            [
                measure_schedule(estimator.ran, each, simulate(each, policy), IO_THRESHOLD)
                for each in workloads
            ]
            for policy in (EASY, POLICIES["io-aware"])
        ]
        row(
            f"`{name}`",
            *(
                value(Spread.of(np.array([run[figure] for run in own])), unit, 0)
                for figure, unit in (("minutes_over_io_limit", 1), ("mean_wait_seconds", 60))
                for own in figures
            ),
        )


PARTS = {"soft-limits": soft_limits, "estimates": estimates, "io-aware": io_aware}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("traces", type=Path)
    parser.add_argument("--only", choices=PARTS, action="append")
    parser.add_argument("--log", action="append", help="for soft-limits and estimates; may be repeated")
    parser.add_argument("--runs", type=int, default=RUNS)
    given = parser.parse_args()
    for name in given.only or PARTS:
        PARTS[name](given.traces, given.log or LOGS, given.runs)


if __name__ == "__main__":
    main()
