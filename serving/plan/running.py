"""The jobs that run at a moment, and when they may end. These bound a new job's start."""

from dataclasses import dataclass, replace

import numpy as np

from jobcast.features.history import History, Queries
from jobcast.jobs import SUBMISSION_COLUMNS, Floats, Mask, Submissions
from jobcast.serving.answers import Served
from jobcast.settings.forecast import Cluster
from jobcast.simulation.cluster import limits_of, needs_of

FUTURES = 10
# Predicting thousands would take longer than a plan may. The many small jobs even out without it.
PREDICTED_JOBS = 48
_KEPT_SECONDS = 60


@dataclass(frozen=True)
class Running:
    """`left_seconds` has a row for each future and a column for each of `jobs`. `waiting` counts the other jobs."""

    jobs: Submissions
    left_seconds: Floats
    waiting: int

    def within_limits(self, new: Submissions, cluster: Cluster) -> Floats:
        """By future and new job, the seconds until the limits on running jobs allow it."""
        seconds, first = np.zeros((FUTURES, len(new))), len(self.jobs)
        if not cluster.limits:
            return seconds
        both = Submissions(
            **{name: np.append(getattr(self.jobs, name), getattr(new, name)) for name in SUBMISSION_COLUMNS}
        )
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


def running_at(history: History, moment: float, runtime: Served) -> Running:
    """The last answer is kept with the history, and serves for a minute."""
    kept: list[tuple[Served, float, Running]] = history.cached("running jobs", list)
    for served, made_at, running in kept[:]:
        is_unchanged = history.latest_moment < made_at < moment < made_at + _KEPT_SECONDS
        if served is runtime and (moment == made_at or is_unchanged):
            return replace(running, left_seconds=np.maximum(running.left_seconds - (moment - made_at), 0))
    running = _running(history, moment, runtime)
    kept[:] = [(runtime, moment, running)]
    return running


def _running(history: History, moment: float, runtime: Served) -> Running:
    present: Mask = (history.jobs.submit <= moment) & (history.queued() | (history.end >= moment))
    started = history.start <= moment
    rows = np.flatnonzero(present & started)
    asked, elapsed = history.jobs.take(rows), np.maximum(moment - history.start[rows], 1)
    queues, limits = history.column("allocated_queue")[rows], history.column("limit_seconds")[rows]
    jobs = replace(
        asked,
        queue=np.where(queues == "", asked.queue, queues),
        cpus=np.fmax(asked.cpus, history.column("allocated_cpus")[rows]),
        requested_seconds=np.where(limits > 0, limits, asked.requested_seconds),
    )
    shares = np.broadcast_to((np.arange(FUTURES)[:, None] + 0.5) / FUTURES, (FUTURES, len(rows)))
    levels = np.random.default_rng(0).permuted(shares, axis=0)
    # With no prediction, a job is at a random point of its life.
    whole = elapsed / (1 - levels)
    sizes = np.fmax(np.fmax(jobs.cpus, jobs.nodes), 1)
    if len(largest := np.lexsort((-sizes, -np.nan_to_num(jobs.gpus)))[:PREDICTED_JOBS]):
        queries = Queries(asked.take(largest), np.full(len(largest), moment), elapsed[largest])
        whole[:, largest] = runtime.predict(queries, history, False, False).quantile(levels[:, largest])
    whole = np.minimum(whole, np.where(jobs.requested_seconds > 0, jobs.requested_seconds, np.inf))
    waiting = present & ~started & (history.eligible() <= moment)
    return Running(jobs, np.maximum(whole - elapsed, 0), int(np.count_nonzero(waiting)))
