"""The arrays in which the compiled simulator keeps its state."""

from typing import NamedTuple

import numpy as np

from jobcast.jobs import Floats, Rows
from jobcast.simulation.workload import JOB, OWNER, Records


def _fields(kind: type, *names: str) -> list[tuple[str, type]]:
    return [(name, kind) for name in names]


# A job has a copy for each partition that it may run in: the rows from `first` up to `stop`.
# One that has arrived is `parked` outside the queue for as long as it has `awaited` jobs or barriers.
# A copy is `withdrawn` if it is too large for its partition, or if the job has started in another.
# Under soft limits its estimate is either `soft` or `whole`, and a poll first saw it first at `first_since`.
JOB_STATE = np.dtype(
    [
        *JOB.descr,
        *_fields(float, "due", "soft", "whole", "first_since"),
        *_fields(np.int32, "first", "stop", "awaited"),
        *_fields(np.int8, "growths", "holds", "parked", "withdrawn"),
    ]
)
BARRIER = np.dtype(_fields(int, "leaders", "awaited"))
# It has `queued` jobs, none with fewer CPUs than `smallest`, which is NaN while there are none.
# `of_smallest` of them have just that many. `waiting` is how many jobs this pass found unable to start,
# and `open_cpus` the most that a job can still start with in this pass.
# The last poll found that it `has_first` job, and whether that is `overdue`.
PARTITION_STATE = np.dtype(
    [
        *_fields(float, "closes", "smallest", "open_cpus"),
        *_fields(int, "queued", "of_smallest", "waiting", "has_first", "overdue"),
    ]
)
# For one resource or limit, it lets through a job that needs up to `any`, or up to `brief` if it would end by `until`.
SIEVE = np.dtype(_fields(float, "any", "brief", "until"))
# All that the sieve needs of a waiting job, so that a long queue stays in the processor's cache.
# `sieve` is the one that last stopped the job, and `amount` is what the job needs of its resource or limit.
ENTRY = np.dtype([("job", np.int32), ("sieve", np.uint32), *_fields(float, "amount", "estimate")])
END = np.dtype([("time", float), ("job", int)])
# A promise takes resources at one time (sign -1) and returns them at another. `io` is the bandwidth spare then.
CHANGE = np.dtype([*_fields(int, "job", "promise"), *_fields(float, "time", "sign", "io")])
# The load is as of `updated`, since when the owner has run `cpus`. `factor` is as of the ranking `ranked`.
OWNER_STATE = np.dtype([*OWNER.descr, *_fields(float, "cpus", "updated", "factor", "ranked")])
# `furthest` is the last place that this pass left empty. The pass is `outdated` once a promise has lost its job,
# or a parked job is `joining`. The queue was last `ranked` at that time, and `started` jobs have left it since.
# `lowered` jobs have started in this pass under a soft limit.
COUNTS = np.dtype(
    [
        *_fields(int, "first", "last", "running", "ends", "changes", "wanted", "promised"),
        *_fields(int, "furthest", "outdated", "joining", "started", "lowered"),
        *_fields(float, "free_io", "ranked", "polled", "next_poll"),
    ]
)


class Rules(NamedTuple):
    """The policy, and the weights of `Priorities`. Without soft limits, `poll_seconds` is 0."""

    promises: int
    backfills: bool
    shortest_first: bool
    poll_seconds: float
    max_delay_seconds: float
    ranks: bool = False
    age_weight: float = 0.0
    max_age_seconds: float = 1.0
    fair_share_weight: float = 0.0
    half_life_seconds: float = 1.0


class Opening(NamedTuple):
    """What each future starts from."""

    time: float
    jobs: Records
    owners: Records


class State(NamedTuple):
    rules: Rules
    jobs: Records
    partitions: Records
    counts: Records
    # These have a column for each resource that can run short. The first is the CPUs.
    needs: Floats  # by job
    capacities: Floats  # by partition
    free: Floats  # by partition
    spare: Floats  # by promise: what its partition has left when it begins
    sieves: Records  # one for each limit, and then those of each partition
    room: Floats
    limit_ids: Rows
    limit_amounts: Floats
    last_alike: Rows  # the jobs from each one to this row take the same from the same limits
    # The events are 2j (the job whose `first` is j starts), 2j + 1 (it ends), and then each barrier's opening.
    followers: Rows  # by event
    first_follower: Rows
    barriers: Records
    happened: Rows  # events whose followers have yet to be told
    owners: Records
    priorities: Floats  # of the jobs in the queue, by row
    joining: Rows  # up to counts.joining: the jobs that the next pass puts in the queue
    merged: Rows  # room for sorting those
    queue: Records  # between counts.first and counts.last, in order of priority
    running: Rows  # latest due first
    ends: Records  # latest first
    changes: Records  # earliest first
    to_promise: Rows  # up to counts.wanted, of which counts.promised are done
    candidates: Rows  # places in the queue
