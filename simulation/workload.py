"""What the simulator is given: jobs in order of priority, what they compete for, and a policy."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple

import numpy as np
import numpy.typing as npt

from jobcast.errors import JobcastError
from jobcast.jobs import Floats, Rows
from jobcast.soft_limits import MAX_DELAY_SECONDS, POLL_SECONDS

Records = npt.NDArray[np.void]

# Bandwidth is counted in whole shares of the limit, so that sums of it are exact.
IO_SHARES = 1000.0

# What a job that outlives its estimate gets on top of the first one, step by step.
_GROWTH_MINUTES = [1, 5, 15, 30, *(60 * hours for hours in (1, 2, 5, 10, 20, 50))]
GROWTH_SECONDS: Floats = 60.0 * np.array(_GROWTH_MINUTES + [6000 * 2**step for step in range(20)])

_JOB_DEFAULTS = {
    "partition": 0,
    "cpus": 1.0,
    "gpus": 0.0,
    "io": 0.0,
    "estimate": 1.0,  # the runtime that the scheduler plans with
    "request": np.inf,  # no estimate grows past it
    "release": 0.0,  # when the job joins the queue; infinite for one that does not
    "start": np.nan,  # given for a job that is running, and for a reservation
    "unannounced": 0,  # 1 if nothing is kept free for its given start, as for nodes that fail
    "runtime": 0.0,
    # These three count only in a workload that has `Priorities`.
    "priority": 0.0,  # the part that never changes
    "since": np.inf,  # its age counts from then, or from when it joins the queue if that is earlier
    "owner": 0,  # whose fair share it uses
}
JOB = np.dtype([(name, type(value)) for name, value in _JOB_DEFAULTS.items()])
PARTITION = np.dtype([("cpus", float), ("gpus", float), ("closes", float)])
# Jobs and partitions also have `resources`: a row of whole amounts, with a column for each further resource.
AMOUNTS = ["cpus", "gpus", "resources"]
PLACEMENT = ["partition", *AMOUNTS]
OWNER = np.dtype([("entitled_cpus", float), ("load_cpus", float)])

# Priorities are worked out again this often, as in Slurm. To keep a long queue cheap, one job must also
# have started for every `JOBS_PER_RANKING_START` that wait.
RANKING_SECONDS = 300.0
JOBS_PER_RANKING_START = 50
# Priorities are rounded to this, so that rounding errors break no ties.
PRIORITY_STEP = 2.0**-10


@dataclass(frozen=True)
class Policy:
    """The first `promises` jobs that wait in a partition are promised a start, which no job behind may delay.

    The rest are tried only with `backfills`.

    With `soft_limits`, an estimate under the request is a soft limit. It holds from the first poll at which the job
    waits, until the pass that starts the job is over. A poll that finds the first waiting job of one of the job's
    partitions overdue (see `jobcast.soft_limits`) gives the request back. Polls are at multiples of `poll_seconds`.
    """

    name: str
    promises: int = 1
    backfills: bool = True
    shortest_first: bool = False
    counts_io: bool = False
    soft_limits: bool = False
    poll_seconds: float = POLL_SECONDS
    max_delay_seconds: float = MAX_DELAY_SECONDS


POLICIES = {
    policy.name: policy
    for policy in (
        Policy("fcfs", backfills=False),
        Policy("easy"),
        Policy("sjbf", shortest_first=True),
        Policy("conservative", promises=500, backfills=False),
        Policy("io-aware", counts_io=True),
        Policy("soft-limits", soft_limits=True),
    )
}


def policy_named(name: str) -> Policy:
    if name not in POLICIES:
        raise JobcastError(f"There is no policy {name!r}. Choose from: {', '.join(POLICIES)}.")
    return POLICIES[name]


@dataclass(frozen=True)
class Priorities:
    """A waiting job's priority is its own, plus a weight times its age, plus a weight times its owner's factor.

    Age runs from 0 to 1 in `max_age_seconds`. The factor is 2 ** (-load / entitled CPUs), as in Slurm's classic
    fair share. The load is a moving average of the owner's running CPUs, and `owners` has it as at the beginning.
    """

    age_weight: float
    max_age_seconds: float
    fair_share_weight: float
    half_life_seconds: float
    owners: Records


class LimitKind(NamedTuple):
    per: Literal["user", "account", "qos", "queue", "array"]
    counted: Literal["jobs", "cpus", "gpus"]


@dataclass(frozen=True)
class Limits:
    """While it runs, job j holds `amounts[j, k]` of the allowance `allowances[ids[j, k]]`, for each k.

    `kinds` says what each allowance is, for explaining it to people.
    """

    allowances: Floats
    ids: Rows
    amounts: Floats
    kinds: Sequence[LimitKind] = ()

    @classmethod
    def none(cls, jobs: int) -> "Limits":
        return cls(np.zeros(0), np.zeros((jobs, 0), dtype=np.int64), np.zeros((jobs, 0)))

    def take(self, rows: Rows) -> "Limits":
        return replace(self, ids=self.ids[rows], amounts=self.amounts[rows])

    def inserted(self, places: Rows, ids: Rows | int, amounts: Floats | float) -> "Limits":
        """With a further job before each of the rows `places`."""
        all_ids = np.insert(self.ids, places, ids, axis=0)
        return replace(self, ids=all_ids, amounts=np.insert(self.amounts, places, amounts, axis=0))


@dataclass(frozen=True)
class Alternatives:
    """Further partitions in which waiting jobs may run. `rows` are the jobs, in rising order.

    Of `jobs`, only the fields in `PLACEMENT` count. `limits` has the allowances of the workload.
    """

    rows: Rows
    jobs: Records
    limits: Limits

    def of_jobs(self, rows: Rows) -> "Alternatives":
        """Those of the jobs `rows`, which are numbered afresh."""
        first, stop = (np.searchsorted(self.rows, rows, side) for side in ("left", "right"))
        owners = np.repeat(np.arange(len(rows)), stop - first)
        kept = first[owners] + np.arange(len(owners)) - np.searchsorted(owners, owners)
        return Alternatives(owners, self.jobs[kept], self.limits.take(kept))


@dataclass(frozen=True)
class Workload:
    """`jobs` are `JOB` records. Those released or started by `begin` are already there when it opens.

    A row of `dependencies` is (follower, the leader that it waits for, 0 for that one's start or 1 for its end).
    Either may be a barrier (-1, -2 and so on) in place of a job. A barrier opens when all that it waits for has
    happened, so n jobs can wait for m others by n + m rows. Its rows come before any that waits for it.

    Without `priorities`, or where they are equal, the job with the earlier row comes first.
    """

    jobs: Records
    partitions: Records
    limits: Limits
    dependencies: Rows = field(default_factory=lambda: np.zeros((0, 3), dtype=np.int64))
    begin: float = -np.inf
    alternatives: Alternatives | None = None
    priorities: Priorities | None = None

    @classmethod
    def of_choices(cls, jobs: Records, partitions: Records, limits: Limits, owners: Rows) -> "Workload":
        """From a row for each partition that a job may run in. `owners` numbers the jobs, in rising order."""
        is_first = np.diff(owners, prepend=-1) > 0
        if is_first.all():
            return cls(jobs, partitions, limits)
        first, others = np.flatnonzero(is_first), np.flatnonzero(~is_first)
        alternatives = Alternatives(owners[others], jobs[others], limits.take(others))
        return cls(jobs[first], partitions, limits.take(first), alternatives=alternatives)

    def free_at_beginning(self) -> Floats:
        """The `amounts_of` each partition that no running job or open reservation holds."""
        running, free = self.jobs[self.jobs["start"] <= self.begin], amounts_of(self.partitions)
        np.subtract.at(free, running["partition"], amounts_of(running))
        return free

    def take(self, rows: Rows) -> "Workload":
        """The jobs that have dependencies must keep their rows."""
        alternatives = self.alternatives.of_jobs(rows) if self.alternatives else None
        return replace(self, jobs=self.jobs[rows], limits=self.limits.take(rows), alternatives=alternatives)


def job_records(count: int, resources: Floats | None = None, **columns: Any) -> Records:
    """An estimate is held between one second and the request."""
    jobs = _records(JOB, count, resources)
    for name, values in (_JOB_DEFAULTS | columns).items():
        jobs[name] = values
    jobs["request"] = np.maximum(jobs["request"], 1)
    jobs["estimate"] = np.clip(jobs["estimate"], 1, jobs["request"])
    return jobs


def partition_records(
    partitions: Sequence[tuple[float, float, float]], resources: Floats | None = None
) -> Records:
    """Each is its CPUs, its GPUs, and the time by which a job in it must be expected to end."""
    records = _records(PARTITION, len(partitions), resources)
    records[["cpus", "gpus", "closes"]] = np.array(list(partitions), dtype=PARTITION)
    return records


def amounts_of(records: Records) -> Floats:
    """What each job needs, or each partition has: a column for the CPUs, the GPUs and each further resource."""
    return np.column_stack([records[name] for name in AMOUNTS])


def _records(kind: np.dtype[np.void], count: int, resources: Floats | None) -> Records:
    resources = np.zeros((count, 0)) if resources is None else resources
    records = np.empty(count, [*kind.descr, ("resources", float, resources.shape[1:])])
    records["resources"] = resources
    return records
