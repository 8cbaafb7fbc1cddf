"""The compiled simulator's plan: the starts that one pass has promised, and what they leave for other jobs."""

from typing import Any

import numpy as np

from jobcast.jobs import Floats
from jobcast.simulation.kernel_state import step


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
    """What is spare falls only where a promise begins, so only those times need a look."""
    job, counts = s.jobs[row], s.counts[0]
    while counts.promised < counts.wanted:
        _promise(s, s.to_promise[counts.promised], now)
        counts.promised += 1
    for place in range(counts.changes):
        change = s.changes[place]
        if change.time >= now + job.estimate:
            break
        if change.sign < 0:
            if s.jobs[change.job].partition != job.partition:
                if job.io > max(change.io, 0):
                    return False
            elif not fits(s, row, s.spare[change.promise], change.io):
                return False
    return True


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
    start, io = _earliest(s, row, now, s.spare[counts.promised])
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
def _earliest(s: Any, row: int, now: float, free_then: Floats) -> tuple[float, float]:
    """When the job first fits for as long as it needs (a reservation: its own time), and the bandwidth free then.

    The rest of what is free then is put in `free_then`.
    """
    job, counts = s.jobs[row], s.counts[0]
    _copy(s.free[job.partition], s.expected)
    running, changed, time, io, found = counts.running, 0, now, counts.free_io, (np.inf, 0.0)
    while True:
        due = s.jobs[s.running[running - 1]].due if running else np.inf
        following = min(due, s.changes[changed].time if changed < counts.changes else np.inf)
        if following > time:
            is_fixed = not np.isnan(job.start)
            if following > job.start if is_fixed else following == np.inf or fits(s, row, s.expected, io):
                if found[0] == np.inf:
                    found = job.start if is_fixed else time, io
                    _copy(s.expected, free_then)
                if is_fixed or changed == counts.changes or following >= found[0] + job.estimate:
                    return found
            else:
                found = np.inf, 0.0
            time = following
        if due == following:
            running -= 1
            other, sign = s.running[running], 1.0
        else:
            other, sign = s.changes[changed].job, s.changes[changed].sign
            changed += 1
        io += sign * s.jobs[other].io
        if s.jobs[other].partition == job.partition:
            add_needs(s, other, sign, s.expected)


@step
def _copy(source: Floats, target: Floats) -> None:
    for resource in range(len(source)):
        target[resource] = source[resource]
