"""The compiled simulator's plan: the starts that one pass has promised, and what they leave for other jobs."""

from typing import Any

import numpy as np

from jobcast.jobs import Floats
from jobcast.simulation.compiled import step
from jobcast.simulation.workload import IO_SHARES


@step
def fits(s: Any, row: int, free: Floats, io: float) -> bool:
    """A resource that is overdrawn holds up only the jobs that need some of it."""
    for resource in range(len(free)):
        if s.needs[row, resource] > max(free[resource], 0):
            return False
    return bool(s.jobs[row].io <= max(io, 0))


@step
def want_promise(s: Any, row: int) -> None:
    counts = s.counts[0]
    s.to_promise[counts.wanted] = row
    counts.wanted += 1


@step
def delays_nothing(s: Any, row: int, now: float) -> bool:
    counts = s.counts[0]
    while counts.promised < counts.wanted:
        _promise(s, s.to_promise[counts.promised], now)
        counts.promised += 1
    return _first_delayed(s, row, now, 0) < 0


@step
def _first_delayed(s: Any, row: int, start: float, first: int) -> int:
    """Of the changes from `first` on, the first promise that the job would delay by this start, or -1.

    What is spare falls only where a promise begins, so only those times need a look.
    """
    job = s.jobs[row]
    for place in range(first, s.counts[0].changes):
        change = s.changes[place]
        if change.time >= start + job.estimate:
            break
        if change.sign < 0:
            if s.jobs[change.job].partition != job.partition:
                if job.io > max(change.io, 0):
                    return place
            elif not fits(s, row, s.spare[change.promise], change.io):
                return place
    return -1


@step
def claim(s: Any, row: int, start: float) -> None:
    """Takes the job from what is spare at each promise that begins while it runs."""
    job = s.jobs[row]
    for place in range(s.counts[0].changes):
        change = s.changes[place]
        if change.sign < 0 and start <= change.time < start + job.estimate:
            change.io -= job.io
            if s.jobs[change.job].partition == job.partition:
                add_needs(s, row, -1.0, s.spare[change.promise])


@step
def add_needs(s: Any, row: int, sign: float, amounts: Floats) -> None:
    for resource in range(len(amounts)):
        amounts[resource] += sign * s.needs[row, resource]


@step
def _promise(s: Any, row: int, now: float) -> None:
    counts = s.counts[0]
    if np.isnan(s.jobs[row].start):
        start, io = _earliest(s, row, now, s.spare[counts.promised])
    else:
        start, io = s.jobs[row].start, _free_at(s, row, s.spare[counts.promised])
    for time, sign in ((start, -1.0), (start + s.jobs[row].estimate, 1.0)):
        place = counts.changes
        while place and s.changes[place - 1].time > time:
            s.changes[place] = s.changes[place - 1]
            place -= 1
        change = s.changes[place]
        change.job, change.promise, change.time, change.sign, change.io = row, counts.promised, time, sign, io
        counts.changes += 1
    claim(s, row, start)


@step
def _free_at(s: Any, row: int, free_then: Floats) -> float:
    """Puts in `free_then` what is free when a reservation opens, and gives the bandwidth.

    It counts down from the whole partition, since few running jobs last that long.
    """
    job, counts, io = s.jobs[row], s.counts[0], IO_SHARES
    copy_amounts(s.capacities[job.partition], free_then)
    for other in s.running[: _due_after(s, job.start)]:
        io -= s.jobs[other].io
        if s.jobs[other].partition == job.partition:
            add_needs(s, other, -1.0, free_then)
    for change in s.changes[: counts.changes]:
        if change.time <= job.start:
            io += change.sign * s.jobs[change.job].io
            if s.jobs[change.job].partition == job.partition:
                add_needs(s, change.job, change.sign, free_then)
    return io


@step
def _earliest(s: Any, row: int, now: float, free: Floats) -> tuple[float, float]:
    """When the job first fits for as long as it needs, and the bandwidth free then. The rest is put in `free`."""
    job, counts = s.jobs[row], s.counts[0]
    copy_amounts(s.free[job.partition], free)
    running, changed, time, io = counts.running, 0, now, counts.free_io
    while True:
        due = s.jobs[s.running[running - 1]].due if running else np.inf
        following = min(due, s.changes[changed].time if changed < counts.changes else np.inf)
        in_way = -1
        if following > time and (following == np.inf or fits(s, row, free, io)):
            in_way = _first_delayed(s, row, time, changed)
            if in_way < 0:
                return time, io
        if in_way >= 0 and s.jobs[s.changes[in_way].job].partition == job.partition:
            # No start before that promise will do, and what is free at it is known.
            change = s.changes[in_way]
            copy_amounts(s.spare[change.promise], free)
            time, io, running = change.time, change.io, _due_after(s, change.time)
            while changed < counts.changes and s.changes[changed].time <= time:
                changed += 1
        else:
            if due == following:
                running -= 1
                other, sign = s.running[running], 1.0
            else:
                other, sign = s.changes[changed].job, s.changes[changed].sign
                changed += 1
            time, io = max(time, following), io + sign * s.jobs[other].io
            if s.jobs[other].partition == job.partition:
                add_needs(s, other, sign, free)


@step
def _due_after(s: Any, time: float) -> int:
    """How many running jobs are due after `time`. They are the first ones."""
    count, stop = 0, s.counts[0].running
    while count < stop:
        middle = (count + stop) // 2
        if s.jobs[s.running[middle]].due > time:
            count = middle + 1
        else:
            stop = middle
    return count


@step
def copy_amounts(source: Floats, target: Floats) -> None:
    for resource in range(len(source)):
        target[resource] = source[resource]
