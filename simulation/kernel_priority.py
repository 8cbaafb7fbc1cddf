"""The compiled simulator's priorities: age, fair share, and the order that they give."""

import math
from typing import Any

from jobcast.simulation.compiled import step
from jobcast.simulation.workload import JOBS_PER_RANKING_START, PRIORITY_STEP, RANKING_SECONDS

_LOG_HALF = math.log(0.5)


@step
def ranking_is_due(s: Any, now: float) -> bool:
    counts = s.counts[0]
    least = (counts.last - counts.first + counts.joining) // JOBS_PER_RANKING_START
    return bool(s.rules.ranks and now >= counts.ranked + RANKING_SECONDS and counts.started >= least)


@step
def priority_of(s: Any, row: int) -> float:
    """As of the last ranking, also for a job that has joined since. So all the copies of a job have the same."""
    job, rules = s.jobs[row], s.rules
    age = min(max(s.counts[0].ranked - job.since, 0) / rules.max_age_seconds, 1)
    priority = job.priority + rules.age_weight * age
    if rules.fair_share_weight:
        _rank_owner(s, s.owners[job.owner])
        priority += rules.fair_share_weight * s.owners[job.owner].factor
    return float(round(priority / PRIORITY_STEP))


@step
def charge(s: Any, owner: Any, cpus: float, now: float) -> None:
    """From `now` on, the owner runs `cpus` more."""
    _rank_owner(s, owner)
    _advance(s, owner, now)
    owner.cpus += cpus


@step
def _rank_owner(s: Any, owner: Any) -> None:
    """A factor is worked out only when it is needed, since most owners have no job at most times."""
    ranked = s.counts[0].ranked
    if owner.ranked != ranked:
        _advance(s, owner, ranked)
        owner.factor, owner.ranked = math.exp(_LOG_HALF * owner.load_cpus / owner.entitled_cpus), ranked


@step
def _advance(s: Any, owner: Any, time: float) -> None:
    if time > owner.updated:
        kept = math.exp(_LOG_HALF * (time - owner.updated) / s.rules.half_life_seconds)
        owner.load_cpus, owner.updated = owner.cpus + kept * (owner.load_cpus - owner.cpus), time


@step
def precedes(s: Any, row: int, other: int) -> bool:
    own, others = s.priorities[row], s.priorities[other]
    return bool((own > others) | ((own == others) & (row < other)))


@step
def sort_joining(s: Any) -> None:
    """Merges the runs that are in order already, which are usually few."""
    count, rows, merged = s.counts[0].joining, s.joining, s.merged
    while _run_end(s, 0) < count:
        first = 0
        while first < count:
            middle = _run_end(s, first)
            stop = _run_end(s, middle)
            left, right = first, middle
            for place in range(first, stop):
                if right == stop or (left < middle and precedes(s, rows[left], rows[right])):
                    merged[place] = rows[left]
                    left += 1
                else:
                    merged[place] = rows[right]
                    right += 1
            first = stop
        for place in range(count):
            rows[place] = merged[place]


@step
def _run_end(s: Any, first: int) -> int:
    count, rows = s.counts[0].joining, s.joining
    stop: int = min(first + 1, count)
    while stop < count and precedes(s, rows[stop - 1], rows[stop]):
        stop += 1
    return stop
