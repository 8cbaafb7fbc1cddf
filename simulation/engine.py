"""The queue simulator: lays a workload out for the compiled kernel, and runs it."""

import numpy as np

from jobcast.jobs import Floats, Rows
from jobcast.simulation.kernel import run_futures
from jobcast.simulation.kernel_state import (
    BARRIER,
    CHANGE,
    COUNTS,
    END,
    ENTRY,
    JOB_STATE,
    PARTITION_STATE,
    State,
)
from jobcast.simulation.workload import (
    IO_SHARES,
    JOB,
    PARTITION,
    PLACEMENT,
    Alternatives,
    Limits,
    Policy,
    Workload,
)


def simulate(
    workload: Workload, policy: Policy, runtimes: Floats | None = None, releases: Floats | None = None
) -> Floats:
    """Each job's start, NaN if it never starts.

    With a row of `runtimes` for each future, and perhaps one of `releases`, there is a row of starts for each.
    """
    if workload.alternatives is None:
        return _simulate_copies(workload, np.arange(len(workload.jobs)), policy, runtimes, releases)
    copies, owners = _with_copies(workload, workload.alternatives)
    runtimes, releases = (None if part is None else part[..., owners] for part in (runtimes, releases))
    starts = _simulate_copies(copies, owners, policy, runtimes, releases)
    earliest: Floats = np.fmin.reduceat(starts, np.flatnonzero(np.diff(owners, prepend=-1)), axis=-1)
    return earliest


def _with_copies(workload: Workload, alternatives: Alternatives) -> tuple[Workload, Rows]:
    """A waiting job gets a copy for each of its alternatives, in the rows after its own. Also whose each row is.

    Every copy waits for what its job waits for. A job that is waited for is named by its first row.
    """
    waiting = np.flatnonzero(np.isnan(workload.jobs["start"][alternatives.rows]))
    rows, limits = alternatives.rows[waiting], alternatives.limits.take(waiting)
    copies = workload.jobs[rows]
    copies[PLACEMENT] = alternatives.jobs[waiting][PLACEMENT]
    jobs = np.insert(workload.jobs, rows + 1, copies)
    owners = np.insert(np.arange(len(workload.jobs)), rows + 1, rows)
    edges = np.searchsorted(owners, np.arange(len(workload.jobs) + 1)).tolist()
    links = [
        (copy, leader if leader < 0 else edges[leader], at_end)
        for follower, leader, at_end in workload.dependencies.tolist()
        for copy in ([follower] if follower < 0 else range(edges[follower], edges[follower + 1]))
    ]
    dependencies = np.array(links, dtype=np.int64).reshape(-1, 3)
    limits = workload.limits.inserted(rows + 1, limits.ids, limits.amounts)
    return Workload(jobs, workload.partitions, limits, dependencies, workload.begin), owners


def _last_alike(limits: Limits) -> Rows:
    differs = (np.diff(limits.ids, axis=0) != 0) | (np.diff(limits.amounts, axis=0) != 0)
    lasts = np.append(np.flatnonzero(differs.any(axis=1)), len(limits.ids) - 1)
    return np.repeat(lasts, np.diff(lasts, prepend=-1))


def _simulate_copies(
    workload: Workload, owners: Rows, policy: Policy, runtimes: Floats | None, releases: Floats | None
) -> Floats:
    size, copies = len(workload.jobs), np.bincount(owners)
    jobs, partitions = np.zeros(size, JOB_STATE), np.zeros(len(workload.partitions), PARTITION_STATE)
    jobs[list(JOB.fields or ())] = workload.jobs
    partitions[list(PARTITION.fields or ())] = workload.partitions
    jobs["io"] = np.minimum(jobs["io"], IO_SHARES) if policy.counts_io else 0
    jobs["stop"] = copies.cumsum()[owners]
    jobs["first"] = jobs["stop"] - copies[owners]
    follower, leader, at_end = workload.dependencies.T
    events = np.where(leader < 0, 2 * size + ~leader, 2 * leader + at_end)
    jobs["due"], jobs["awaited"] = np.nan, np.bincount(follower[follower >= 0], minlength=size)
    barriers = np.zeros(-follower.min(initial=0), BARRIER)
    barriers["leaders"] = np.bincount(~follower[follower < 0])
    fixed = np.isfinite(jobs["start"])
    releases = np.atleast_2d(
        np.where(fixed, jobs["start"], jobs["release"] if releases is None else releases)
    )
    releases = np.ascontiguousarray(np.maximum(releases, workload.begin))
    arrivals = np.argsort(releases, axis=1, kind="stable")
    state = State(
        np.empty_like(jobs),
        partitions,
        np.zeros(1, COUNTS),
        workload.limits.allowances.copy(),
        np.ascontiguousarray(workload.limits.ids),
        np.ascontiguousarray(workload.limits.amounts),
        _last_alike(workload.limits),
        follower[np.lexsort((follower, events))],
        np.bincount(events + 1, minlength=2 * size + len(barriers) + 1).cumsum(),
        barriers,
        happened=np.empty(len(barriers) + 1, np.int64),
        freed=np.empty(size, np.int64),
        queue=np.empty(size, ENTRY),
        running=np.empty(size, np.int64),
        ends=np.empty(size, END),
        changes=np.empty(2 * size, CHANGE),
        to_promise=np.empty(size, np.int64),
        candidates=np.empty(size, np.int64),
    )
    futures = np.array(jobs["runtime"] if runtimes is None else runtimes, np.float64, ndmin=2, order="C")
    reservations = np.flatnonzero(fixed & (jobs["start"] > workload.begin))
    rules = policy.promises, policy.backfills, policy.shortest_first
    run_futures(state, jobs, futures, releases, arrivals, reservations, float(workload.begin), rules)
    return futures[0] if runtimes is None else futures
