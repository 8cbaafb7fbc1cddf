"""The job table.

In memory it is a DataFrame with every column of `COLUMNS`. Text columns have pandas' `str` dtype. All
others are float64: times in seconds since the epoch, flags as 0 or 1. Unknown is NaN, never zero.
`limit_seconds` is infinite for a job that is known to have no limit. Jobs that come from the store hold their
scripts as `SCRIPT_DTYPE`.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np
import numpy.typing as npt
import pandas as pd

Floats = npt.NDArray[np.float64]
Rows = npt.NDArray[np.int64]
Mask = npt.NDArray[np.bool_]
Texts = npt.NDArray[np.object_]

# The `str` dtype held as Python objects, which jobs can share. Arrow would hold a copy of the text for each job.
SCRIPT_DTYPE = pd.StringDtype("python", na_value=np.nan)


@dataclass(frozen=True)
class Submissions:
    """What is known of jobs when they are submitted, an array a column. Unknown text is empty."""

    job_id: Texts
    submit: Floats
    user: Texts
    account: Texts
    queue: Texts
    name: Texts
    workdir: Texts
    nodes: Floats
    cpus: Floats
    gpus: Floats
    requested_seconds: Floats
    requested_memory_bytes: Floats
    qos: Texts
    interactive: Floats
    besteffort: Floats
    reservation: Texts
    dependency: Texts
    raw_id: Texts
    array_id: Texts
    array_index: Floats
    script: Texts
    gpu_type: Texts

    @classmethod
    def of_table(cls, jobs: pd.DataFrame) -> Self:
        return cls(**{name: column_array(jobs, name) for name in SUBMISSION_COLUMNS})

    @classmethod
    def of_records(cls, records: Sequence[Mapping[str, Any]]) -> Self:
        """Skips pandas, which would cost a served request more than its prediction does."""
        columns: dict[str, Any] = {}
        for name in SUBMISSION_COLUMNS:
            values = [record.get(name) for record in records]
            if name in TEXT_COLUMNS:
                columns[name] = np.array([value or "" for value in values], dtype=object)
            else:
                columns[name] = np.array([math.nan if v is None else v for v in values], dtype=np.float64)
        return cls(**columns)

    def __len__(self) -> int:
        return len(self.submit)

    def take(self, rows: Rows | Mask | slice) -> Self:
        return type(self)(**{name: getattr(self, name)[rows] for name in SUBMISSION_COLUMNS})


SUBMISSION_COLUMNS = tuple(field.name for field in fields(Submissions))
_TOTALS = ("cpu_seconds", "mem_avg_bytes", "mem_max_bytes", "read_bytes", "write_bytes")
GPU_SHARE_COLUMNS = ("gpu_busy_share", "gpu_peak_share")
GPU_USE_COLUMNS = (*GPU_SHARE_COLUMNS, "gpu_mem_max_bytes")
GPU_AND_ENERGY_COLUMNS = (*GPU_USE_COLUMNS, "energy_joules")
USAGE_COLUMNS = (*_TOTALS, "mem_max_node_bytes", *GPU_AND_ENERGY_COLUMNS)
# Files, caches and stored pages of an earlier release lack these, so they come last.
ADDED_COLUMNS = (
    *("gpu_type", "allocated_queue", "limit_seconds", "suspended_seconds", "mem_max_node_bytes"),
    *("allocated_gpu_type", *GPU_AND_ENERGY_COLUMNS),
)
LATER_COLUMNS = (
    *("eligible", "priority", "pending_reason", "start", "end", "state", "allocated_cpus"),
    *_TOTALS,
    *(name for name in ADDED_COLUMNS if name not in SUBMISSION_COLUMNS),
)
COLUMNS = (
    *(name for name in (*SUBMISSION_COLUMNS, *LATER_COLUMNS) if name not in ADDED_COLUMNS),
    *ADDED_COLUMNS,
)

TEXT_COLUMNS = frozenset(
    {field.name for field in fields(Submissions) if field.type is Texts}
    | {"pending_reason", "state", "allocated_queue", "allocated_gpu_type"}
)
TIME_COLUMNS = ("submit", "eligible", "start", "end")
FLAG_COLUMNS = ("interactive", "besteffort")

FINAL_STATES = (
    *("completed", "failed", "timeout", "out_of_memory"),
    *("cancelled", "preempted", "node_fail", "requeued"),
)
STATES = ("pending", "running", *FINAL_STATES)

# How long a scheduler may take to end a job that has reached its limit.
_GRACE_SECONDS = 300


def job_table(columns: pd.DataFrame | Mapping[str, Any] | Sequence[Mapping[str, Any]]) -> pd.DataFrame:
    """A table with every column in its type; those not given are unknown, and others are dropped."""
    given = pd.DataFrame(columns).reindex(columns=list(COLUMNS)).reset_index(drop=True)
    table = given.astype({name: "str" if name in TEXT_COLUMNS else "float64" for name in COLUMNS})
    for name in TEXT_COLUMNS:
        table[name] = table[name].mask(table[name] == "")
    return table


def column_array(jobs: pd.DataFrame, name: str) -> Any:
    """A column as NumPy holds it best: floats, or text in which equal values are one object."""
    if name not in TEXT_COLUMNS:
        return jobs[name].to_numpy(dtype=np.float64)
    if jobs[name].dtype == SCRIPT_DTYPE:
        return jobs[name].to_numpy(dtype=object, na_value="")
    codes, values = pd.factorize(jobs[name])
    return np.append(np.asarray(values, dtype=object), "")[codes]


def in_submission_order(jobs: pd.DataFrame) -> pd.DataFrame:
    """Ties go by id, shorter first, so that 9 precedes 10 and the order of ingest does not matter."""
    keys = pd.DataFrame({"submit": jobs["submit"], "length": jobs["job_id"].str.len(), "id": jobs["job_id"]})
    order = keys.reset_index(drop=True).sort_values(["submit", "length", "id"], kind="stable").index
    return jobs.take(order.to_numpy()).reset_index(drop=True)


def cores(jobs: pd.DataFrame) -> Floats:
    """The cores that each job held: its allocation, or else its request."""
    return jobs["allocated_cpus"].fillna(jobs["cpus"]).to_numpy(dtype=np.float64)


def runtime_seconds(jobs: pd.DataFrame, until: float | None = None) -> Floats:
    """How long each job ran, which leaves out the time that it was suspended. `until` stands in for its end."""
    end = jobs["end"] if until is None else until
    span = (end - jobs["start"]).to_numpy(dtype=np.float64)
    suspended = jobs["suspended_seconds"].fillna(0).to_numpy(dtype=np.float64)
    return np.where(suspended > 0, np.maximum(span - suspended, 0.0), span)


def eligible_times(jobs: pd.DataFrame) -> Floats:
    """When each job's wait began: at its submission, or when its hold or dependency ended."""
    submit, eligible, start = (column_array(jobs, name) for name in ("submit", "eligible", "start"))
    times: Floats = np.fmax(submit, np.where(eligible > start, start, eligible))
    return times


def wait_seconds(jobs: pd.DataFrame) -> Floats:
    """NaN for a job that has not started. Some logs give one that was cancelled in the queue its end as a start."""
    never_ran = ((jobs["state"] == "cancelled") & (jobs["start"] == jobs["end"])).to_numpy()
    return np.where(never_ran, np.nan, np.maximum(column_array(jobs, "start") - eligible_times(jobs), 0))


def limits_in_force(jobs: pd.DataFrame) -> Floats:
    """Each job's present time limit, or else its request. NaN where it has none."""
    limits = jobs["limit_seconds"].fillna(jobs["requested_seconds"]).to_numpy(dtype=np.float64)
    return np.where(np.isinf(limits), np.nan, limits)


def queues_in_force(jobs: pd.DataFrame) -> "pd.Series[str]":
    """The queue that each job is in, or else those that it asked for."""
    return jobs["allocated_queue"].fillna(jobs["queue"])


def with_values_in_force(jobs: pd.DataFrame) -> pd.DataFrame:
    """The jobs as the scheduler treats them, with the present limit, queue and GPU type in place of the request."""
    in_force = jobs.assign(requested_seconds=limits_in_force(jobs), queue=queues_in_force(jobs))
    if "allocated_gpu_type" in jobs and "gpu_type" in jobs:
        in_force["gpu_type"] = jobs["allocated_gpu_type"].fillna(jobs["gpu_type"])
    return in_force


def is_waiting(jobs: pd.DataFrame) -> Mask:
    return ((jobs["state"] == "pending") & jobs["start"].isna() & jobs["end"].isna()).to_numpy()


def is_running(jobs: pd.DataFrame) -> Mask:
    """A start with no end is not enough: such a job may have left the queue without a record of its end."""
    return ((jobs["state"] == "running") & jobs["start"].notna() & jobs["end"].isna()).to_numpy()


def is_queued(jobs: pd.DataFrame) -> Mask:
    return is_waiting(jobs) | is_running(jobs)


def as_it_stood(jobs: pd.DataFrame, moment: float) -> pd.DataFrame:
    """The table as it would have been exported at `moment`: nothing later is left in it.

    A job with neither a start nor an end counts as waiting only if its state says so: otherwise the log
    does not tell when it left the queue.
    """
    past = jobs[jobs["submit"] <= moment].reset_index(drop=True)
    unfinished = past["end"] >= moment
    unstarted = (past["start"] > moment) | (unfinished & past["start"].isna())
    past.loc[unfinished, ["end", *USAGE_COLUMNS]] = np.nan
    past.loc[unstarted, ["start", "allocated_cpus", "allocated_gpu_type"]] = np.nan
    past.loc[past["eligible"] > moment, "eligible"] = np.nan
    rewound = unfinished | unstarted
    past.loc[rewound, ["priority", "pending_reason"]] = np.nan
    past.loc[rewound, "state"] = np.where(past.loc[rewound, "start"].notna(), "running", "pending")
    return without_changes(past, moment)


def without_changes(jobs: pd.DataFrame, moment: float) -> pd.DataFrame:
    """The table does not say when an unfinished job was moved, suspended or given another limit, so none was.

    But a job that had run well past its request by `moment` had been extended by then, to an unknown limit.
    """
    unfinished, asked = jobs["end"].isna(), jobs["requested_seconds"]
    extended = (jobs["limit_seconds"] > asked) & (runtime_seconds(jobs, moment) > asked + _GRACE_SECONDS)
    return jobs.assign(
        allocated_queue=jobs["allocated_queue"].mask(unfinished & jobs["start"].isna()),
        limit_seconds=jobs["limit_seconds"].mask(unfinished, np.where(extended, np.inf, np.nan)),
        suspended_seconds=jobs["suspended_seconds"].mask(unfinished),
    )


def last_moments(jobs: pd.DataFrame) -> Floats:
    """The last thing that is known to have happened to each job."""
    moments: Floats = np.fmax.reduce([column_array(jobs, name) for name in ("submit", "start", "end")])
    return moments


def latest_moment(jobs: pd.DataFrame) -> float:
    """The last thing that the table knows of."""
    return float(jobs[["submit", "start", "end"]].max().max())
