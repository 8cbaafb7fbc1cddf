"""Simulates a queue while someone waits for the answer.

With backfill, one future of 20,000 jobs can take seconds. So a long queue gets few futures, and only the head of each
partition's line is simulated in full, much as Slurm's own backfill looks only so deep. The other jobs go in turn.
"""

import heapq
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from jobcast.forecasting.draws import draw_runtimes
from jobcast.forecasting.snapshot import Snapshot
from jobcast.jobs import Floats, Mask, Rows
from jobcast.prediction import Prediction
from jobcast.settings.forecast import ForecastSettings
from jobcast.simulation.engine import simulate
from jobcast.simulation.workload import POLICIES, Limits, Workload

LONG_QUEUE_JOBS, HEAD_JOBS = 1_500, 1_000
# Futures times the queue's length, squared for a short one, stay near these. That is under a CPU second.
_SHORT_QUEUE_WORK, _LONG_QUEUE_WORK = 2e7, 2e4
# With a multiple of ten futures, p10, p50 and p90 are exactly the champion's.
_FUTURES, _FEWEST_DISTINCT = 10, 3


@dataclass(frozen=True)
class Simulated:
    """A row a future and a column a queued job. If `snapshot` has lost its limits, `earliest` stands for them."""

    snapshot: Snapshot
    runtimes: Floats
    starts: Floats
    earliest: Floats


def simulated(
    snapshot: Snapshot, predicted: Prediction, sweeps: Rows, settings: ForecastSettings
) -> Simulated:
    size, rng, workload = len(predicted), np.random.default_rng(settings.seed), snapshot.workload
    if size <= LONG_QUEUE_JOBS:
        futures = _FUTURES * max(int(min(settings.futures, _SHORT_QUEUE_WORK / size**2)) // _FUTURES, 1)
        runtimes = draw_runtimes(predicted, sweeps, futures, rng)
        earliest = np.full(runtimes.shape, -np.inf)
        return Simulated(snapshot, runtimes, _starts(snapshot, runtimes, earliest, settings.policy), earliest)
    distinct = int(np.clip(_LONG_QUEUE_WORK / size, _FEWEST_DISTINCT, _FUTURES))
    drawn = draw_runtimes(predicted, sweeps, _FUTURES, rng)
    by_work = np.argsort(drawn @ workload.jobs["cpus"][:size])
    runtimes = drawn[by_work[_evenly(_FUTURES, distinct)]]
    of_head = _starts(
        snapshot, runtimes, np.where(_is_head(workload, size), -np.inf, np.inf), settings.policy
    )
    # Given limits, `QueueStarts` would simulate the whole queue once more. So bounds take their place.
    earliest, snapshot = (
        limit_bounds(workload, runtimes),
        replace(snapshot, workload=_without_limits(workload)),
    )
    starts = np.where(np.isnan(of_head), _starts(snapshot, runtimes, earliest, "fcfs"), of_head)
    repeats = _evenly(distinct, _FUTURES)
    return Simulated(snapshot, runtimes[repeats], starts[repeats], np.minimum(earliest, starts)[repeats])


def _is_head(workload: Workload, size: int) -> Mask:
    """The running jobs, and `HEAD_JOBS` of the waiting ones, of which each partition has an equal share."""
    jobs = workload.jobs[:size]
    is_head: Mask = np.isfinite(jobs["start"])
    waiting = np.flatnonzero(~is_head & np.isfinite(jobs["release"]))
    places = pd.Series(waiting).groupby(jobs["partition"][waiting]).cumcount().to_numpy()
    is_head[waiting[np.argsort(places, kind="stable")[:HEAD_JOBS]]] = True
    return is_head


def limit_bounds(workload: Workload, runtimes: Floats) -> Floats:
    """By future, each eligible job's start if the jobs under each limit took turns, and nothing else held them up."""
    size, now = runtimes.shape[1], workload.begin
    jobs, limits = workload.jobs[:size], workload.limits.take(np.arange(size))
    running = np.isfinite(jobs["start"])
    follows = np.isin(np.arange(size), workload.dependencies[:, 0])
    counted = (running | ((jobs["release"] <= now) & ~follows))[:, None] & (limits.amounts > 0)
    rows, ids, amounts = np.nonzero(counted)[0], limits.ids[counted], limits.amounts[counted]
    left = np.maximum(runtimes - np.where(running, now - jobs["start"], 0), 0)
    bounds = np.zeros(runtimes.shape)
    for limit in np.flatnonzero(np.bincount(ids, amounts, len(limits.allowances)) > limits.allowances):
        own = np.flatnonzero(ids == limit)
        own = own[np.argsort(~running[rows[own]], kind="stable")]
        line, started = rows[own], int(running[rows[own]].sum())
        for future, seconds in enumerate(left[:, line].tolist()):
            waits = _turns(seconds, amounts[own].tolist(), float(limits.allowances[limit]), started)
            bounds[future, line] = np.maximum(bounds[future, line], waits)
    return np.where(bounds > 0, now + bounds, -np.inf)


def _turns(seconds: list[float], amounts: list[float], free: float, started: int) -> list[float]:
    """How long each job waits for its amount of one allowance. The first `started` already hold theirs."""
    waits, now = [0.0] * len(seconds), 0.0
    ends: list[tuple[float, float]] = []
    for place, amount in enumerate(amounts):
        while place >= started and amount > free and ends:
            now, freed = heapq.heappop(ends)
            free += freed
        heapq.heappush(ends, (now + seconds[place], amount))
        waits[place], free = now, free - amount
    return waits


def _starts(snapshot: Snapshot, runtimes: Floats, earliest: Floats, policy: str) -> Floats:
    """The workload also has the reservations, after the queued jobs."""
    workload, components, size = snapshot.workload, snapshot.components, runtimes.shape[1]
    seconds, releases = (np.tile(workload.jobs[name], (len(runtimes), 1)) for name in ("runtime", "release"))
    seconds[:, :size], releases[:, :size] = runtimes, np.maximum(releases[:, :size], earliest)
    starts = simulate(workload, POLICIES[policy], components.longest(seconds), releases)
    return components.together(starts)[:, :size]


def _without_limits(workload: Workload) -> Workload:
    others = workload.alternatives
    others = others and replace(others, limits=Limits.none(len(others.rows)))
    return replace(workload, limits=Limits.none(len(workload.jobs)), alternatives=others)


def _evenly(size: int, count: int) -> Rows:
    return np.linspace(0, size - 1, count).round().astype(np.int64)
