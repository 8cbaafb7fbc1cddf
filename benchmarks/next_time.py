"""The table of docs/efficiency.md: what following each lower time limit would have done to the user's next sweep.

Usage: python benchmarks/next_time.py TRACES_FOLDER [LOG...]
"""

import sys
from collections import Counter
from pathlib import Path

import numpy as np
from papers import heading, row

from jobcast.features.precedents.traits import SIBLING, labels_of
from jobcast.ingest import read_jobs
from jobcast.serving.directives import SLURM
from jobcast.serving.efficiency.answerer import RECENT_JOBS
from jobcast.serving.efficiency.grouping import UserJobs
from jobcast.serving.efficiency.next_time import Case, next_time

LOGS = ("kth.swf.gz", "lonestar6.csv.gz", "gaia.swf.gz", "hpc2n.swf.gz", "graham.csv.gz", "ricc.swf.gz")


def cases(table):
    """Each sweep, with the case of the latest sweep of the same request that had ended before it was submitted."""
    for _, own in table[table["end"].notna()].groupby("user", dropna=False):
        jobs, earlier = UserJobs(own), {}
        end, submit, siblings = (
            jobs.history.end,
            jobs.history.jobs.submit,
            labels_of(jobs.history.jobs)[:, SIBLING],
        )
        ends = np.sort(end)
        for sweep in range(jobs.sweeps.max() + 1):
            rows = np.flatnonzero(jobs.sweeps == sweep)
            before, moment = earlier.setdefault(siblings[rows[0]], []), submit[rows[0]]
            last = next((each for each in reversed(before) if end[each].max() < moment), None)
            before.append(rows)
            if last is not None:
                since = ends[max(np.searchsorted(ends, moment) - RECENT_JOBS, 0)]
                similar = jobs.similar(last) & (end < moment) & (end >= since)
                similar[last] = True
                known = map(jobs.all.take, (last, np.flatnonzero(similar), jobs.latest(last, moment)))
                yield Case(*known, jobs.submission(last[-1]), None, SLURM, {}), jobs.all.take(rows)


def column(path):
    counts = Counter()
    for case, later in cases(read_jobs(path)):
        counts["sweeps"] += 1
        for each in next_time(case).suggestions:
            if each.resource == "time" and each.change == "lower":
                counts["lowered"] += 1
                stopped = (later.ran_seconds > each.amount) & (later.state != "timeout")
                counts.update(stopped=int(stopped.any()), jobs=len(later), stopped_jobs=int(stopped.sum()))
                counts["left"] += each.amount / case.job["requested_seconds"]
    return {
        "Sweeps that repeat a request": f"{counts['sweeps']:,}",
        "Of those, given a lower limit": f"{100 * counts['lowered'] / counts['sweeps']:.1f} %",
        "Mean cut of the limit": f"{100 - 100 * counts['left'] / counts['lowered']:.0f} %",
        "Of those given one, had a job that needed more": f"{100 * counts['stopped'] / counts['lowered']:.1f} %",
        "Of their jobs, needed more": f"{100 * counts['stopped_jobs'] / counts['jobs']:.1f} %",
    }


if __name__ == "__main__":
    logs = sys.argv[2:] or LOGS
    columns = [column(Path(sys.argv[1]) / log) for log in logs]
    heading("Lower time limits", "", *(log.partition(".")[0] for log in logs))
    for label in columns[0]:
        row(label, *(each[label] for each in columns))
