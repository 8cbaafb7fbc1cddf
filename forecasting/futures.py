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

from jobcast.forecasting.background import background_days, in_step_with_the_series
from jobcast.forecasting.delays import Delays
from jobcast.forecasting.draws import Draws, QueuePredictions, draw, draw_levels, sweeps_of
from jobcast.forecasting.similar_io import SimilarJobs
from jobcast.forecasting.snapshot import Situation, Snapshot, take_snapshot
from jobcast.jobs import Floats, Submissions, column_array
from jobcast.settings.forecast import ForecastSettings
from jobcast.simulation.bandwidth import Minutes, timeline
from jobcast.simulation.engine import simulate
from jobcast.simulation.schedules import io_shares
from jobcast.simulation.workload import POLICIES
from jobcast.targets import IO_TARGETS

DAY = 86_400
BORROWED_DAYS = 28
FEWEST_DAYS = 4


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


def sample_futures(now: Situation, predictions: QueuePredictions, settings: ForecastSettings) -> Futures:
    rng = np.random.default_rng([settings.seed, abs(int(now.moment))])
    minutes = Minutes(Minutes.between(now.moment, now.moment).first, 60 * settings.horizon_hours)
    jobs, as_of = Submissions.of_table(now.queue), np.full(len(now.queue), now.moment)
    known = draw(predictions, jobs, as_of, SimilarJobs(now.past), rng, settings.futures)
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
    shares = io_shares(rates, now.threshold_bytes_per_second, settings.isolate_heavy_jobs)
    snapshot = take_snapshot(now, arrivals, expected[0], shares)

    size, policy = len(now.queue), POLICIES[settings.policy]
    delays, queue = Delays(now.past, now.moment, now.cluster, policy), snapshot.workload.jobs[:size]
    waited = np.where(np.isnan(queue["start"]), np.maximum(now.moment - queue["release"], 0), np.nan)
    held = delays.draw(jobs, now.moment, waited, draw_levels(sweeps_of(jobs), settings.futures, rng))
    held_again = delays.seconds.reindex(arrivals.index, fill_value=0).to_numpy()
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
        releases = np.tile(np.maximum(workload.jobs["release"], now.moment), (len(futures), 1))
        releases[:, :size] += held[futures]
        releases[:, later] += held_again[chosen]
        began = simulate(workload, policy, runtimes, releases)
        starts[futures], ended = began[:, :size], began + runtimes
        for way in range(2):
            io[way, futures] = timeline(began[:, :size], ended[:, :size], known.io[way, futures], minutes)
            unsubmitted[way, futures] = timeline(began[:, later], ended[:, later], outcomes[1 + way], minutes)

    with ThreadPoolExecutor(min(4, os.cpu_count() or 1) if size > 500 else 1) as threads:
        list(threads.map(borrow, range(min(len(shifts), settings.futures))))
    if len(now.series):
        days = background_days(now, Draws(typical[0], typical[1:]), shifts, minutes)
        background = in_step_with_the_series(
            now, known, days[:, np.arange(settings.futures) % len(shifts)], minutes
        )
    read, write = np.maximum(io + unsubmitted + background, 0)
    ends = np.maximum(starts + known.runtime, now.moment)
    parts = unsubmitted.sum(axis=0), np.maximum(background.sum(axis=0), 0)
    return Futures(snapshot, starts, ends, known.io.sum(axis=0), minutes, read, write, *parts)


def _shifts(now: Situation, horizon_hours: int) -> list[float]:
    """How far back each borrowed day lies, within the log. Weekends stand in for weekends."""
    step = DAY * math.ceil(horizon_hours / 24)
    submits = column_array(now.past, "submit")
    age = now.moment - submits[submits >= now.moment - (BORROWED_DAYS + 1) * DAY].min(initial=now.moment)
    shifts = [float(step * n) for n in range(1, max(1, int(min(age, BORROWED_DAYS * DAY) // step)) + 1)]

    def working_days(shift: float) -> list[bool]:
        ends = now.moment - shift + np.array([0, 3600 * horizon_hours - 1])
        return list(np.is_busday((ends // DAY).astype("datetime64[D]")))

    alike = [shift for shift in shifts if working_days(shift) == working_days(0)]
    return alike if len(alike) >= FEWEST_DAYS else shifts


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
