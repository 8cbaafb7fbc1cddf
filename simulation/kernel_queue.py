"""The compiled simulator's queue: entries in order of priority, so the copies of one job are neighbours."""

from typing import Any

import numpy as np

from jobcast.simulation.compiled import allocation_free


@allocation_free
def join_queue(s: Any, row: int) -> None:
    counts = s.counts[0]
    place = counts.last
    while place > counts.first and s.queue[place - 1].job > row:
        s.queue[place] = s.queue[place - 1]
        place -= 1
    _enter(s, place, row)
    counts.last += 1


@allocation_free
def join_freed(s: Any) -> None:
    """Merges each rising run of the freed jobs into the queue, so a whole array moves other jobs only once."""
    counts = s.counts[0]
    while counts.freed:
        count = 1
        while count < counts.freed and s.freed[counts.freed - count - 1] < s.freed[counts.freed - count]:
            count += 1
        place = counts.last
        counts.last += count
        while count:
            row = s.freed[counts.freed - 1]
            if place > counts.first and s.queue[place - 1].job > row:
                place -= 1
                s.queue[place + count] = s.queue[place]
            else:
                count -= 1
                counts.freed -= 1
                _enter(s, place + count, row)


@allocation_free
def _enter(s: Any, place: int, row: int) -> None:
    job, entry = s.jobs[row], s.queue[place]
    entry.job, entry.partition, entry.cpus, entry.estimate = row, job.partition, job.cpus, job.estimate
    s.partitions[job.partition].smallest = min(s.partitions[job.partition].smallest, job.cpus)


@allocation_free
def tell_followers(s: Any, event: int) -> None:
    """Opens the barriers, and frees the parked jobs, that had only this event left to wait for."""
    counts, untold = s.counts[0], 1
    s.happened[0] = event
    while untold:
        untold -= 1
        event = s.happened[untold]
        for place in range(s.first_follower[event], s.first_follower[event + 1]):
            follower = s.followers[place]
            if follower < 0:
                s.barriers[~follower].awaited -= 1
                if not s.barriers[~follower].awaited:
                    s.happened[untold] = 2 * len(s.jobs) + ~follower
                    untold += 1
            else:
                s.jobs[follower].awaited -= 1
                if s.jobs[follower].parked and not s.jobs[follower].awaited:
                    s.freed[counts.freed] = follower
                    counts.freed += 1
                    counts.outdated = 1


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
