"""The jobs that wait at a moment, and the simulated start of one more job behind them.

A plan has milliseconds, so only the job's own partition is simulated, and of a long line only the head.
"""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import pandas as pd

from jobcast.features.history import History, Queries
from jobcast.forecasting import reasons
from jobcast.forecasting.choices import Choices
from jobcast.forecasting.reservations import lay_out
from jobcast.jobs import Floats, Mask, Rows, Submissions, job_table
from jobcast.serving.answers import Served
from jobcast.serving.plan.running import FUTURES, PREDICTED_JOBS, Running, concatenated, spread_levels
from jobcast.settings.forecast import Cluster
from jobcast.simulation.cluster import choices_of, needs_of, pooled
from jobcast.simulation.engine import simulate
from jobcast.simulation.workload import Policy, Records, Workload
from jobcast.steps import Steps

HEAD_JOBS = 100
# So many of the latest jobs to end tell how long the waiting jobs run that are not predicted.
_RECENT_JOBS = 1_000
_RUNTIME_WITH_NO_EVIDENCE_SECONDS = 3_600


@dataclass(frozen=True)
class Line:
    """The jobs that are free to start, in order of priority. `runtimes` has a row for each future.

    Those that are `at_limit` wait for a limit on running jobs. They hold up only their own user's next job.
    """

    jobs: Submissions
    at_limit: Mask
    runtimes: Floats


def line_at(history: History, moment: float, runtime: Served, is_past: bool) -> Line:
    """The last answer is kept with the history. A job's reason and priority are today's, so the past has none."""
    present = (history.jobs.submit <= moment) & (history.queued() | (history.end >= moment))
    rows = np.flatnonzero(present & ~(history.start <= moment) & (history.eligible() <= moment))
    kept: list[tuple[object, Served, Line]] = history.cached("waiting jobs", list)
    key = rows.tobytes(), is_past and moment
    for made_for, served, line in kept[:]:
        if made_for == key and served is runtime:
            return line
    rows = rows[history.jobs.reservation[rows] == ""]
    at_limit = np.full(len(rows), False)
    if not is_past:
        rows = rows[np.argsort(-history.column("priority")[rows], kind="stable")]
        codes, said = pd.factorize(history.column("pending_reason")[rows])
        in_turn = np.array([reasons.is_ordinary(r, False) or reasons.is_maintenance(r) for r in said], bool)
        free = (in_turn | np.array([reasons.is_ordinary(reason, True) for reason in said], bool))[codes]
        rows, at_limit = rows[free], ~in_turn[codes][free]
    jobs = history.jobs.take(rows)
    line = Line(jobs, at_limit, _runtimes(jobs, history, moment, runtime))
    kept[:] = [(key, runtime, line)]
    return line


def full_cluster(cluster: Cluster, running: Running, line: Line, new: Submissions) -> Cluster:
    """For a machine of unknown size. Since jobs wait, it is taken to be full."""
    held, *asked = (needs_of(jobs, cluster).cpus for jobs in (running.jobs, line.jobs, new))
    return pooled(cluster, int(np.ceil(max(held.sum(), *map(max, asked)))))


def simulated_waits(
    new: Submissions,
    free_in: float,
    running: Running,
    line: Line,
    cluster: Cluster,
    policy: Policy,
    now: float,
) -> Steps[Floats]:
    """By future and new job, the seconds from `now` to its start. Each comes alone, and is free in `free_in`."""
    choices, owners = choices_of(new, cluster, np.full(len(new), True))
    held, waiting, asked = (needs_of(jobs, cluster).partition for jobs in (running.jobs, line.jobs, choices))
    waits = np.full((FUTURES, len(choices)), float(free_in))
    counts = ~line.at_limit | (line.jobs.user == new.user[0])
    for number in np.unique(asked).tolist():
        if len(ahead := np.flatnonzero((waiting == number) & counts)):
            yield
            own, started = asked == number, np.flatnonzero((held == number) & (running.jobs.besteffort != 1))
            queue = _Queue(running.take(started), line, ahead, cluster, now)
            waits[:, own] = queue.waits(choices.take(own), free_in, policy)
    soonest = np.fmin.reduceat(waits, np.flatnonzero(np.diff(owners, prepend=-1)), axis=1)
    return np.nan_to_num(soonest)


@dataclass(frozen=True)
class _Queue:
    """Of one partition. `ahead` are its places in the `line`."""

    running: Running
    line: Line
    ahead: Rows
    cluster: Cluster
    now: float

    def waits(self, new: Submissions, free_in: float, policy: Policy) -> Floats:
        """NaN for a job that does not fit in this partition."""
        running, head, now = self.running, self.ahead[:HEAD_JOBS], self.now
        jobs = concatenated(running.jobs, self.line.jobs.take(head), new)
        first = len(jobs) - len(new)
        started = np.append(now - running.elapsed_seconds, np.full(len(head) + len(new), np.nan))
        table = unstarted(len(jobs)).assign(start=started)
        choices = Choices.of(table, jobs, self.cluster, {})
        placed, blocked, never = choices.best(np.full(len(jobs), True))
        records, whole = placed.jobs, running.elapsed_seconds + running.left_seconds
        runtimes = np.hstack([whole, self.line.runtimes[:, head], np.ones((FUTURES, len(new)))])
        # A new job with no limit is taken to be long, so that it passes no other.
        guesses = np.append(runtimes[:, :first].mean(axis=0), np.full(len(new), runtimes.max()))
        records["estimate"] = np.where(jobs.requested_seconds > 0, records["request"], np.maximum(guesses, 1))
        records["release"] = np.where(np.arange(len(jobs)) < first, now, now + free_in)
        records["release"][list(blocked | never)] = np.inf
        partitions, reservations, _ = lay_out(records, jobs, choices.resources, self.cluster, now)
        limits = placed.limits.inserted(np.full(len(reservations), len(jobs)), 0, 0)
        workload = Workload(np.concatenate([records, reservations]), partitions, limits, begin=now)
        runtimes = np.hstack([runtimes, np.tile(reservations["runtime"], (FUTURES, 1))])
        starts = []
        for row in range(first, len(jobs)):
            rows = np.r_[:first, row, len(jobs) : len(workload.jobs)]
            starts.append(simulate(workload.take(rows), policy, runtimes[:, rows])[:, first])
        return np.column_stack(starts) - now + self._further_seconds(partitions, records[first:])

    def _further_seconds(self, partitions: Records, new: Records) -> Floats:
        """By future and new job, how long the jobs behind the head fill what that job needs."""
        rest = self.ahead[HEAD_JOBS:]
        rest = rest[~self.line.at_limit[rest]]
        needs, seconds = needs_of(self.line.jobs.take(rest), self.cluster), self.line.runtimes[:, rest]
        cpus, gpus = (
            np.outer(seconds @ amounts, (new[name] > 0) / np.maximum(partitions[name][new["partition"]], 1))
            for name, amounts in (("cpus", needs.cpus), ("gpus", needs.gpus))
        )
        seconds_more: Floats = np.maximum(cpus, gpus)
        return seconds_more


@lru_cache(64)
def unstarted(count: int) -> pd.DataFrame:
    """Jobs to which nothing has happened yet. Making a job table takes longer than all the rest of a plan."""
    return job_table([{}]) if count == 1 else unstarted(1).take([0] * count).reset_index(drop=True)


def _runtimes(jobs: Submissions, history: History, moment: float, runtime: Served) -> Floats:
    if not len(jobs):
        return np.zeros((FUTURES, 0))
    limits, levels = jobs.requested_seconds, spread_levels(len(jobs))
    ended = history.by_end()
    recent = ended[: np.searchsorted(history.end[ended], moment)][-_RECENT_JOBS:]
    ran, asked = history.runtimes()[recent], history.jobs.requested_seconds[recent]
    shares = np.minimum(ran / np.where(asked > 0, asked, np.nan), 1)
    seconds: Floats = np.where(
        limits > 0,
        limits * _quantiles(shares, levels, 1),
        _quantiles(ran, levels, _RUNTIME_WITH_NO_EVIDENCE_SECONDS),
    )
    largest = np.argsort(-np.fmax(jobs.cpus, 1) * seconds[0], kind="stable")[:PREDICTED_JOBS]
    queries = Queries(jobs.take(largest), np.full(len(largest), moment), np.zeros(len(largest)))
    seconds[:, largest] = runtime.predict(queries, history, False, False).quantile(levels[:, largest])
    return np.maximum(seconds, 1)


def _quantiles(values: Floats, levels: Floats, otherwise: float) -> Floats:
    known = np.sort(values[values >= 0])
    found: Floats = known[(levels * len(known)).astype(np.int64)] if len(known) else levels * 0 + otherwise
    return found
