"""Many futures of one queue.

Each has its own draws for the jobs that are known. The load that has yet to be submitted, and the IO that
belongs to no job, are borrowed from one recent day at the same hours, a different day for different futures.
"""

import math
import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
import pandas as pd

from jobcast.jobs import Floats, Submissions, column_array
from jobcast.settings.forecast import Cluster, ForecastSettings
from jobcast.simulation.bandwidth import Minutes, logged_timeline, measured_timeline, timeline
from jobcast.simulation.draws import Beliefs, Draws, draw, sweeps_of
from jobcast.simulation.engine import simulate
from jobcast.simulation.schedules import io_shares
from jobcast.simulation.snapshot import Snapshot, take_snapshot
from jobcast.simulation.workload import POLICIES
from jobcast.targets import IO_TARGETS

DAY = 86_400
BORROWED_DAYS = 21


@dataclass(frozen=True)
class Situation:
    """All that is known at `moment`: `queue` is `queue_of(past)`, and `series` the measured IO, if any.

    `bandwidth` is that of past minutes, from the series or else from the jobs.
    """

    moment: float
    past: pd.DataFrame
    queue: pd.DataFrame
    series: pd.DataFrame
    cluster: Cluster
    bandwidth: Floats
    threshold_bytes_per_second: float | None


@dataclass(frozen=True)
class Futures:
    """A row a future. `starts`, `ends` and `bytes` have a column a queued job, NaN if it does not start.

    The others are bytes a second, a column a minute: `read` and `write` are everything, of which
    `unsubmitted` and `background` are the parts that belong to no queued job.
    """

    snapshot: Snapshot
    starts: Floats
    ends: Floats
    bytes: Floats
    minutes: Minutes
    read: Floats
    write: Floats
    unsubmitted: Floats
    background: Floats


def sample_futures(now: Situation, beliefs: Beliefs, settings: ForecastSettings) -> Futures:
    rng = np.random.default_rng([settings.seed, abs(int(now.moment))])
    minutes = Minutes(Minutes.between(now.moment, now.moment).first, 60 * settings.horizon_hours)
    known = draw(beliefs, sweeps_of(Submissions.of_table(now.queue)), settings.futures, rng)
    shifts = _shifts(now, settings.horizon_hours)
    arrivals = _arrivals(now, shifts, settings.horizon_hours)
    # A borrowed job that has not finished has no outcome yet, and gets the one drawn for it in the queue.
    queued = now.queue.index.get_indexer(arrivals.index)
    logged = np.array([arrivals["runtime"], *(arrivals[name].fillna(0) for name in IO_TARGETS)])
    drawn = np.concatenate([known.runtime[None], known.io])
    typical = np.median(drawn, axis=1)
    expected = np.concatenate([typical, logged], axis=1)
    expected[:, len(now.queue) + np.flatnonzero(queued >= 0)] = typical[:, queued[queued >= 0]]
    rates = expected[1:].sum(axis=0) / np.maximum(expected[0], 1)
    shares = io_shares(rates, now.threshold_bytes_per_second)
    snapshot = take_snapshot(now.past, now.queue, arrivals, now.cluster, now.moment, expected[0], shares)

    size = len(now.queue)
    starts = np.empty((settings.futures, size))
    io, unsubmitted, background = np.zeros((3, 2, settings.futures, minutes.count))

    def borrow(day: int) -> None:
        futures = np.arange(day, settings.futures, len(shifts))
        chosen = np.flatnonzero(arrivals["shift"] == shifts[day])
        workload = snapshot.with_arrivals(chosen)
        outcomes = np.repeat(logged[:, None, chosen], len(futures), axis=1)
        unfinished = queued[chosen] >= 0
        outcomes[:, :, unfinished] = drawn[:, futures][:, :, queued[chosen][unfinished]]
        runtimes = np.tile(workload.jobs["runtime"], (len(futures), 1))
        later = slice(len(workload.jobs) - len(chosen), None)
        runtimes[:, :size], runtimes[:, later] = known.runtime[futures], outcomes[0]
        began = simulate(workload, POLICIES[settings.policy], runtimes)
        starts[futures], ended = began[:, :size], began + runtimes
        for way in range(2):
            io[way, futures] = timeline(began[:, :size], ended[:, :size], known.io[way, futures], minutes)
            unsubmitted[way, futures] = timeline(began[:, later], ended[:, later], outcomes[1 + way], minutes)

    with ThreadPoolExecutor(min(4, os.cpu_count() or 1) if size > 500 else 1) as threads:
        list(threads.map(borrow, range(min(len(shifts), settings.futures))))
    if len(now.series):
        days = _background(now, Draws(typical[0], typical[1:]), shifts, minutes)
        background = days[:, np.arange(settings.futures) % len(shifts)]
    read, write = io + unsubmitted + background
    ends = np.maximum(starts + known.runtime, now.moment)
    parts = unsubmitted.sum(axis=0), background.sum(axis=0)
    return Futures(snapshot, starts, ends, known.io.sum(axis=0), minutes, read, write, *parts)


def _shifts(now: Situation, horizon_hours: int) -> list[float]:
    """How far back each borrowed day lies. Weekends stand in for weekends, and a gap in the log for nothing."""
    step = DAY * math.ceil(horizon_hours / 24)
    submits = column_array(now.past, "submit")
    age = now.moment - submits[submits >= now.moment - (BORROWED_DAYS + 1) * DAY].min(initial=now.moment)
    shifts = [float(step * n) for n in range(1, max(1, int(min(age, BORROWED_DAYS * DAY) // step)) + 1)]

    def is_weekend(shift: float) -> bool:
        return not np.is_busday(np.datetime64(int((now.moment + 1800 * horizon_hours - shift) // DAY), "D"))

    return [shift for shift in shifts if is_weekend(shift) == is_weekend(0)] or shifts


def _arrivals(now: Situation, shifts: list[float], horizon_hours: int) -> pd.DataFrame:
    """The jobs of the borrowed days, as if they were submitted again at the same hours."""
    past = now.past[now.past["submit"] > now.moment - shifts[-1]]
    past = past[(past["end"] > past["start"]) | past.index.isin(now.queue.index)]
    shift = pd.Series(np.nan, past.index)
    for back in shifts:
        shift[(past["submit"] + back).between(now.moment, now.moment + 3600 * horizon_hours, "right")] = back
    again = past.assign(shift=shift, submit=past["submit"] + shift, runtime=past["end"] - past["start"])
    again = again[shift.notna()].sort_values("submit", kind="stable")
    return again.assign(start=np.nan, eligible=again["eligible"] + again["shift"])


def _background(now: Situation, typical: Draws, shifts: list[float], minutes: Minutes) -> Floats:
    """What the measured series had on each borrowed day beyond the jobs' own IO: (read or write, day, minute)."""
    span = Minutes.between(minutes.first - shifts[-1], minutes.first)
    started = column_array(now.queue, "start")
    running = [timeline(started, started + typical.runtime, amounts, span) for amounts in typical.io]
    rest = measured_timeline(now.series, span) - logged_timeline(now.past, span) - running
    for row in rest:
        gaps = np.isnan(row)
        row[gaps] = 0 if gaps.all() else np.median(row[~gaps])
    places = (shifts[-1] - np.array(shifts, dtype=np.int64))[:, None] // 60 + np.arange(minutes.count)
    days: Floats = np.maximum(rest, 0)[:, places.astype(np.int64)]
    return days
