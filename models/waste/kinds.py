"""The kinds of waste that are warned of, and which finished jobs had each."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from jobcast.features.history import History, derived_by_row
from jobcast.idle import Activity
from jobcast.jobs import Floats, Mask, Rows, limits_in_force
from jobcast.settings.waste import KindName

# Some schedulers stop a job a little before its limit, and log it as failed.
EARLY_STOP_SECONDS, EARLY_STOP_SHARE = 120, 0.9
_ALL = slice(None)


@dataclass(frozen=True)
class Kind:
    """`verdicts` gives two masks: the jobs that can be judged, and the jobs that had this waste.

    `cause` is the column of the request that a user changes to avoid it.
    """

    name: KindName
    label: str
    cause: str
    verdicts: Callable[[History], tuple[Mask, Mask]]


@derived_by_row
def time_limits(history: History) -> Floats:
    """An operator may have changed a job's limit, and then the request did not cause its time-out."""
    return limits_in_force(history.table)


def activity(history: History, rows: Rows | slice = _ALL) -> Activity:
    use = map(history.column, ("cpu_seconds", "gpus", "gpu_busy_share", "gpu_peak_share"))
    return Activity.of(*(column[rows] for column in (history.runtimes(), history.cores(), *use)))


@derived_by_row
def _has_state(history: History, state: str) -> Mask:
    found: Mask = (history.state == state) & np.isfinite(history.end)
    return found


def _timeouts(history: History) -> tuple[Mask, Mask]:
    """The state decides. Until a log has shown that it has that state, a job's runtime stands in for it."""
    runtime, limit, recorded = history.runtimes(), time_limits(history), _has_state(history, "timeout")
    is_near = runtime >= np.maximum(limit - EARLY_STOP_SECONDS, EARLY_STOP_SHARE * limit)
    reached = (runtime >= limit) | (is_near & _has_state(history, "failed"))
    inferred = reached & (limit > 0) & (history.end < history.end[recorded].min(initial=np.inf))
    return runtime > 0, recorded | inferred


def _out_of_memory(history: History) -> tuple[Mask, Mask]:
    ran_out = _has_state(history, "out_of_memory")
    return (history.runtimes() > 0) | ran_out, ran_out


def _idle_gpus(history: History) -> tuple[Mask, Mask]:
    found = activity(history)
    return found.gpus_judged, found.left_gpus_idle


def _idle_cores(history: History) -> tuple[Mask, Mask]:
    found = activity(history)
    return found.cores_judged, found.left_cores_idle


TIMEOUT = Kind("timeout", "time-out", "requested_seconds", _timeouts)
OUT_OF_MEMORY = Kind("out_of_memory", "out of memory", "requested_memory_bytes", _out_of_memory)
IDLE_GPUS = Kind("idle_gpus", "idle GPUs", "gpus", _idle_gpus)
IDLE_CORES = Kind("idle_cores", "idle cores", "cpus", _idle_cores)
KINDS = {kind.name: kind for kind in (TIMEOUT, OUT_OF_MEMORY, IDLE_GPUS, IDLE_CORES)}
