"""The simulator's event loop, compiled. `plain.py` states the same rules slowly, and tests hold the two equal.

The guarantee: by the estimates of the moment, no job starts that would delay a reservation or a promised
start. The first job that waits in a partition always has a promise, on bandwidth too, so no job starves.
A job that a limit or a dependency holds back, or that can never start, is passed over and blocks nothing.
A job that may run in several partitions waits in each, as in Slurm, and leaves the others when it starts.

The work of a pass is put off until it is needed: promises are made only once some job fits in what is free,
and a job joins the queue only once its dependencies are met.
"""

from typing import Any

import numpy as np

from jobcast.jobs import Floats, Rows
from jobcast.simulation.compiled import allocation_free
from jobcast.simulation.kernel_queue import (
    close_gaps,
    join_freed,
    join_queue,
    last_place_up_to,
    leave_queue,
    recount,
    tell_followers,
)
from jobcast.simulation.workload import GROWTH_SECONDS, IO_SHARES


@allocation_free
def run_futures(
    s: Any,
    jobs: Any,
    futures: Floats,
    releases: Floats,
    arrivals: Rows,
    reservations: Rows,
    begin: float,
    rules: Any,
) -> None:
    """Replaces each future's runtimes by its starts. A run gives back all that it takes from a limit."""
    for number, future in enumerate(futures):
        counts, variant = s.counts[0], number % len(releases)
        counts.first, counts.last, counts.free_io = 0, 0, IO_SHARES
        for partition in s.partitions:
            partition.free_cpus, partition.free_gpus = partition.cpus, partition.gpus
            partition.queued, partition.smallest = 0, np.nan
        for barrier in s.barriers:
            barrier.awaited = barrier.leaders
        for row in range(len(jobs)):
            s.jobs[row] = jobs[row]
            s.jobs[row].runtime, s.jobs[row].release = future[row], releases[variant, row]
        _run(s, arrivals[variant], reservations, begin, rules)
        for row in range(len(jobs)):
            future[row] = s.jobs[row].start


@allocation_free
def _run(s: Any, arrivals: Rows, reservations: Rows, begin: float, rules: Any) -> None:
    """A pass follows every event. At one instant arrivals come first, then ends in order of start."""
    counts, arrived = s.counts[0], 0
    while True:
        arrival = s.jobs[arrivals[arrived]].release if arrived < len(arrivals) else np.inf
        end = s.ends[counts.ends - 1].time if counts.ends else np.inf
        now = max(begin, min(arrival, end))
        if now == np.inf:
            return
        if arrival <= now:
            _arrive(s, arrivals[arrived], now)
            arrived += 1
            if arrived < len(arrivals) and s.jobs[arrivals[arrived]].release <= begin:
                continue
        else:
            counts.ends -= 1
            _finish(s, s.ends[counts.ends].job)
        if counts.last > counts.first or counts.freed:
            _review_estimates(s, now)
            while _schedule(s, now, reservations, rules):
                pass


@allocation_free
def _arrive(s: Any, row: int, now: float) -> None:
    job = s.jobs[row]
    partition = s.partitions[job.partition]
    if not np.isnan(job.start):
        _start(s, row, job.start, now)
    elif job.cpus <= partition.cpus and job.gpus <= partition.gpus:
        if job.awaited:
            job.parked = 1
        else:
            join_queue(s, row)


@allocation_free
def _start(s: Any, row: int, start: float, now: float) -> None:
    job, counts = s.jobs[row], s.counts[0]
    job.start, job.due, job.holds = start, start + job.estimate, 1
    end, place = max(now, start + job.runtime), counts.ends
    while place and s.ends[place - 1].time <= end:
        s.ends[place] = s.ends[place - 1]
        place -= 1
    s.ends[place].time, s.ends[place].job = end, row
    counts.ends += 1
    counts.running += 1
    _place_by_due(s, row, counts.running - 1)
    _hold(s, row, 1.0, 2 * job.first)


@allocation_free
def _finish(s: Any, row: int) -> None:
    if not s.jobs[row].holds:
        return
    s.jobs[row].holds = 0
    counts = s.counts[0]
    counts.running -= 1
    place, moved = counts.running, s.running[counts.running]
    while moved != row:
        place -= 1
        moved, s.running[place] = s.running[place], moved
    _hold(s, row, -1.0, 2 * s.jobs[row].first + 1)


@allocation_free
def _hold(s: Any, row: int, sign: float, event: int) -> None:
    job = s.jobs[row]
    s.partitions[job.partition].free_cpus -= sign * job.cpus
    s.partitions[job.partition].free_gpus -= sign * job.gpus
    s.counts[0].free_io -= sign * job.io
    for k in range(s.limit_ids.shape[1]):
        s.room[s.limit_ids[row, k]] -= sign * s.limit_amounts[row, k]
    if s.first_follower[event + 1] > s.first_follower[event]:
        tell_followers(s, event)


@allocation_free
def _place_by_due(s: Any, row: int, place: int) -> None:
    while place and s.jobs[s.running[place - 1]].due < s.jobs[row].due:
        s.running[place] = s.running[place - 1]
        place -= 1
    s.running[place] = row


@allocation_free
def _review_estimates(s: Any, now: float) -> None:
    """Grows the estimates that were outlived. A job that ends just when it is due is gone at once."""
    place = s.counts[0].running - 1
    while place >= 0 and s.jobs[s.running[place]].due <= now:
        row = s.running[place]
        job = s.jobs[row]
        if job.due == now == job.start + job.runtime:
            _finish(s, row)
        elif job.due < job.start + job.request and job.growths < len(GROWTH_SECONDS):
            job.due = job.start + min(job.estimate + GROWTH_SECONDS[job.growths], job.request)
            job.growths += 1
            _place_by_due(s, row, place)
            continue
        place -= 1


@allocation_free
def _schedule(s: Any, now: float, reservations: Rows, rules: Any) -> bool:
    """One pass over the queue. Whether it was cut short: a job that started freed another, or had a promise."""
    promises, _, shortest_first = rules
    counts = s.counts[0]
    join_freed(s)
    counts.changes, counts.wanted, counts.promised = 0, 0, 0
    for partition in s.partitions:
        partition.waiting = 0
    for row in reservations:
        if np.isnan(s.jobs[row].due):
            s.to_promise[counts.wanted] = row
            counts.wanted += 1
    place, candidates = counts.first - 1, 0
    counts.furthest, counts.outdated = -1, 0
    while not counts.outdated and _set_sieve(s, rules):
        place = _sift(s, place + 1, now)
        if place == counts.last:
            recount(s)
            break
        row = s.queue[place].job
        partition = s.partitions[s.jobs[row].partition]
        behind = partition.waiting >= promises
        if _at_a_limit(s, row):
            # So is the rest of its array, which may be very long.
            place = last_place_up_to(s, place, s.last_alike[row])
        elif _can_start(s, row, now):
            if behind and shortest_first:
                s.candidates[candidates] = place
                candidates += 1
            else:
                _start_now(s, place, now)
        elif not behind and not _held_back(s, row, now):
            partition.waiting += 1
            s.to_promise[counts.wanted] = row
            counts.wanted += 1
    while candidates and not counts.outdated:
        left, shortest = 0, -1
        for place in s.candidates[:candidates]:
            if s.queue[place].job >= 0 and _can_start(s, s.queue[place].job, now):
                s.candidates[left] = place
                left += 1
                if shortest < 0 or s.queue[place].estimate < s.queue[shortest].estimate:
                    shortest = place
        candidates = left
        if left:
            _start_now(s, shortest, now)
    close_gaps(s)
    return bool(counts.outdated > 0)


@allocation_free
def _set_sieve(s: Any, rules: Any) -> bool:
    """Rules out, by CPUs and time alone, jobs that can neither start nor get a promise. Whether any may start."""
    promises, backfills, _ = rules
    hope = False
    for number, partition in enumerate(s.partitions):
        behind = partition.waiting >= promises
        free = max(partition.free_cpus, 0) if backfills or not behind else -1
        hope |= free >= partition.smallest
        partition.any_cpus, partition.brief_cpus = free if behind else np.inf, free
        for change in s.changes[: s.counts[0].changes if behind else 0]:
            if change.sign < 0 and s.jobs[change.job].partition == number:
                partition.any_cpus, partition.until = min(free, max(change.cpus, 0)), change.time
                break
    return hope


@allocation_free
def _sift(s: Any, place: int, now: float) -> int:
    """The next place in the queue that gets through the sieve, or its end."""
    for found in range(place, s.counts[0].last):
        entry = s.queue[np.uintp(found)]
        sieve = s.partitions[np.uintp(entry.partition)]
        # One branch that is almost never taken is much quicker than three that are hard to guess.
        brief = (entry.cpus <= sieve.brief_cpus) & (now + entry.estimate <= sieve.until)
        if brief | (entry.cpus <= sieve.any_cpus):
            return found
    return int(s.counts[0].last)


@allocation_free
def _can_start(s: Any, row: int, now: float) -> bool:
    job, counts = s.jobs[row], s.counts[0]
    partition = s.partitions[job.partition]
    if not _fits(job, partition.free_cpus, partition.free_gpus, counts.free_io) or _held_back(s, row, now):
        return False
    while counts.promised < counts.wanted:
        _promise(s, s.to_promise[counts.promised], now)
        counts.promised += 1
    return _delays_nothing(s, job, now)


@allocation_free
def _fits(job: Any, cpus: float, gpus: float, io: float) -> bool:
    """A resource that is overdrawn holds up only the jobs that need some of it."""
    return bool(job.cpus <= max(cpus, 0) and job.gpus <= max(gpus, 0) and job.io <= max(io, 0))


@allocation_free
def _held_back(s: Any, row: int, now: float) -> bool:
    job = s.jobs[row]
    return _at_a_limit(s, row) or bool(now + job.estimate > s.partitions[job.partition].closes)


@allocation_free
def _at_a_limit(s: Any, row: int) -> bool:
    reached = False
    for k in range(s.limit_ids.shape[1]):
        reached |= s.limit_amounts[row, k] > max(s.room[s.limit_ids[row, k]], 0)
    return reached


@allocation_free
def _delays_nothing(s: Any, job: Any, now: float) -> bool:
    """What is spare falls only where a promise begins, so only those times need a look."""
    for place in range(s.counts[0].changes):
        change = s.changes[place]
        if change.time >= now + job.estimate:
            break
        if change.sign < 0:
            if s.jobs[change.job].partition != job.partition:
                if job.io > max(change.io, 0):
                    return False
            elif not _fits(job, change.cpus, change.gpus, change.io):
                return False
    return True


@allocation_free
def _start_now(s: Any, place: int, now: float) -> None:
    row = s.queue[place].job
    leave_queue(s, place)
    _claim(s, s.jobs[row], now)
    _start(s, row, now, now)


@allocation_free
def _claim(s: Any, job: Any, start: float) -> None:
    for place in range(s.counts[0].changes):
        change = s.changes[place]
        if start <= change.time < start + job.estimate:
            change.io -= job.io
            if s.jobs[change.job].partition == job.partition:
                change.cpus -= job.cpus
                change.gpus -= job.gpus


@allocation_free
def _promise(s: Any, row: int, now: float) -> None:
    job, counts = s.jobs[row], s.counts[0]
    start, cpus, gpus, io = _earliest(s, job, now)
    for time, sign in ((start, -1.0), (start + job.estimate, 1.0)):
        place = counts.changes
        while place and s.changes[place - 1].time > time:
            s.changes[place] = s.changes[place - 1]
            place -= 1
        change = s.changes[place]
        change.time, change.job, change.sign = time, row, sign
        change.cpus, change.gpus, change.io = cpus, gpus, io
        counts.changes += 1
    _claim(s, job, start)


@allocation_free
def _earliest(s: Any, job: Any, now: float) -> tuple[float, float, float, float]:
    """When `job` first fits for as long as it needs (a reservation: its own time), and what is free then."""
    counts, partition = s.counts[0], s.partitions[job.partition]
    cpus, gpus, io = partition.free_cpus, partition.free_gpus, counts.free_io
    running, changed, time, found = counts.running, 0, now, (np.inf, 0.0, 0.0, 0.0)
    while True:
        due = s.jobs[s.running[running - 1]].due if running else np.inf
        following = min(due, s.changes[changed].time if changed < counts.changes else np.inf)
        if following > time:
            if not np.isnan(job.start):
                if following > job.start:
                    return job.start, cpus, gpus, io
            elif not _fits(job, cpus, gpus, io):
                found = np.inf, 0.0, 0.0, 0.0
            else:
                if found[0] == np.inf:
                    found = time, cpus, gpus, io
                if changed == counts.changes or following >= found[0] + job.estimate:
                    return found
            time = following
        if due == following:
            running -= 1
            other, sign = s.jobs[s.running[running]], 1.0
        else:
            other, sign = s.jobs[s.changes[changed].job], s.changes[changed].sign
            changed += 1
        io += sign * other.io
        if other.partition == job.partition:
            cpus, gpus = cpus + sign * other.cpus, gpus + sign * other.gpus
