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
    _count(s.partitions[job.partition], job.cpus)


@allocation_free
def _count(partition: Any, cpus: float) -> None:
    if not partition.queued or cpus < partition.smallest:
        partition.smallest, partition.of_smallest = cpus, 0
    partition.of_smallest += cpus == partition.smallest
    partition.queued += 1


@allocation_free
def recount(s: Any) -> None:
    """After a search of the whole queue. A small job that has left it must not be the cause of any more."""
    outdated = False
    for partition in s.partitions:
        outdated |= partition.queued > 0 and partition.of_smallest == 0
    if outdated:
        for partition in s.partitions:
            partition.queued = 0
        for entry in s.queue[s.counts[0].first : s.counts[0].last]:
            if entry.job >= 0:
                _count(s.partitions[entry.partition], entry.cpus)


@allocation_free
def _empty(s: Any, place: int) -> None:
    """A partition with an empty queue must give no cause to search the queue, however much it has free."""
    partition, counts = s.partitions[s.queue[place].partition], s.counts[0]
    s.queue[place].job = -1
    counts.furthest = max(counts.furthest, place)
    partition.of_smallest -= s.queue[place].cpus == partition.smallest
    partition.queued -= 1
    if not partition.queued:
        partition.smallest = np.nan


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
    _empty(s, place)
    first, stop = s.jobs[row].first, s.jobs[row].stop
    if stop - first == 1:
        return
    # With NaN for its CPUs, a copy passes no sieve, and one that has yet to arrive fits no partition.
    for copy in range(first, stop):
        if copy != row:
            s.jobs[copy].cpus = np.nan
    for near in range(max(counts.first, place - (row - first)), min(counts.last, place + (stop - row))):
        if first <= s.queue[near].job < stop:
            _empty(s, near)
            s.queue[near].cpus = np.nan
    for promised in s.to_promise[: counts.wanted]:
        if first <= promised < stop:
            counts.outdated = 1


@allocation_free
def last_place_up_to(s: Any, place: int, row: int) -> int:
    """Of the jobs from `place` on, the last one whose row is at most `row`."""
    stop = s.counts[0].last
    while stop - place > 1:
        middle = (place + stop) // 2
        if s.queue[middle].job <= row:
            place = middle
        else:
            stop = middle
    return place


@allocation_free
def close_gaps(s: Any) -> None:
    counts = s.counts[0]
    kept = max(counts.furthest + 1, counts.first)
    for place in range(counts.furthest, counts.first - 1, -1):
        if s.queue[place].job >= 0:
            kept -= 1
            s.queue[kept] = s.queue[place]
    counts.first = kept
