"""The queue simulator: lays a workload out for the compiled kernel, and runs it."""

import numpy as np

from jobcast.jobs import Floats
from jobcast.simulation.kernel import run_futures
from jobcast.simulation.kernel_state import CHANGE, COUNTS, END, ENTRY, JOB_STATE, PARTITION_STATE, State
from jobcast.simulation.workload import IO_SHARES, JOB, PARTITION, Policy, Workload


def simulate(
    workload: Workload, policy: Policy, runtimes: Floats | None = None, releases: Floats | None = None
) -> Floats:
    """Each job's start, NaN if it never starts.

    With a row of `runtimes` for each future, and perhaps one of `releases`, there is a row of starts for each.
    """
    size = len(workload.jobs)
    jobs, partitions = np.zeros(size, JOB_STATE), np.zeros(len(workload.partitions), PARTITION_STATE)
    jobs[list(JOB.fields or ())] = workload.jobs
    partitions[list(PARTITION.fields or ())] = workload.partitions
    jobs["io"] = np.minimum(jobs["io"], IO_SHARES) if policy.counts_io else 0
    follower, leader, at_end = workload.dependencies.T
    events = 2 * leader + at_end
    jobs["due"], jobs["awaited"] = np.nan, np.bincount(follower, minlength=size)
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
        follower[np.argsort(events, kind="stable")],
        np.bincount(events + 1, minlength=2 * size + 1).cumsum(),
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
