"""The compiled simulator's queue: entries in order of priority, so the copies of one job are neighbours."""

from typing import Any

import numpy as np

from jobcast.simulation.compiled import allocation_free


@allocation_free
def join_queue(s: Any, row: int) -> None:
    job, counts = s.jobs[row], s.counts[0]
    place = counts.last
    while place > counts.first and s.queue[place - 1].job > row:
        s.queue[place] = s.queue[place - 1]
        place -= 1
    entry = s.queue[place]
    entry.job, entry.partition, entry.cpus, entry.estimate = row, job.partition, job.cpus, job.estimate
    counts.last += 1


@allocation_free
def leave_queue(s: Any, place: int) -> None:
    """Takes out a job that starts, with its other copies. Their places stay empty until `close_gaps`."""
    row, counts = s.queue[place].job, s.counts[0]
    s.queue[place].job = -1
    counts.furthest = max(counts.furthest, place)
    first, stop = s.jobs[row].first, s.jobs[row].stop
    if stop - first == 1:
        return
    # With NaN for its CPUs, a copy passes no sieve, and one that has yet to arrive fits no partition.
    for copy in range(first, stop):
        if copy != row:
            s.jobs[copy].cpus = np.nan
    for near in range(max(counts.first, place - (row - first)), min(counts.last, place + (stop - row))):
        if first <= s.queue[near].job < stop:
            s.queue[near].job, s.queue[near].cpus = -1, np.nan
            counts.furthest = max(counts.furthest, near)
    for promised in s.to_promise[: counts.wanted]:
        if first <= promised < stop:
            counts.outdated = 1


@allocation_free
def close_gaps(s: Any) -> None:
    counts = s.counts[0]
    kept = max(counts.furthest + 1, counts.first)
    for place in range(counts.furthest, counts.first - 1, -1):
        if s.queue[place].job >= 0:
            kept -= 1
            s.queue[kept] = s.queue[place]
    counts.first = kept
