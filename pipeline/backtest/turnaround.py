"""Turnaround forecasts from a snapshot at each submission, as in section 6.2 of the PRIONN paper.

The first test is the paper's: the truth is a simulated system that runs the same scheduler as the forecast.
The second takes both the snapshots and the truth from the log, whose scheduler had rules of its own.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from jobcast import progress
from jobcast.features.history import Queries
from jobcast.features.sweeps import sweeps_of
from jobcast.forecasting.delays import LOOKED_BACK, Delays
from jobcast.forecasting.draws import draw_levels, draw_runtimes
from jobcast.forecasting.scores import Turnarounds
from jobcast.jobs import Floats, Rows, as_it_stood, job_table
from jobcast.models.contract import DEFAULT_RUNTIME_SECONDS, given_elapsed, requested
from jobcast.pipeline.backtest.hindcast import Hindcaster
from jobcast.pipeline.forecast.site import Site
from jobcast.prediction import REPORTED_LEVELS
from jobcast.simulation.engine import simulate
from jobcast.simulation.schedules import logged_workload
from jobcast.simulation.workload import POLICIES, Workload
from jobcast.targets import RUNTIME

FUTURES = 50
# Where queues are long, snapshots are spread more thinly, so that they hold about this many jobs in all.
SNAPSHOT_JOBS = 1_000_000
_BATCH = 40


class TurnaroundTest:
    def __init__(self, site: Site, hindcaster: Hindcaster, count: int) -> None:
        history = hindcaster.history
        rows = np.flatnonzero(np.isfinite(history.amounts(RUNTIME)))
        self._jobs, self._policy = history.jobs.take(rows), POLICIES[site.settings.policy]
        self._seed, self._table, self._cluster = site.settings.seed, history.table, site.cluster(site.jobs)
        self._requests = requested(RUNTIME, self._jobs, DEFAULT_RUNTIME_SECONDS)
        ran = history.table.take(rows).assign(script=None)
        # Until a job starts, only the queues that it asked for are known. So some jobs have a second row.
        placed = np.flatnonzero(ran["allocated_queue"].notna() & (ran["allocated_queue"] != ran["queue"]))
        both = (
            job_table(pd.concat([ran, ran.take(placed).assign(allocated_queue=None)])) if len(placed) else ran
        )
        self._both = logged_workload(both, self._cluster, np.append(self._requests, self._requests[placed]))
        self._workload, self._waiting_rows = self._both.take(np.arange(len(ran))), np.arange(len(ran))
        self._waiting_rows[placed] = np.arange(len(ran), len(both))
        simulated = simulate(self._workload, self._policy)
        fits = np.isfinite(simulated)
        self._starts = {"simulated": simulated, "logged": np.where(fits, history.start[rows], np.nan)}
        self._asked = np.flatnonzero(fits)[-min(count, int(np.ceil(0.8 * fits.sum()))) :]
        self._ends = {
            "simulated": simulated + self._workload.jobs["runtime"],
            "logged": np.where(fits, history.end[rows], np.nan),
        }
        ends = np.fmax(*self._ends.values())
        self._first = int(np.argmax(ends > self._jobs.submit[self._asked[0]])) if len(self._asked) else 0
        self._runtime = hindcaster.at_submission("runtime", rows[self._first :])
        self._sweeps = sweeps_of(self._jobs)

    def run(self) -> dict[str, Turnarounds]:
        return {truth: self._against(truth) for truth in self._starts} if len(self._asked) else {}

    def _against(self, truth: str) -> Turnarounds:
        starts, ends, submit = self._starts[truth], self._ends[truth], self._jobs.submit
        crowds = self._asked + 1 - np.searchsorted(np.sort(ends), submit[self._asked], side="right")
        asked = self._asked[:: max(1, int(np.ceil(crowds.sum() / SNAPSHOT_JOBS)))]
        found: list[tuple[float, Floats, Floats]] = []
        for first in range(0, len(asked), _BATCH):
            delays = self._delays(asked[first]) if truth == "logged" else None
            found += self._forecasts(asked[first : first + _BATCH], starts, ends, delays)
            progress.report(f"Forecasting turnarounds in the {truth} system", len(found), len(asked))
        by_request, waits, turnarounds = (np.array(part) for part in zip(*found, strict=True))
        order = np.argsort(starts)
        started = np.searchsorted(starts[order], submit[asked], side="left")
        last_wait = np.where(started > 0, (starts - submit)[order[started - 1]], 0)
        return Turnarounds(
            actual_wait=(starts - submit)[asked],
            actual=(ends - submit)[asked],
            unchanged=last_wait + self._requests[asked],
            by_request=by_request,
            waits=waits,
            turnarounds=turnarounds,
        )

    def _forecasts(
        self, asked: Rows, starts: Floats, ends: Floats, delays: Delays | None
    ) -> Iterator[tuple[float, Floats, Floats]]:
        """For each job: its turnaround by the requests, and the ranges of its wait and its turnaround."""
        moments = self._jobs.submit[asked]
        pool = self._first + np.flatnonzero(ends[self._first : asked[-1] + 1] > moments[0])
        crowds = [pool[(pool <= job) & (ends[pool] > now)] for job, now in zip(asked, moments, strict=True)]
        sizes = [len(crowd) for crowd in crowds]
        rows, as_of = np.concatenate(crowds), np.repeat(moments, sizes)
        queries = Queries(self._jobs.take(rows), as_of, np.maximum(as_of - starts[rows], 0))
        runtime = given_elapsed(self._runtime.take(rows - self._first), queries)
        for crowd, moment, stop in zip(crowds, moments, np.cumsum(sizes), strict=True):
            own = runtime.take(slice(stop - len(crowd), stop))
            rng, sweeps = np.random.default_rng([self._seed, crowd[-1]]), self._sweeps[crowd]
            snapshot = self._snapshot(crowd, moment, starts)
            # The first future is the one that the requests foretell.
            runtimes = np.vstack([self._requests[crowd], draw_runtimes(own, sweeps, FUTURES, rng)])
            releases = np.full(runtimes.shape, moment)
            if delays:
                waited = np.where(np.isnan(snapshot.jobs["start"]), moment - self._jobs.submit[crowd], np.nan)
                releases[1:] += delays.draw(
                    self._jobs.take(crowd), moment, waited, draw_levels(sweeps, FUTURES, rng)
                )
            waits = simulate(snapshot, self._policy, runtimes, releases)[:, -1] - moment
            turnarounds = waits + runtimes[:, -1]
            ranges = np.quantile([waits[1:], turnarounds[1:]], list(REPORTED_LEVELS.values()), axis=1).T
            yield turnarounds[0], ranges[0], ranges[1]

    def _delays(self, job: int) -> Delays:
        moment = self._jobs.submit[job]
        relevant = ~(self._table["end"] < self._jobs.submit[max(0, job - 2 * LOOKED_BACK)])
        return Delays(as_it_stood(self._table[relevant], moment), moment, self._cluster, self._policy)

    def _snapshot(self, crowd: Rows, moment: float, starts: Floats) -> Workload:
        """The last of `crowd` has just been submitted."""
        started = np.append(starts[crowd[:-1]] <= moment, False)
        snapshot = self._both.take(np.where(started, crowd, self._waiting_rows[crowd]))
        snapshot.jobs["release"] = moment
        snapshot.jobs["start"] = np.where(started, starts[crowd], np.nan)
        return replace(snapshot, begin=moment)
