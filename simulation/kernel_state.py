"""The arrays in which the compiled simulator keeps its state."""

from typing import NamedTuple

import numpy as np

from jobcast.jobs import Floats, Rows
from jobcast.simulation.workload import JOB, PARTITION, Records


def _fields(kind: type, *names: str) -> list[tuple[str, type]]:
    return [(name, kind) for name in names]


# A job has a copy for each partition that it may run in: the rows from `first` up to `stop`.
# One that has arrived is `parked` outside the queue for as long as it has `awaited` jobs or barriers.
JOB_STATE = np.dtype(
    [
        *JOB.descr,
        ("due", float),
        *_fields(np.int32, "growths", "holds", "first", "stop"),
        *_fields(np.int32, "awaited", "parked"),
    ]
)
BARRIER = np.dtype(_fields(int, "leaders", "awaited"))
# It has `queued` jobs, none with fewer CPUs than `smallest`, which is NaN while there are none.
# `of_smallest` of them have just that many. `waiting` is how many jobs this pass found unable to start.
# The sieve lets through a job of up to `any_cpus`, and one of up to `brief_cpus` that would end by `until`.
PARTITION_STATE = np.dtype(
    [
        *PARTITION.descr,
        *_fields(float, "free_cpus", "free_gpus", "smallest", "any_cpus", "brief_cpus", "until"),
        *_fields(int, "queued", "of_smallest", "waiting"),
    ]
)
# All that the sieve needs of a waiting job, so that a long queue stays in the processor's cache.
ENTRY = np.dtype([*_fields(np.int32, "job", "partition"), *_fields(float, "cpus", "estimate")])
END = np.dtype([("time", float), ("job", int)])
# A promise takes resources at one time (sign -1) and returns them at another. The rest is what is spare then.
CHANGE = np.dtype([("job", int), *_fields(float, "time", "sign", "cpus", "gpus", "io")])
# `furthest` is the last place that this pass left empty. The pass is `outdated` once a promise has lost its job,
# or a parked job is `freed`.
COUNTS = np.dtype(
    [
        *_fields(int, "first", "last", "running", "ends", "changes", "wanted", "promised"),
        *_fields(int, "furthest", "outdated", "freed"),
        ("free_io", float),
    ]
)


class State(NamedTuple):
    jobs: Records
    partitions: Records
    counts: Records
    room: Floats
    limit_ids: Rows
    limit_amounts: Floats
    last_alike: Rows  # the jobs from each one to this row take the same from the same limits
    # The events are 2j (the job whose `first` is j starts), 2j + 1 (it ends), and then each barrier's opening.
    followers: Rows  # by event
    first_follower: Rows
    barriers: Records
    happened: Rows  # events whose followers have yet to be told
    freed: Rows  # up to counts.freed
    queue: Records  # between counts.first and counts.last, in order of priority
    running: Rows  # latest due first
    ends: Records  # latest first
    changes: Records  # earliest first
    to_promise: Rows  # up to counts.wanted, of which counts.promised are done
    candidates: Rows  # places in the queue
