"""Many futures of one queue.

Each has its own draws for the jobs that are known. The load that has yet to be submitted, and the IO that
belongs to no job, are borrowed from one recent day at the same hours, a different day for different futures.
"""

import math
import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from jobcast.forecasting.background import background
from jobcast.forecasting.draws import QueuePredictions, draw, fastest
from jobcast.forecasting.job_io import Profile
from jobcast.forecasting.measured import with_measurements
from jobcast.forecasting.outliers import ARRAY_TASKS, task_numbers
from jobcast.forecasting.snapshot import Situation, Snapshot, take_snapshot
from jobcast.forecasting.starts import QueueStarts, Waits, eligible_rows
from jobcast.jobs import Floats, Rows, Submissions, column_array, runtime_seconds
from jobcast.settings.forecast import ForecastSettings
from jobcast.simulation.bandwidth import Minutes, timeline
from jobcast.simulation.engine import simulate
from jobcast.simulation.schedules import io_shares
from jobcast.simulation.workload import POLICIES, Policy
from jobcast.targets import IO_TARGETS

DAY = 86_400
BORROWED_DAYS = 28
FEWEST_DAYS = 4
# With this many days to borrow, half of the futures trust their hours.
DOUBTED_DAYS = 2


@dataclass(frozen=True)
class Futures:
    """A row a future. `starts`, `ends` and `bytes` have a column a queued job, NaN if it does not start.

    The others are bytes a second, a column a minute: `read` and `write` are everything, of which
    `unsubmitted` and `background` are the parts that belong to no queued job. A job's `bytes` over the time from
    its start to its end are its mean bandwidth from now on. Those with `profiles`, by row, swing around that.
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
    profiles: dict[int, Profile] = field(default_factory=dict)

    def moved(self, first: int, stop: int) -> Floats:
        """The bytes of each queued job (a column) in these minutes."""
        window = Minutes(self.minutes.first + 60 * first, stop - first)
        inside = np.clip(self.ends, window.first, window.end) - np.clip(self.starts, window.first, window.end)
        moved: Floats = np.nan_to_num(self.bytes * inside / (self.ends - self.starts))
        for row, profile in self.profiles.items():
            moved[:, row] += 60 * profile.beyond_mean(self.ends[:, row], window).sum(axis=(0, 2))
        return moved.clip(0)

    def bandwidth_of(self, rows: Rows) -> Floats:
        """Of these queued jobs together, for reads and writes."""
        total = timeline(self.starts[:, rows], self.ends[:, rows], self.bytes[:, rows], self.minutes)
        for row in self.profiles.keys() & set(rows.tolist()):
            total += self.profiles[row].beyond_mean(self.ends[:, row], self.minutes).sum(axis=0)
        return total.clip(0)


class _Borrowed(NamedTuple):
    """For each future: how many seconds back its day lies, by how many minutes that day's IO is turned around the
    clock, and by what it is multiplied.
    """

    shifts: Floats
    turns: Rows
    volumes: Floats


@dataclass(frozen=True)
class _Arrivals:
    """The jobs of the borrowed days. An outcome is a runtime, the bytes read and the bytes written.

    One that has not finished has no logged outcome, and `queued` is its place in the queue; for others, -1.
    None starts before its `earliest`, so that it waits at least as long as it really did.
    """

    table: pd.DataFrame
    shift: Floats
    logged: Floats
    queued: Rows
    earliest: Floats

    def outcomes(self, chosen: Rows, of_queue: Floats) -> Floats:
        """By outcome, future and job: what was logged, or else what `of_queue` has for that job."""
        outcomes = np.repeat(self.logged[:, None, chosen], of_queue.shape[1], axis=1)
        unfinished = self.queued[chosen] >= 0
        outcomes[:, :, unfinished] = of_queue[:, :, self.queued[chosen][unfinished]]
        return outcomes


@dataclass(frozen=True)
class _Inputs:
    """What the simulation of each borrowed day starts from. `outcomes` are of the queued jobs."""

    snapshot: Snapshot
    policy: Policy
    minutes: Minutes
    outcomes: Floats
    arrivals: _Arrivals
    borrowed: _Borrowed


class _Simulated(NamedTuple):
    """The queued jobs' starts, and the bandwidth of unsubmitted jobs by direction. A row a future."""

    starts: Floats
    unsubmitted: Floats


def sample_futures(
    now: Situation, predictions: QueuePredictions, settings: ForecastSettings, waits: Waits | None = None
) -> Futures:
    """`waits` are for the `eligible_rows` of the queue, if the site has a `wait` champion."""
    rng = np.random.default_rng([settings.seed, abs(int(now.moment))])
    minutes = Minutes(Minutes.between(now.moment, now.moment).first, 60 * settings.horizon_hours)
    jobs, count = Submissions.of_table(now.queue), settings.futures
    shifts = _shifts(now, settings.horizon_hours)
    drawn = draw(predictions, jobs, rng, count, most_bytes_per_second=fastest(now.past, now.moment))
    # What only IO needs is drawn apart, so that measurements do not change the starts.
    io_rng, past = rng.spawn(1)[0], Minutes.between(minutes.first - max(shifts[-1], 2 * DAY), minutes.first)
    measured = with_measurements(now, drawn, past, io_rng)
    outcomes = np.concatenate([drawn.runtime[None], measured.draws.io])
    typical = np.median(outcomes, axis=1)

    arrivals, borrowed = (
        _arrivals(now, shifts, settings.horizon_hours),
        _borrowed(shifts, minutes, count, io_rng),
    )
    snapshot, policy = _snapshot(now, arrivals, typical, settings), POLICIES[settings.policy]
    starts, unsubmitted = _simulate_days(_Inputs(snapshot, policy, minutes, outcomes, arrivals, borrowed))
    if waits:
        rule = QueueStarts(now, snapshot, drawn.runtime, starts)
        starts = rule.joined(eligible_rows(now.queue, now.moment), waits, rng)
    ends, of_jobs = starts + drawn.runtime, _bandwidth(starts, outcomes, minutes) + unsubmitted
    even = of_jobs.copy()
    for row, profile in measured.profiles.items():
        of_jobs += profile.beyond_mean(ends[:, row], minutes)
        # Its own swings are known, so it needs none of the borrowed day's.
        even -= _bandwidth(starts[:, [row]], outcomes[:, :, [row]], minutes)
    rest = np.zeros_like(of_jobs)
    if measured.traffic:
        unlogged = None if drawn.io.any() else even - unsubmitted
        rest = background(measured.traffic, borrowed.shifts, borrowed.turns, even.clip(0), unlogged, io_rng)
    read, write = np.maximum(of_jobs + rest, 0)
    # The simulator has a job that was suspended start later by that long.
    starts, ends = np.fmin(starts, column_array(now.queue, "start")), np.maximum(ends, now.moment)
    moved = outcomes[1:].sum(axis=0) * np.nan_to_num((ends - starts) / drawn.runtime, nan=1)
    parts = unsubmitted.sum(axis=0), np.maximum(rest.sum(axis=0), 0)
    return Futures(snapshot, starts, ends, moved, minutes, read, write, *parts, measured.profiles)


def _borrowed(shifts: list[float], minutes: Minutes, futures: int, rng: np.random.Generator) -> _Borrowed:
    """The futures take turns in borrowing each of the days.

    A few days cannot show whether a load comes at the same hour each day, or is usual in size. So the fewer they
    are, the more futures move its IO to other hours, and the more they vary its volume.
    """
    is_turned = rng.random(futures) < DOUBTED_DAYS / (DOUBTED_DAYS + len(shifts))
    scatter = 1 / np.sqrt(1 + len(shifts))
    return _Borrowed(
        np.array(shifts)[np.arange(futures) % len(shifts)],
        is_turned * rng.integers(minutes.count, size=futures),
        np.where(is_turned, np.exp(scatter * rng.standard_normal(futures)), 1),
    )


def _snapshot(now: Situation, arrivals: _Arrivals, typical: Floats, settings: ForecastSettings) -> Snapshot:
    """`typical` outcomes of the queued jobs tell the scheduler of bandwidth, and stand in for missing limits."""
    of_arrivals = arrivals.outcomes(np.arange(len(arrivals.table)), typical[:, None])[:, 0]
    expected = np.concatenate([typical, of_arrivals], axis=1)
    rates = expected[1:].sum(axis=0) / np.maximum(expected[0], 1)
    shares = io_shares(rates, now.threshold_bytes_per_second, settings.isolate_heavy_jobs)
    return take_snapshot(now, arrivals.table, expected[0], shares)


def _simulate_days(inputs: _Inputs) -> _Simulated:
    shifts, size = np.unique(inputs.borrowed.shifts), inputs.outcomes.shape[2]
    futures = [np.flatnonzero(inputs.borrowed.shifts == shift) for shift in shifts]
    with ThreadPoolExecutor(min(4, os.cpu_count() or 1) if size > 500 else 1) as threads:
        days = list(threads.map(partial(_simulate_day, inputs), shifts, futures))
    order = np.argsort(np.concatenate(futures))
    return _Simulated._make(
        np.concatenate(part, axis=-2).take(order, axis=-2) for part in zip(*days, strict=True)
    )


def _simulate_day(inputs: _Inputs, shift: float, futures: Rows) -> _Simulated:
    chosen = np.flatnonzero(inputs.arrivals.shift == shift)
    workload, of_queue = inputs.snapshot.with_arrivals(chosen), inputs.outcomes[:, futures]
    of_arrivals = inputs.arrivals.outcomes(chosen, of_queue)
    queued, later = slice(of_queue.shape[2]), slice(len(workload.jobs) - len(chosen), None)
    runtimes = np.tile(workload.jobs["runtime"], (len(futures), 1))
    runtimes[:, queued], runtimes[:, later] = of_queue[0], of_arrivals[0]
    releases = np.tile(np.maximum(workload.jobs["release"], workload.begin), (len(futures), 1))
    releases[:, later] = np.maximum(releases[:, later], inputs.arrivals.earliest[chosen])
    components = inputs.snapshot.components
    starts = components.together(simulate(workload, inputs.policy, components.longest(runtimes), releases))
    minutes, borrowed = inputs.minutes, inputs.borrowed
    submits = column_array(inputs.arrivals.table, "submit")[chosen] - minutes.first
    turns = 60 * borrowed.turns[futures, None]
    turned = (
        starts[:, later]
        + turns
        - 60 * minutes.count * ((turns > 0) & (submits + turns >= 60 * minutes.count))
    )
    return _Simulated(
        starts[:, queued], _bandwidth(turned, of_arrivals, minutes) * borrowed.volumes[futures, None]
    )


def _bandwidth(starts: Floats, outcomes: Floats, minutes: Minutes) -> Floats:
    if not outcomes[1:].any():
        return np.zeros((2, len(starts), minutes.count))
    return np.array([timeline(starts, starts + outcomes[0], moved, minutes) for moved in outcomes[1:]])


def _shifts(now: Situation, horizon_hours: int) -> list[float]:
    """How far back each borrowed day lies, within the log. Weekends stand in for weekends."""
    step = DAY * math.ceil(horizon_hours / 24)
    submits = column_array(now.past, "submit")
    first = submits[submits >= now.moment - (BORROWED_DAYS + 1) * DAY].min(initial=now.moment)
    age = now.moment - max(first, now.complete_since)
    shifts = [float(step * n) for n in range(1, max(1, int(min(age, BORROWED_DAYS * DAY) // step)) + 1)]

    def working_days(shift: float) -> list[bool]:
        ends = now.moment - shift + np.array([0, 3600 * horizon_hours - 1])
        return list(np.is_busday((ends // DAY).astype("datetime64[D]")))

    alike = [shift for shift in shifts if working_days(shift) == working_days(0)]
    return alike if len(alike) >= FEWEST_DAYS else shifts


def _arrivals(now: Situation, shifts: list[float], horizon_hours: int) -> _Arrivals:
    """The jobs of the borrowed days, as if they were submitted again at the same hours."""
    past, backs = now.past, np.array(shifts)
    submit, runtime = column_array(past, "submit"), runtime_seconds(past)
    queued = now.queue.index.get_indexer(past.index)
    # The least shift that brings each job past the moment. The days do not overlap, so no other can fit.
    shift = np.append(backs, np.nan)[np.searchsorted(backs, now.moment - submit, side="right")]
    within = submit + shift <= now.moment + 3600 * horizon_hours
    rows = np.flatnonzero(within & ((runtime > 0) | (queued >= 0)))
    if len(rows) > ARRAY_TASKS:
        rows = rows[task_numbers(past[["array_id"]].take(rows)) < ARRAY_TASKS]
    rows = rows[np.argsort((submit + shift)[rows], kind="stable")]
    jobs, shift = past.take(rows), shift[rows]
    table = jobs.assign(submit=submit[rows] + shift, eligible=jobs["eligible"] + shift, start=np.nan)
    logged = np.array([runtime[rows], *(np.nan_to_num(column_array(jobs, name)) for name in IO_TARGETS)])
    return _Arrivals(
        table, shift, logged, queued[rows], np.fmin(column_array(jobs, "start"), now.moment) + shift
    )
