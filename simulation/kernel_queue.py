"""The compiled simulator's queue: entries in order of priority, so the copies of one job are neighbours."""

from typing import Any

import numpy as np

from jobcast.simulation.compiled import step
from jobcast.simulation.kernel_priority import precedes, priority_of, ranking_is_due, sort_joining
from jobcast.simulation.kernel_sieve import first_sieve


@step
def admit(s: Any, row: int) -> None:
    """The job joins the queue at the next pass."""
    counts = s.counts[0]
    s.joining[counts.joining] = row
    counts.joining += 1


@step
def update_queue(s: Any, now: float) -> None:
    """Merges the joining jobs into the queue. When a ranking is due, all that wait leave it and join again."""
    counts = s.counts[0]
    for row in s.joining[: counts.joining]:
        s.jobs[row].since = min(s.jobs[row].since, now)
    if ranking_is_due(s, now):
        for entry in s.queue[counts.first : counts.last]:
            admit(s, entry.job)
        for partition in s.partitions:
            partition.queued = 0
        counts.first, counts.last, counts.started, counts.ranked = 0, 0, 0, now
    if s.rules.ranks:
        for row in s.joining[: counts.joining]:
            s.priorities[row] = priority_of(s, row)
    sort_joining(s)
    place = counts.last
    counts.last += counts.joining
    for before in range(counts.joining - 1, -1, -1):
        row = s.joining[before]
        while place > counts.first and precedes(s, row, s.queue[place - 1].job):
            s.queue[place + before] = s.queue[place - 1]
            place -= 1
        job, entry = s.jobs[row], s.queue[place + before]
        entry.job, entry.estimate = row, job.estimate
        entry.sieve, entry.amount = first_sieve(s, job.partition), job.cpus
        _count(s.partitions[job.partition], job.cpus)
    counts.joining = 0


@step
def _count(partition: Any, cpus: float) -> None:
    if not partition.queued or cpus < partition.smallest:
        partition.smallest, partition.of_smallest = cpus, 0
    partition.of_smallest += cpus == partition.smallest
    partition.queued += 1


@step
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
                _count(s.partitions[s.jobs[entry.job].partition], s.jobs[entry.job].cpus)


@step
def _empty(s: Any, place: int) -> None:
    """A partition with an empty queue must give no cause to search the queue, however much it has free."""
    job, counts = s.jobs[s.queue[place].job], s.counts[0]
    partition = s.partitions[job.partition]
    partition.of_smallest -= job.cpus == partition.smallest
    # With NaN for its amount, an empty place passes no sieve.
    s.queue[place].job, s.queue[place].amount = -1, np.nan
    counts.furthest = max(counts.furthest, place)
    partition.queued -= 1
    if not partition.queued:
        partition.smallest = np.nan


@step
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
                    admit(s, follower)
                    counts.outdated = 1


@step
def leave_queue(s: Any, place: int) -> None:
    """Takes out a job that starts, with its other copies. Their places stay empty until `close_gaps`."""
    row, counts = s.queue[place].job, s.counts[0]
    _empty(s, place)
    counts.started += 1
    first, stop = s.jobs[row].first, s.jobs[row].stop
    if stop - first == 1:
        return
    for copy in range(first, stop):
        s.jobs[copy].withdrawn = copy != row
    for near in range(max(counts.first, place - (row - first)), min(counts.last, place + (stop - row))):
        if first <= s.queue[near].job < stop:
            _empty(s, near)
    for promised in s.to_promise[: counts.wanted]:
        if first <= promised < stop:
            counts.outdated = 1


@step
def last_place_alike(s: Any, place: int) -> int:
    """The last of the jobs from `place` on that have the same priority and take the same from the same limits."""
    row, stop = s.queue[place].job, s.counts[0].last
    if s.last_alike[row] == row:
        return place
    while stop - place > 1:
        middle = (place + stop) // 2
        other = s.queue[middle].job
        if other <= s.last_alike[row] and s.priorities[other] == s.priorities[row]:
            place = middle
        else:
            stop = middle
    return place


@step
def close_gaps(s: Any) -> None:
    counts = s.counts[0]
    kept = max(counts.furthest + 1, counts.first)
    for place in range(counts.furthest, counts.first - 1, -1):
        if s.queue[place].job >= 0:
            kept -= 1
            s.queue[kept] = s.queue[place]
    counts.first = kept


@step
def limit_reached(s: Any, row: int) -> int:
    """The first of the job's limits that has no room for it, or -1."""
    for k in range(s.limit_ids.shape[1]):
        if s.limit_amounts[row, k] > max(s.room[s.limit_ids[row, k]], 0):
            return k
    return -1


@step
def place_by_due(s: Any, row: int, place: int) -> None:
    """Moves a running job up from `place`, past those that are due earlier."""
    while place and s.jobs[s.running[place - 1]].due < s.jobs[row].due:
        s.running[place] = s.running[place - 1]
        place -= 1
    s.running[place] = row
