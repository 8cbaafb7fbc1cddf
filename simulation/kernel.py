"""The simulator's event loop, compiled. `plain.py` states the same rules slowly, and tests hold the two equal.

The guarantee: by the estimates of the moment, no job starts that would delay a reservation or a promised
start. The first job that waits in a partition always has a promise, on bandwidth too, so no job starves
for as long as it stays first. Soft limits weaken this, for as long as `kernel_soft.py` allows.
A job that a limit or a dependency holds back, or that can never start, is passed over and blocks nothing.
A job that may run in several partitions waits in each, as in Slurm, and leaves the others when it starts.

The work of a pass is put off until it is needed: promises are made only once some job fits in what is free,
and a job joins the queue only once its dependencies are met.
"""

from typing import Any

import numpy as np

from jobcast.jobs import Floats, Rows
from jobcast.simulation.compiled import allocation_free, step
from jobcast.simulation.kernel_priority import charge
from jobcast.simulation.kernel_promises import (
    add_needs,
    claim,
    copy_amounts,
    delays_nothing,
    fits,
    want_promise,
)
from jobcast.simulation.kernel_queue import (
    admit,
    close_gaps,
    last_place_alike,
    leave_queue,
    limit_reached,
    place_by_due,
    recount,
    tell_followers,
    update_queue,
)
from jobcast.simulation.kernel_sieve import any_may_start, set_sieves, sieve_by_limit, sift
from jobcast.simulation.kernel_soft import poll, restore_requests, want_poll
from jobcast.simulation.workload import GROWTH_SECONDS, IO_SHARES

# Fewer jobs than this are quicker to sift than to skip.
_WORTH_SKIPPING = 32


@allocation_free
def run_futures(
    s: Any, opening: Any, futures: Floats, releases: Floats, arrivals: Rows, reservations: Rows
) -> None:
    """Replaces each future's runtimes by its starts."""
    for number, future in enumerate(futures):
        variant = number % len(releases)
        _reset(s, opening)
        for row, job in enumerate(s.jobs):
            job.runtime, job.release = future[row], releases[variant, row]
        _run(s, arrivals[variant], reservations, opening.time)
        for row, job in enumerate(s.jobs):
            future[row] = job.start


@step
def _reset(s: Any, opening: Any) -> None:
    """Limits need none, since a run gives back all that it takes from them."""
    counts = s.counts[0]
    counts.first, counts.last, counts.started, counts.ranked, counts.free_io = (
        0,
        0,
        0,
        opening.time,
        IO_SHARES,
    )
    counts.polled, counts.next_poll = -np.inf, np.inf
    for number, partition in enumerate(s.partitions):
        partition.queued, partition.smallest = 0, np.nan
        copy_amounts(s.capacities[number], s.free[number])
    for barrier in s.barriers:
        barrier.awaited = barrier.leaders
    for number in range(len(s.owners)):
        s.owners[number] = opening.owners[number]
    for row in range(len(s.jobs)):
        s.jobs[row] = opening.jobs[row]


@step
def _run(s: Any, arrivals: Rows, reservations: Rows, begin: float) -> None:
    """A pass follows every event. At one instant arrivals come first, then ends in order of start, then a poll."""
    counts, arrived = s.counts[0], 0
    while True:
        arrival = s.jobs[arrivals[arrived]].release if arrived < len(arrivals) else np.inf
        end = s.ends[counts.ends - 1].time if counts.ends else np.inf
        now = max(begin, min(arrival, end, counts.next_poll))
        if now == np.inf:
            return
        if arrival <= now:
            _arrive(s, arrivals[arrived], now)
            arrived += 1
            if arrived < len(arrivals) and s.jobs[arrivals[arrived]].release <= begin:
                continue
        elif end <= now:
            counts.ends -= 1
            _finish(s, s.ends[counts.ends].job, now)
        elif not poll(s, now):
            continue
        if counts.last > counts.first or counts.joining:
            _review_estimates(s, now)
            while _schedule(s, now, reservations):
                pass
            if s.rules.poll_seconds:
                want_poll(s, now)


@step
def _arrive(s: Any, row: int, now: float) -> None:
    job = s.jobs[row]
    if not np.isnan(job.start):
        _start(s, row, job.start, now)
    elif not job.withdrawn:
        if job.awaited:
            job.parked = 1
        else:
            admit(s, row)


@step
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
    place_by_due(s, row, counts.running - 1)
    _hold(s, row, 1.0, 2 * job.first, now)


@step
def _finish(s: Any, row: int, now: float) -> None:
    if not s.jobs[row].holds:
        return
    s.jobs[row].holds = 0
    counts = s.counts[0]
    counts.running -= 1
    place, moved = counts.running, s.running[counts.running]
    while moved != row:
        place -= 1
        moved, s.running[place] = s.running[place], moved
    _hold(s, row, -1.0, 2 * s.jobs[row].first + 1, now)


@step
def _hold(s: Any, row: int, sign: float, event: int, now: float) -> None:
    job = s.jobs[row]
    add_needs(s, row, -sign, s.free[job.partition])
    s.counts[0].free_io -= sign * job.io
    for k in range(s.limit_ids.shape[1]):
        limit = s.limit_ids[row, k]
        s.room[limit] -= sign * s.limit_amounts[row, k]
        s.sieves[limit].any = s.room[limit]
    if s.rules.fair_share_weight:
        charge(s, s.owners[job.owner], sign * job.cpus, now)
    if s.first_follower[event + 1] > s.first_follower[event]:
        tell_followers(s, event)


@step
def _review_estimates(s: Any, now: float) -> None:
    """Grows the estimates that were outlived. A job that ends just when it is due is gone at once."""
    place = s.counts[0].running - 1
    while place >= 0 and s.jobs[s.running[place]].due <= now:
        row = s.running[place]
        job = s.jobs[row]
        if job.due == now == job.start + job.runtime:
            _finish(s, row, now)
        elif job.due < job.start + job.request and job.growths < len(GROWTH_SECONDS):
            job.due = job.start + min(job.estimate + GROWTH_SECONDS[job.growths], job.request)
            job.growths += 1
            place_by_due(s, row, place)
            continue
        place -= 1


@step
def _schedule(s: Any, now: float, reservations: Rows) -> bool:
    """One pass over the queue. Whether another is due: a job that started freed another, or had a promise
    (either cuts the pass short), or got its request back.
    """
    counts = s.counts[0]
    update_queue(s, now)
    _open_pass(s, reservations)
    place, candidates = counts.first - 1, 0
    while not counts.outdated and any_may_start(s):
        place = sift(s, place + 1, now)
        if place == counts.last:
            recount(s)
            break
        row = s.queue[place].job
        if limit_reached(s, row) >= 0:
            place = _pass_over(s, place)
            continue
        number = s.jobs[row].partition
        behind = s.partitions[number].waiting >= s.rules.promises
        if _can_start(s, row, now):
            if behind and s.rules.shortest_first:
                s.candidates[candidates] = place
                candidates += 1
            else:
                _start_now(s, place, now)
        elif not behind and not _ends_too_late(s, row, now):
            s.partitions[number].waiting += 1
            want_promise(s, row)
        set_sieves(s, number)
    _start_shortest_first(s, candidates, now)
    close_gaps(s)
    return restore_requests(s) or bool(counts.outdated > 0)


@step
def _open_pass(s: Any, reservations: Rows) -> None:
    counts = s.counts[0]
    counts.changes, counts.wanted, counts.promised, counts.furthest, counts.outdated = 0, 0, 0, -1, 0
    for number, partition in enumerate(s.partitions):
        partition.waiting = 0
        if partition.queued:
            set_sieves(s, number)
    for row in reservations:
        if np.isnan(s.jobs[row].due):
            want_promise(s, row)


@step
def _start_shortest_first(s: Any, candidates: int, now: float) -> None:
    while candidates and not s.counts[0].outdated:
        left, shortest = 0, -1
        for place in s.candidates[:candidates]:
            row = s.queue[place].job
            if row >= 0 and limit_reached(s, row) < 0 and _can_start(s, row, now):
                s.candidates[left] = place
                left += 1
                if shortest < 0 or s.queue[place].estimate < s.queue[shortest].estimate:
                    shortest = place
        candidates = left
        if left:
            _start_now(s, shortest, now)


@step
def _can_start(s: Any, row: int, now: float) -> bool:
    """Limits apart."""
    has_room = fits(s, row, s.free[s.jobs[row].partition], s.counts[0].free_io)
    return has_room and not _ends_too_late(s, row, now) and delays_nothing(s, row, now)


@step
def _ends_too_late(s: Any, row: int, now: float) -> bool:
    job = s.jobs[row]
    return bool(now + job.estimate > s.partitions[job.partition].closes)


@step
def _pass_over(s: Any, place: int) -> int:
    """A job that is at a limit, and with it the rest of its array, which may be very long. The last one's place."""
    last = last_place_alike(s, place)
    if last - place < _WORTH_SKIPPING:
        for near in range(place, last + 1):
            sieve_by_limit(s, near, limit_reached(s, s.queue[near].job))
    return last


@step
def _start_now(s: Any, place: int, now: float) -> None:
    row = s.queue[place].job
    leave_queue(s, place)
    s.counts[0].lowered += s.jobs[row].estimate < s.jobs[row].whole
    claim(s, row, now)
    _start(s, row, now, now)
