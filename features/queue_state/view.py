"""What was running and waiting at one moment, and how long each job was then expected to run."""

from typing import Any

import numpy as np

from jobcast.features.queue_state.columns import PRESENT, Events, Log, View
from jobcast.simulation.compiled import inlined
from jobcast.simulation.first_start import assign

RECENT_STARTS = 2_000
USER_JOBS = 100
RUNTIMES = 8
PASSING_STARTS = 40
DEEP_JOBS = 24
USAGE_FADE_SECONDS = 3 * 86_400
UNKNOWN_RUNTIME_SECONDS = 3_600.0


@inlined
def view_at(log: Log, rows: Any, as_of: float) -> View:
    """`rows` must hold every job that was in the system."""
    started = int(np.searchsorted(log.starts.times, as_of))
    ended = int(np.searchsorted(log.ends.times, as_of))
    running, waiting = np.empty(len(rows), PRESENT), np.empty(len(rows), PRESENT)
    runners, waiters, is_live = 0, 0, as_of > log.latest_moment
    usage, has_priorities = _usage(log, started, as_of)
    has_eligible = logs_eligible(log, started)
    view = View(as_of, started, ended, running, waiting, usage, has_priorities)
    # Identical requests share one look-up, in a table that is indexed by their hash.
    slots = len(rows) + 1
    requests, found = np.zeros(slots, np.int64), np.zeros(slots, np.int64)
    runtimes, ranks = np.empty((slots, RUNTIMES)), np.empty(slots)
    for row in rows:
        job = log.jobs[row]
        is_running = job.start < as_of
        is_held = job.eligible > as_of and (job.depends or has_eligible)
        if is_live and log.holds[row] >= 0:
            is_held = log.holds[row] > 0
        if job.submit > as_of or job.left < as_of or (is_held and not is_running):
            continue
        slot = job.request % slots
        if job.request != requests[slot]:
            requests[slot], ranks[slot] = job.request, rank_of(log, view, job)
            found[slot] = past_runtimes(log, view, job, runtimes[slot])
        own = running[runners] if is_running else waiting[waiters]
        runners, waiters = runners + is_running, waiters + (not is_running)
        describe(own, job, runtimes[slot, : found[slot]], as_of - job.start if is_running else 0.0)
        own.row, own.since = row, job.eligible if job.eligible <= as_of else job.submit
        is_ranked = is_live and has_priorities and log.priorities[row] >= 0
        own.rank = log.priorities[row] if is_ranked else ranks[slot]
    running, waiting = running[:runners], waiting[:waiters]
    _mark_passed(log, started, waiting)
    running, waiting = running[_order(running["expected"])], waiting[_order(waiting["since"])]
    _mark_deep(log, waiting)
    return View(as_of, started, ended, running, waiting, usage, has_priorities)


@inlined
def _order(values: Any) -> Any:
    return np.argsort(values.copy(), kind="mergesort")


@inlined
def latest_of_user(events: Events, user: int, stop: int) -> Any:
    """The places in `events` of the user's latest before the place `stop`, latest first."""
    first = user * (len(events.rows) + 1)
    low, high = np.searchsorted(events.by_user, first), np.searchsorted(events.by_user, first + stop)
    return events.by_user[max(low, high - USER_JOBS) : high][::-1] - first


@inlined
def past_runtimes(log: Log, view: View, job: Any, runtimes: Any) -> int:
    """Fills `runtimes` from the user's identical requests, or else from the share of the limit that others used."""
    places, found = latest_of_user(log.ends, job.user, view.ended), 0
    for place in places:
        other = log.jobs[log.ends.rows[place]]
        if other.request == job.request:
            runtimes[found] = other.runtime
            found += 1
            if found == len(runtimes):
                break
    if found:
        return found
    for place in places[: len(runtimes)]:
        other = log.jobs[log.ends.rows[place]]
        runtimes[found] = other.runtime * (job.limit / other.limit if job.limit + other.limit > 0 else 1)
        found += 1
    return found


@inlined
def describe(own: Any, job: Any, runtimes: Any, elapsed: float) -> None:
    """The past runtimes that the job has not outlived count, and its limit counts as half of one more."""
    assign(own, job)
    has_limit = job.limit > elapsed
    longest = job.limit if has_limit else max(2 * elapsed, UNKNOWN_RUNTIME_SECONDS)
    if elapsed >= job.limit:
        longest = elapsed + max(60.0, elapsed - job.limit)
    total, count, shortest = longest / 2, 0.5, longest
    for runtime in runtimes:
        if runtime > elapsed:
            capped = min(runtime, longest) if job.limit > 0 else runtime
            total, count, shortest = total + capped, count + 1, min(shortest, capped)
    own.expected, own.shortest = total / count - elapsed, shortest - elapsed
    own.limit, own.passed = max(longest - elapsed, own.expected), 0


@inlined
def rank_of(log: Log, view: View, job: Any) -> float:
    """Higher goes first. A job's own priority is logged as it starts, so the user's last one stands in for it.

    Where the log has no priorities, fair share would favour the users who have used least.
    """
    if not view.has_priorities:
        return -float(view.usage[job.user]) if job.user >= 0 else 0.0
    rank = np.inf
    for place in latest_of_user(log.starts, job.user, view.started):
        row = log.starts.rows[place]
        if log.priorities[row] >= 0:
            if log.jobs[row].standing == job.standing:
                return float(log.priorities[row])
            rank = log.priorities[row] if rank == np.inf else rank
    return rank


@inlined
def recent_starts(log: Log, started: int, count: int) -> Any:
    """Their rows, latest first."""
    return log.starts.rows[max(0, started - count) : started][::-1]


@inlined
def logs_eligible(log: Log, started: int) -> bool:
    """Whether the latest jobs had a time of becoming eligible. If so, a job that has none yet is held."""
    rows, known = recent_starts(log, started, PASSING_STARTS), 0
    for row in rows:
        known += log.jobs[row]["eligible"] < np.inf
    return known > 0.9 * len(rows)


@inlined
def recent_use(job: Any, as_of: float) -> float:
    until = min(job.left, as_of)
    return float(job.cpus * max(until - job.start, 0.0) / (1 + (as_of - until) / USAGE_FADE_SECONDS))


@inlined
def _usage(log: Log, started: int, as_of: float) -> tuple[Any, bool]:
    """Each user's share of the recent use, and whether the recent jobs had different priorities."""
    usage, total, lowest, highest = np.zeros(log.users), 1e-9, np.inf, -np.inf
    for row in recent_starts(log, started, RECENT_STARTS):
        job = log.jobs[row]
        used = recent_use(job, as_of)
        usage[job.user] += used
        total += used
        if log.priorities[row] >= 0:
            lowest, highest = min(lowest, log.priorities[row]), max(highest, log.priorities[row])
    return usage / total, highest > lowest


@inlined
def _mark_passed(log: Log, started: int, waiting: Any) -> None:
    request = 0
    for row in recent_starts(log, started, PASSING_STARTS):
        other = log.jobs[row]
        if other.request != request:
            request, since = other.request, other.start - other.wait
            for job in waiting:
                job.passed |= job.since < since and job.cpus <= other.cpus and not job.limit > other.limit


@inlined
def _mark_deep(log: Log, waiting: Any) -> None:
    depths = np.zeros(log.users, np.int64)
    for job in waiting:
        user = log.jobs[job.row].user
        job.is_deep = depths[user] >= DEEP_JOBS
        depths[user] += 1
