"""Turnaround forecasts at each submission, as in section 6.2 of the PRIONN paper.

Each is the forecast that is served. The first test is the paper's: it sees the queue of a simulated system as
it is at the submission. That system runs the same scheduler as the forecast, so it needs no model of waits.
The second sees the real log's queue as it was at the last ingest, and the new job. In both, the models lag.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pandas as pd

from jobcast import progress
from jobcast.features.history import History
from jobcast.forecasting.futures import BORROWED_DAYS, DAY, Futures
from jobcast.forecasting.scores import Turnarounds
from jobcast.forecasting.snapshot import Situation
from jobcast.forecasting.summary import ranges_of
from jobcast.jobs import LATER_COLUMNS, TIME_COLUMNS, Floats, Rows, Submissions, as_it_stood, is_queued
from jobcast.models.contract import DEFAULT_RUNTIME_SECONDS, requested
from jobcast.pipeline.backtest.hindcast import Hindcaster
from jobcast.pipeline.backtest.moments import ROW, PastQuestions, from_moments, numbered, past_futures
from jobcast.pipeline.forecast.site import Site
from jobcast.pipeline.forecast.window import WINDOW_JOBS
from jobcast.simulation.engine import simulate
from jobcast.simulation.schedules import logged_workload
from jobcast.simulation.workload import POLICIES
from jobcast.targets import IO_TARGETS, RUNTIME

MOST_FUTURES = 50
# Forecasts are spread so thinly that they take about this much work in all. One queued job is a unit of work.
MOST_WORK, FORECAST_WORK, ARRIVAL_WORK = 200_000, 25, 0.05
FEWEST_FORECASTS = 100


def backtest_turnarounds(site: Site, hindcaster: Hindcaster, count: int) -> dict[str, Turnarounds]:
    """Of the latest `count` jobs that ran, or of an even sample of them, by where the truth comes from."""
    history = hindcaster.history
    # Only times are forecast here, and on the cluster that the simulated system has.
    timed = site.jobs.assign(**dict.fromkeys(IO_TARGETS, np.nan))
    site = replace(site.without_measurements(), jobs=timed, described=site.cluster(site.jobs))
    ran = np.flatnonzero(np.isfinite(history.amounts(RUNTIME)))
    simulated = _simulated_log(site, ran)
    if simulated.empty:
        return {}
    fits = simulated.index.to_numpy()
    places = np.arange(len(fits))[-min(count, int(np.ceil(0.8 * len(fits)))) :]
    simulated = simulated.reset_index(drop=True)
    on_paper = replace(hindcaster, history=History(simulated), wait_family=None)
    found = {
        "simulated": _Test(replace(site, jobs=simulated), on_paper, 0).run(places, "simulated"),
        "logged": _Test(site, hindcaster, hindcaster.lag_seconds).run(fits[places], "logged"),
    }
    return {truth: test for truth, test in found.items() if len(test.actual)}


def _simulated_log(site: Site, rows: Rows) -> pd.DataFrame:
    """Those of the jobs that the simulator can start, with its times. It ignores dependencies and reservations."""
    ran = site.jobs.take(rows).set_axis(rows)
    requests = requested(RUNTIME, Submissions.of_table(ran), DEFAULT_RUNTIME_SECONDS)
    workload = logged_workload(ran, site.described, requests)
    starts = simulate(workload, POLICIES[site.settings.policy])
    unknown = {
        name: ran[name].where(np.zeros(len(ran), dtype=bool)) for name in ("dependency", "reservation")
    }
    log = ran.assign(start=starts, end=starts + workload.jobs["runtime"], suspended_seconds=np.nan, **unknown)
    return log[np.isfinite(starts)]


class _Test:
    """The queue that a forecast sees is `lag_seconds` old."""

    def __init__(self, site: Site, hindcaster: Hindcaster, lag_seconds: float) -> None:
        self._site, self._hindcaster, self._lag_seconds = numbered(site), hindcaster, lag_seconds
        history = hindcaster.history
        self._submit, self._start, self._end = history.jobs.submit, history.start, history.end
        self._requests = requested(RUNTIME, history.jobs, DEFAULT_RUNTIME_SECONDS)
        self._left = np.where(history.queued(), np.inf, history.last_moments())

    def run(self, rows: Rows, truth: str) -> Turnarounds:
        rows, settings = self._sample(rows), self._site.settings
        moments = self._submit[rows]
        queues, places = self._queues(rows)
        questions = PastQuestions.of(queues, moments[places])
        forecasts = past_futures(
            self._situations(rows, queues, places),
            self._hindcaster.predictions(questions.jobs),
            self._hindcaster.waits(questions.waits),
            settings.model_copy(update={"futures": min(settings.futures, MOST_FUTURES)}),
        )
        found = []
        for now, futures in forecasts:
            found.append(self._times(now, futures))
            progress.report(f"Forecasting turnarounds in the {truth} system", len(found), len(rows))
        by_request, starts, ends = (np.array(part) for part in zip(*found, strict=True))
        # A job that the forecast calls blocked has no time to score.
        timed = np.isfinite(by_request + starts[:, 0])
        rows, moments = rows[timed], moments[timed]
        return Turnarounds(
            actual_wait=self._start[rows] - moments,
            actual=self._end[rows] - moments,
            unchanged=self._last_waits(moments - self._lag_seconds) + self._requests[rows],
            by_request=by_request[timed] - moments,
            requests=self._requests[rows],
            waits=np.maximum(starts[timed] - moments[:, None], 0),
            turnarounds=ends[timed] - moments[:, None],
        )

    def _sample(self, rows: Rows) -> Rows:
        moments = self._submit[rows]
        queued = rows + 1 - np.searchsorted(np.sort(self._left), moments, side="right")
        arriving = rows - np.searchsorted(self._submit, moments - 3600 * self._site.settings.horizon_hours)
        work = (FORECAST_WORK + queued + ARRIVAL_WORK * arriving).sum()
        return rows[:: max(1, min(int(np.ceil(work / MOST_WORK)), len(rows) // FEWEST_FORECASTS))]

    def _queues(self, rows: Rows) -> tuple[pd.DataFrame, Rows]:
        """For each job, the queue at the last ingest and then the job itself. Also the place in `rows` of each."""
        known = self._submit[rows] - self._lag_seconds
        there = [
            np.flatnonzero((self._submit[:row] <= moment) & (self._left[:row] >= moment))
            for row, moment in zip(rows, known, strict=True)
        ]
        places = np.repeat(np.arange(len(rows)), [len(own) for own in there])
        jobs = self._site.jobs.take(np.concatenate(there)).reset_index(drop=True)
        stood = as_it_stood(from_moments(jobs, known[places]), 0).assign(priority=np.nan, pending_reason=None)
        stood = stood.assign(**{name: jobs[name].where(stood[name].notna()) for name in TIME_COLUMNS})
        new = self._site.jobs.take(rows).drop(columns=list(LATER_COLUMNS)).assign(state="pending")
        both = pd.concat([stood, new], ignore_index=True).astype(jobs.dtypes)
        places = np.append(places, np.arange(len(rows)))
        order = np.flatnonzero(is_queued(both))
        order = order[np.argsort(places[order], kind="stable")]
        return both.take(order), places[order]

    def _situations(self, rows: Rows, queues: pd.DataFrame, places: Rows) -> Iterator[Situation]:
        """The past is the queue, and the jobs that had left it in the days that a forecast borrows."""
        jobs, lag = self._site.jobs, self._lag_seconds
        both = pd.concat([jobs.assign(priority=np.nan, pending_reason=None), queues], ignore_index=True)
        both, first = both.astype(jobs.dtypes), self._site.at(self._submit[0])
        edges = len(jobs) + np.searchsorted(places, np.arange(len(rows) + 1))
        for row, (begin, stop) in zip(rows, pairwise(edges), strict=True):
            moment, left = self._submit[row], self._left[:row]
            gone = np.flatnonzero((left < moment - lag) & (left >= moment - (BORROWED_DAYS + 1) * DAY))
            past = both.take(np.append(gone[-WINDOW_JOBS:], np.arange(begin, stop)))
            yield replace(first, moment=moment, past=past, queue=past[begin - stop :])

    def _times(self, now: Situation, futures: Futures) -> tuple[float, Floats, Floats]:
        """The new job's end if every job runs for its request, and the ranges of its start and its end."""
        requests, snapshot = self._requests[now.queue[ROW].to_numpy()], futures.snapshot
        workload = snapshot.with_arrivals(np.zeros(0, dtype=np.int64))
        runtimes = np.append(requests, workload.jobs["runtime"][len(requests) :])[None]
        simulated = simulate(workload, POLICIES[self._site.settings.policy], runtimes)
        start = snapshot.components.together(simulated)[0, len(requests) - 1]
        starts, ends = ranges_of(np.column_stack([futures.starts[:, -1], futures.ends[:, -1]]))
        return start + requests[-1], starts, ends

    def _last_waits(self, moments: Floats) -> Floats:
        """Of the last job to start before each moment."""
        order = np.argsort(self._start)
        started = np.searchsorted(self._start[order], moments, side="left")
        return np.where(started > 0, (self._start - self._submit)[order[started - 1]], 0)
