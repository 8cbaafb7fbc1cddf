"""How near the simulation comes to public logs, and whether fitting the cluster distorts a gain.

python benchmarks/fitting.py TRACES_FOLDER [LOG ...]

For the second table, the simulator makes a log of each site's jobs on a cluster with a cap and fair share, which
are then hidden. The gain is that of soft limits with the true runtimes.
"""

import argparse
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np

from jobcast.home import Home
from jobcast.pipeline.forecast.site import Site
from jobcast.pipeline.ingest.files import ingest_files
from jobcast.pipeline.simulate.compare import compare_schedules
from jobcast.settings.forecast import Priority, RunningLimit
from jobcast.settings.training import TrainingSettings
from jobcast.units import format_duration

LOGS = ("kth", "lonestar6", "hpc2n", "gaia", "theta", "graham")
HIDDEN_ON = ("kth", "lonestar6", "hpc2n")
# Neither weight is one that the fit tries.
HIDDEN_PRIORITY = Priority(age_weight=1000, fair_share_weight=400)
HIDDEN_CAP_JOBS = {"kth": 6, "lonestar6": 10, "hpc2n": 30}


def compared(site, fit, policy="easy", estimates="request", runs=1):
    return compare_schedules(site, [policy], [estimates], TrainingSettings(), fit=fit, runs=runs)


def nearness_row(site):
    baseline = compared(site, fit=True).baseline
    cells = [format_duration(baseline.nearness.logged.mean_seconds)]
    for each in (baseline.unfitted, baseline.nearness):
        cells.append(f"{format_duration(each.simulated.mean_seconds)} ({each.correlation:.2f})")
    return [site.name, *cells, "; ".join(baseline.fit.parts()) or "nothing", baseline.nearness.verdict]


def hidden_row(site):
    described = site.cluster(site.jobs)
    hidden = {"priority": HIDDEN_PRIORITY, "limits": [RunningLimit(jobs=HIDDEN_CAP_JOBS[site.name])]}
    ran = site.jobs[site.jobs["end"] >= site.jobs["start"]].reset_index(drop=True)
    true = replace(site, jobs=ran, described=described.model_copy(update=hidden))
    made = compared(true, fit=False).schedules[0].jobs
    log = replace(site, jobs=ran.assign(start=made["start"], end=made["end"]), described=described)
    cells = []
    for each, fit in ((true, False), (log, False), (log, True)):
        found = compared(each, fit, "soft-limits", "actual", runs=10)
        change = found.schedules[0].gain.mean_wait_seconds.change
        cells.append(f"{100 * change.mean:+.0f} % ± {np.round(100 * change.sd):.0f}")
    return [site.name, *cells, "; ".join(found.baseline.fit.parts()) or "nothing"]


def print_table(headings, rows):
    print("\n| " + " | ".join(headings) + " |\n" + "|---" * len(headings) + "|")
    for row in rows:
        print("| " + " | ".join(row) + " |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("traces", type=Path)
    parser.add_argument("logs", nargs="*", default=LOGS)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        home, sites = Home(Path(scratch)), []
        for name in given.logs:
            ingest_files(home, name, [str(next(given.traces.glob(f"{name}.*")))])
            sites.append(Site.load(home, name))
    headings = ["Log", "Logged", "As described", "As fitted", "What is fitted", "Verdict"]
    print_table(headings, map(nearness_row, sites))
    headings = ["Jobs of", "True gain", "As described", "As fitted", "What is fitted"]
    print_table(headings, (hidden_row(site) for site in sites if site.name in HIDDEN_ON))


if __name__ == "__main__":
    main()
