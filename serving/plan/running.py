"""The jobs that run at a moment, and when they may end. These bound a new job's start."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from jobcast.features.history import History, Queries
from jobcast.jobs import SUBMISSION_COLUMNS, Floats, Mask, Rows, Submissions
from jobcast.serving.answers import Served
from jobcast.settings.forecast import Cluster
from jobcast.simulation.cluster import limits_of, needs_of

FUTURES = 10
# Predicting thousands would take longer than a plan may. The many small jobs even out without it.
PREDICTED_JOBS = 48
_KEPT_SECONDS = 60


@dataclass(frozen=True)
class Running:
    """`left_seconds` has a row for each future and a column for each of `jobs`."""

    jobs: Submissions
    elapsed_seconds: Floats
    left_seconds: Floats

    def take(self, rows: Rows) -> Self:
        return type(self)(self.jobs.take(rows), self.elapsed_seconds[rows], self.left_seconds[:, rows])

    def within_limits(self, new: Submissions, cluster: Cluster) -> Floats:
        """By future and new job, the seconds until the limits on running jobs allow it."""
        seconds, first = np.zeros((FUTURES, len(new))), len(self.jobs)
        if not cluster.limits:
            return seconds
        both = concatenated(self.jobs, new)
        limits = limits_of(both, needs_of(both, cluster).cpus, cluster, {})
        for row, column in np.argwhere(limits.amounts[first:] > 0):
            limit = limits.ids[first + row, column]
            held = (limits.amounts[:first] * (limits.ids[:first] == limit)).sum(axis=1)
            excess = held.sum() + limits.amounts[first + row, column] - limits.allowances[limit]
            if 0 < excess <= held.sum():
                left = self.left_seconds[:, held > 0]
                order = np.argsort(left, axis=1)
                enough = held[held > 0][order].cumsum(axis=1) >= excess
                freed = np.where(enough, np.take_along_axis(left, order, axis=1), np.inf).min(axis=1)
                seconds[:, row] = np.maximum(seconds[:, row], freed)
        return seconds


def concatenated(*parts: Submissions) -> Submissions:
    return Submissions(
        **{name: np.concatenate([getattr(part, name) for part in parts]) for name in SUBMISSION_COLUMNS}
    )


def spread_levels(jobs: int) -> Floats:
    """By future and job. Each job has every one of `FUTURES` evenly spaced levels once."""
    shares = np.broadcast_to((np.arange(FUTURES)[:, None] + 0.5) / FUTURES, (FUTURES, jobs))
    return np.random.default_rng(0).permuted(shares, axis=0)


def running_at(history: History, moment: float, runtime: Served) -> Running:
    """The last answer is kept with the history, and serves for a minute."""
    kept: list[tuple[Served, float, Running]] = history.cached("running jobs", list)
    for served, made_at, running in kept[:]:
        is_unchanged = history.latest_moment < made_at < moment < made_at + _KEPT_SECONDS
        if served is runtime and (moment == made_at or is_unchanged):
            left = np.maximum(running.left_seconds - (moment - made_at), 0)
            return Running(running.jobs, running.elapsed_seconds + (moment - made_at), left)
    running = _running(history, moment, runtime)
    kept[:] = [(runtime, moment, running)]
    return running


def _running(history: History, moment: float, runtime: Served) -> Running:
    present: Mask = (history.jobs.submit <= moment) & (history.queued() | (history.end >= moment))
    rows = np.flatnonzero(present & (history.start <= moment))
    asked, elapsed = history.jobs.take(rows), np.maximum(moment - history.start[rows], 1)
    queues, limits = history.column("allocated_queue")[rows], history.column("limit_seconds")[rows]
    jobs = replace(
        asked,
        queue=np.where(queues == "", asked.queue, queues),
        cpus=np.fmax(asked.cpus, history.column("allocated_cpus")[rows]),
        requested_seconds=np.where(limits > 0, limits, asked.requested_seconds),
    )
    levels = spread_levels(len(rows))
    # With no prediction, a job is at a random point of its life.
    whole = elapsed / (1 - levels)
    sizes = np.fmax(np.fmax(jobs.cpus, jobs.nodes), 1)
    if len(largest := np.lexsort((-sizes, -np.nan_to_num(jobs.gpus)))[:PREDICTED_JOBS]):
        queries = Queries(asked.take(largest), np.full(len(largest), moment), elapsed[largest])
        whole[:, largest] = runtime.predict(queries, history, False, False).quantile(levels[:, largest])
    whole = np.minimum(whole, np.where(jobs.requested_seconds > 0, jobs.requested_seconds, np.inf))
    return Running(jobs, elapsed, np.maximum(whole - elapsed, 0))
