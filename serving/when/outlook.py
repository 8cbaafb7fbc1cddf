"""The queue of one poll, simulated once for all who ask about it. The work is bounded, whatever the queue's length."""

import numpy as np
import pandas as pd

from jobcast.features.history import History, Queries
from jobcast.features.sweeps import sweeps_of
from jobcast.forecasting.draws import QueuePredictions
from jobcast.forecasting.limits import as_asked, within_lowered_limits
from jobcast.forecasting.outliers import cut_down, without_excess_tasks
from jobcast.forecasting.snapshot import Situation, failed_ids, queue_of, take_snapshot
from jobcast.forecasting.starts import QueueStarts, Waits
from jobcast.forecasting.summary import ranges_of, without_start
from jobcast.jobs import (
    Floats,
    Rows,
    Submissions,
    column_array,
    eligible_times,
    is_running,
    with_values_in_force,
)
from jobcast.models.contract import given_elapsed
from jobcast.prediction import Prediction
from jobcast.serving.answers import Served, wait_queries
from jobcast.serving.champions import SiteState
from jobcast.serving.when.simulating import simulated
from jobcast.settings.forecast import Cluster, ForecastSettings
from jobcast.simulation.dependencies import conditions
from jobcast.targets import RUNTIME, WAIT

# The most jobs that a champion is asked about, for a poll and for a request. The others are taken to be like those.
PREDICTED_A_POLL, PREDICTED_A_REQUEST = 2_000, 100
# Where the scheduler does not state a fair share, this many finished jobs tell what each owner has used.
FAIR_SHARE_JOBS = 20_000

# Each predicted wait reads the whole queue. So the predicted jobs, times the queue's length, stay under this.
_MOST_WORK = 10_000_000
_WAIT_LIKENESS, _EDGES_SHARE = ("queue", "user", "cpus", "requested_seconds"), 0.8
_BATCH_JOBS = 128
_RUNTIME_LEVELS = np.arange(0.025, 1, 0.05)
_LIKENESSES = (
    ("user", "requested_seconds", "queue", "cpus", "name", "array_id"),
    ("user", "requested_seconds", "queue", "cpus"),
    ("user", "requested_seconds"),
    ("requested_seconds",),
)


class Outlook:
    """`rows` has each job's place in `now.queue` by its id and submission. `stuck` are those that get no time."""

    def __init__(self, state: SiteState, cluster: Cluster, moment: float, settings: ForecastSettings) -> None:
        self.now, self._seed = _situation(state.history, cluster, moment), settings.seed
        queue = self.now.queue
        self.jobs = Submissions.of_table(with_values_in_force(queue))
        self.rows = {key: row for row, key in enumerate(zip(self.jobs.job_id, self.jobs.submit, strict=True))}
        self._starts: Floats | None = None
        self._runtimes = predicted = runtimes(state, queue, moment, PREDICTED_A_POLL)
        self.snapshot = take_snapshot(self.now, queue[:0], predicted.quantile(0.5), np.zeros(len(queue)))
        self._futures = futures = simulated(self.snapshot, predicted, sweeps_of(self.jobs), settings)
        self.rule = QueueStarts(self.now, futures.snapshot, futures.runtimes, futures.starts)
        timed = np.isfinite(ranges_of(futures.starts)[:, 0])
        self.stuck = without_start(self.snapshot, self.jobs.job_id, timed)

    def times(self, state: SiteState, rows: Rows) -> tuple[Floats, Floats]:
        """The p10, p50 and p90 of the starts of these waiting jobs, and of their ends.

        All jobs are worked out together, whichever are asked about, since none starts before the work ahead is done.
        """
        if self._starts is None:
            self._starts = np.maximum(self._every_start(state), self._futures.earliest)
        starts, own = self._starts[:, rows], self._runtimes.take(rows)
        # Every start with every runtime, since a long queue has too few futures for a range of the two together.
        ends = starts[:, None] + np.maximum(own.quantile(_RUNTIME_LEVELS[:, None]), 1)
        return ranges_of(starts), ranges_of(ends.reshape(-1, len(rows)))

    def _every_start(self, state: SiteState) -> Floats:
        waiting = np.flatnonzero(~is_running(self.now.queue))
        deciding = self.rule.deciding(waiting)
        if not (len(deciding) and WAIT.name in state.models):
            return self._futures.starts
        most = min(max(_MOST_WORK // len(waiting), PREDICTED_A_REQUEST), PREDICTED_A_POLL)
        waits = self._waits(state, deciding, most)
        return self.rule.joined(deciding, waits, np.random.default_rng(self._seed), waiting)

    def _waits(self, state: SiteState, rows: Rows, most: int) -> Waits:
        """Of many jobs, some are predicted. Those that are like them, and in line between them, lie between."""
        champion, jobs = state.models[WAIT.name], self.now.queue.take(rows)
        queries = wait_queries(self.jobs.take(rows), self.now.moment, eligible_times(jobs))
        since = queries.jobs.submit
        if len(rows) <= most:
            return Waits(champion.model.name, since, _predict(champion, queries, state.history))
        order, places = _samples(jobs, most)
        some = _predict(champion, queries.take(order[places]), state.history)
        assert some.quantiles is not None
        starts = since[order[places]] + np.vstack([some.estimate, some.quantiles.T])
        waits = np.array([np.interp(np.argsort(order), places, level) for level in starts]) - since
        return Waits(champion.model.name, since, Prediction(waits[0], waits[1:].T))


def runtimes(state: SiteState, jobs: pd.DataFrame, moment: float, most: int) -> Prediction:
    """Of queued jobs, given how long they have run. Of more than `most`, one job of each kind is predicted."""
    asked, champion = as_asked(jobs, moment), state.models[RUNTIME.name]
    submissions, as_of = Submissions.of_table(asked), np.full(len(jobs), moment)
    queries = Queries(submissions, as_of, column_array(asked, "elapsed_seconds"))
    if len(jobs) <= most:
        prediction = _predict(champion, queries, state.history)
    else:
        for columns in _LIKENESSES:
            _, chosen, places = np.unique(_kinds(asked, columns), return_index=True, return_inverse=True)
            if len(chosen) <= most:
                break
        unstarted = Queries(submissions, as_of, np.zeros(len(jobs))).take(chosen)
        prediction = given_elapsed(_predict(champion, unstarted, state.history).take(places), queries)
    return within_lowered_limits(QueuePredictions(prediction, np.zeros(len(jobs))), jobs, moment).runtime


def _samples(jobs: pd.DataFrame, most: int) -> tuple[Rows, Rows]:
    """An order in which like jobs are neighbours, and at most `most` places in it.

    The first and the last of each kind are among them, so that a rare job does not get the wait of a large array.
    """
    kinds = np.array([jobs.groupby(name, dropna=False).ngroup() for name in _WAIT_LIKENESS])
    order = np.lexsort(kinds[::-1])
    places = np.array([0, len(jobs) - 1])
    for differs in np.logical_or.accumulate(np.diff(kinds[:, order]) != 0):
        finer = np.union1d(places, np.flatnonzero(differs)[:, None] + [0, 1])
        if len(finer) <= most * _EDGES_SHARE:
            places = finer
    others = np.linspace(0, len(jobs) - 1, most - len(places) + 2).round().astype(np.int64)
    return order, np.union1d(places, others)


def _kinds(jobs: pd.DataFrame, columns: tuple[str, ...]) -> Rows:
    return np.asarray(jobs.groupby(list(columns), dropna=False, sort=False).ngroup(), dtype=np.int64)


def _predict(champion: Served, queries: Queries, history: History) -> Prediction:
    """In batches, between which other requests get their turn."""
    batches = (
        queries.take(slice(first, first + _BATCH_JOBS)) for first in range(0, len(queries), _BATCH_JOBS)
    )
    return Prediction.join([champion.predict(batch, history, False, True) for batch in batches])


def _situation(history: History, cluster: Cluster, moment: float) -> Situation:
    """Its past has only the jobs that matter, since a table of the whole history is slow to make."""
    jobs = cut_down(without_excess_tasks(history.table_of(np.flatnonzero(history.queued())))[0])[0]
    # A begin time may have passed since the poll.
    has_begun = (jobs["pending_reason"] == "BeginTime") & (jobs["eligible"] <= moment)
    jobs = jobs.assign(pending_reason=jobs["pending_reason"].mask(has_begun))
    texts = jobs["dependency"].dropna().unique()
    awaited = [hash(job_id) for text in texts for kind, job_id in conditions(text) or () if kind == "afterok"]
    rows = np.flatnonzero(np.isin(history.hashes("job_id"), awaited)) if awaited else None
    failed = frozenset[str]() if rows is None else failed_ids(history.table_of(rows))
    recent = history.by_end()[-FAIR_SHARE_JOBS:] if cluster.priority.fair_share_weight else None
    past = jobs if recent is None else pd.concat([history.table_of(recent), jobs], ignore_index=True)
    return Situation(
        moment, past, queue_of(past), pd.DataFrame(), cluster, np.zeros(0), None, failed_earlier=failed
    )
