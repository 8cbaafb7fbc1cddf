"""The queue simulator: lays a workload out for the compiled kernel, and runs it."""

from dataclasses import replace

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
    OWNER_STATE,
    PARTITION_STATE,
    SIEVE,
    Opening,
    Rules,
    State,
)
from jobcast.simulation.workload import (
    IO_SHARES,
    JOB,
    OWNER,
    PLACEMENT,
    Alternatives,
    Limits,
    Policy,
    Priorities,
    Records,
    Workload,
    amounts_of,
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
    return replace(workload, jobs=jobs, limits=limits, dependencies=dependencies, alternatives=None), owners


def _last_alike(limits: Limits) -> Rows:
    differs = (np.diff(limits.ids, axis=0) != 0) | (np.diff(limits.amounts, axis=0) != 0)
    lasts = np.append(np.flatnonzero(differs.any(axis=1)), len(limits.ids) - 1)
    return np.repeat(lasts, np.diff(lasts, prepend=-1))


def _simulate_copies(
    workload: Workload, owners: Rows, policy: Policy, runtimes: Floats | None, releases: Floats | None
) -> Floats:
    needs, capacities = _scarce_amounts(workload)
    jobs = _job_states(workload, owners, policy)
    jobs["withdrawn"] = (needs > capacities[jobs["partition"]]).any(axis=1)
    opening = Opening(float(workload.begin), jobs, _owner_states(workload))
    fixed = np.isfinite(jobs["start"])
    releases = np.atleast_2d(
        np.where(fixed, jobs["start"], jobs["release"] if releases is None else releases)
    )
    releases = np.ascontiguousarray(np.maximum(releases, workload.begin))
    arrivals = np.argsort(releases, axis=1, kind="stable")
    futures = np.array(jobs["runtime"] if runtimes is None else runtimes, np.float64, ndmin=2, order="C")
    reservations = np.flatnonzero(fixed & (jobs["start"] > workload.begin) & (jobs["unannounced"] == 0))
    state = _state(workload, policy, opening, needs, capacities)
    run_futures(state, opening, futures, releases, arrivals, reservations)
    return futures[0] if runtimes is None else futures


def _scarce_amounts(workload: Workload) -> tuple[Floats, Floats]:
    """The needs of jobs and the capacities of partitions, in only the resources that can run short.

    Each partition has its own such resources in the first columns, so a cluster's size does not widen the rows.
    """
    needs, capacities = amounts_of(workload.jobs), amounts_of(workload.partitions)
    partition = np.ascontiguousarray(workload.jobs["partition"])
    totals = np.column_stack([np.bincount(partition, need, len(capacities)) for need in needs.T])
    scarce = totals > capacities
    scarce[:, 0] = True
    width, anywhere = scarce.sum(axis=1).max(initial=1), scarce.any(axis=0)
    if anywhere.sum() == width:
        return np.compress(anywhere, needs, axis=1), np.compress(anywhere, capacities, axis=1)
    kept = np.argsort(~scarce, axis=1, kind="stable")[:, :width]
    kept_needs = np.take_along_axis(needs, kept[partition], axis=1)
    return np.ascontiguousarray(kept_needs), np.ascontiguousarray(
        np.take_along_axis(capacities, kept, axis=1)
    )


def _job_states(workload: Workload, owners: Rows, policy: Policy) -> Records:
    jobs, copies, names = np.zeros(len(owners), JOB_STATE), np.bincount(owners), list(JOB.names or ())
    jobs[names] = workload.jobs[names]
    jobs["io"] = np.minimum(jobs["io"], IO_SHARES) if policy.counts_io else 0
    if policy.soft_limits:
        jobs["soft"], jobs["first_since"] = jobs["estimate"], np.inf
        jobs["estimate"] = np.where(np.isfinite(jobs["request"]), jobs["request"], jobs["estimate"])
        jobs["whole"] = jobs["estimate"]
    jobs["stop"] = copies.cumsum()[owners]
    jobs["first"] = jobs["stop"] - copies[owners]
    follower = workload.dependencies[:, 0]
    jobs["due"], jobs["awaited"] = np.nan, np.bincount(follower[follower >= 0], minlength=len(jobs))
    return jobs


def _owner_states(workload: Workload) -> Records:
    given = workload.priorities.owners if workload.priorities else np.zeros(0, OWNER)
    owners = np.zeros(len(given), OWNER_STATE)
    owners[list(OWNER.names or ())] = given
    owners["updated"], owners["ranked"] = workload.begin, np.nan
    return owners


def _rules(policy: Policy, given: Priorities | None) -> Rules:
    polls = float(policy.poll_seconds if policy.soft_limits else 0), float(policy.max_delay_seconds)
    order = policy.promises, policy.backfills, policy.shortest_first, *polls
    if given is None:
        return Rules(*order)
    age = float(given.age_weight), float(given.max_age_seconds)
    return Rules(*order, True, *age, float(given.fair_share_weight), float(given.half_life_seconds))


def _state(workload: Workload, policy: Policy, opening: Opening, needs: Floats, capacities: Floats) -> State:
    size, partitions = len(needs), np.zeros(len(workload.partitions), PARTITION_STATE)
    partitions["closes"] = workload.partitions["closes"]
    follower, leader, at_end = workload.dependencies.T
    events = np.where(leader < 0, 2 * size + ~leader, 2 * leader + at_end)
    barriers = np.zeros(-follower.min(initial=0), BARRIER)
    barriers["leaders"] = np.bincount(~follower[follower < 0])
    sieves = np.zeros(len(workload.limits.allowances) + len(partitions) * (needs.shape[1] + 1), SIEVE)
    sieves["any"][: len(workload.limits.allowances)] = workload.limits.allowances
    return State(
        rules=_rules(policy, workload.priorities),
        jobs=np.empty_like(opening.jobs),
        partitions=partitions,
        counts=np.zeros(1, COUNTS),
        needs=needs,
        capacities=capacities,
        free=np.empty_like(capacities),
        sieves=sieves,
        spare=np.empty_like(needs),
        room=workload.limits.allowances.copy(),
        limit_ids=np.ascontiguousarray(workload.limits.ids),
        limit_amounts=np.ascontiguousarray(workload.limits.amounts),
        last_alike=_last_alike(workload.limits),
        followers=follower[np.lexsort((follower, events))],
        first_follower=np.bincount(events + 1, minlength=2 * size + len(barriers) + 1).cumsum(),
        barriers=barriers,
        happened=np.empty(len(barriers) + 1, np.int64),
        owners=np.empty_like(opening.owners),
        priorities=np.zeros(size),
        joining=np.empty(size, np.int64),
        merged=np.empty(size, np.int64),
        queue=np.empty(size, ENTRY),
        running=np.empty(size, np.int64),
        ends=np.empty(size, END),
        changes=np.empty(2 * size, CHANGE),
        to_promise=np.empty(size, np.int64),
        candidates=np.empty(size, np.int64),
    )
