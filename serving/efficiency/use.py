"""What finished jobs held and used, job by job and in all."""

from dataclasses import dataclass, fields
from typing import Self

import numpy as np

from jobcast.efficiency import JobUse, Totals
from jobcast.features.history import History
from jobcast.features.sweeps import sweeps_of
from jobcast.idle import Activity
from jobcast.jobs import Floats, Mask, Rows, Texts, limits_in_force
from jobcast.models.advising import node_needs, ran_through


@dataclass(frozen=True)
class Finished:
    """An entry for each job, in order of submission. Unknown is NaN, or empty text.

    `ran_seconds` is unknown for a job that never started. `node_need` is what its fullest node needed, spread over
    `used_nodes`: infinite if that has no known bound, and NaN if the job was too short to tell.
    """

    job_id: Texts
    array_id: Texts
    state: Texts
    interactive: Floats
    start: Floats
    end: Floats
    nodes: Floats
    cpus: Floats
    gpus: Floats
    requested_seconds: Floats
    requested_memory_bytes: Floats
    cpu_seconds: Floats
    mem_max_bytes: Floats
    mem_max_node_bytes: Floats
    gpu_mem_max_bytes: Floats
    energy_joules: Floats
    # These are worked out from the job table's columns.
    sweep: Rows
    limit: Floats
    ran_seconds: Floats
    ran_through: Mask
    cores: Floats
    gpu_busy_share: Floats
    gpu_peak_share: Floats
    used_nodes: Floats
    node_need: Floats

    @classmethod
    def of(cls, history: History) -> Self:
        activity, needs = Activity.of_table(history.table), node_needs(history)
        never_ran = (history.state == "cancelled") & (history.start == history.end)
        limits = limits_in_force(history.table)
        worked_out = {
            "sweep": sweeps_of(history.jobs),
            "limit": np.where(limits > 0, limits, np.nan),
            "ran_seconds": np.where(never_ran, np.nan, activity.runtime),
            "ran_through": ran_through(history) & (activity.runtime > 0),
            "cores": activity.cores,
            "gpu_busy_share": activity.gpu_share,
            "gpu_peak_share": activity.gpu_peak,
            "used_nodes": needs[:, 0],
            "node_need": needs[:, 3],
        }
        names = (field.name for field in fields(cls) if field.name not in worked_out)
        return cls(**worked_out, **{name: history.column(name) for name in names})

    def __len__(self) -> int:
        return len(self.job_id)

    def take(self, rows: Rows | Mask | slice) -> Self:
        return type(self)(**{name: values[rows] for name, values in vars(self).items()})

    @property
    def activity(self) -> Activity:
        gpus = self.gpus, self.gpu_busy_share, self.gpu_peak_share
        return Activity.of(self.ran_seconds, self.cores, self.cpu_seconds, *gpus)

    @property
    def time_share(self) -> Floats:
        return _shares(self.ran_seconds, self.limit)

    @property
    def cpu_share(self) -> Floats:
        """Above 1 where nothing keeps a job to its cores."""
        return _shares(self.cpu_seconds, self.ran_seconds * self.cores)

    @property
    def memory_share(self) -> Floats:
        return _shares(self.mem_max_bytes, self.requested_memory_bytes)

    def count(self, state: str) -> int:
        return int((self.state == state).sum())

    def uses(self) -> list[JobUse]:
        names = list(JobUse.model_fields)
        columns = (_or_none(getattr(self, name)) for name in names)
        return [JobUse(**dict(zip(names, row, strict=True))) for row in zip(*columns, strict=True)]

    def totals(self) -> Totals:
        activity, ran = self.activity, self.ran_seconds
        gpu_seconds = np.where(self.gpus > 0, self.gpus * ran, np.nan)
        # Among jobs with only a peak, the unused GPUs alone have a mean. It would not be the mean of all.
        lacks_mean = np.isfinite(self.gpu_peak_share) & np.isnan(self.gpu_busy_share)
        is_skewed = lacks_mean.any() and not (self.gpu_busy_share > 0).any()
        return Totals(
            jobs=len(self),
            core_hours=total(self.cores * ran / 3600),
            idle_core_hours=total(activity.idle_core_hours),
            gpu_hours=total(gpu_seconds / 3600),
            idle_gpu_hours=total(activity.idle_gpu_hours),
            energy_joules=total(self.energy_joules),
            time_share=_mean(self.time_share, self.limit * np.fmax(self.cores, 1)),
            cpu_share=_mean(self.cpu_share, self.cores * ran),
            memory_share=_mean(self.memory_share, self.requested_memory_bytes * np.fmax(ran, 1)),
            gpu_busy_share=None if is_skewed else _mean(self.gpu_busy_share, gpu_seconds),
        )


def total(values: Floats) -> float | None:
    return float(np.nansum(values)) if np.isfinite(values).any() else None


def highest(values: Floats) -> float:
    """NaN if none is known."""
    return float(np.fmax.reduce(values, initial=np.nan))


def _shares(used: Floats, held: Floats) -> Floats:
    return used / np.where(held > 0, held, np.nan)


def _mean(shares: Floats, weights: Floats) -> float | None:
    known = np.isfinite(shares) & (weights > 0)
    return float(np.average(shares[known], weights=weights[known])) if known.any() else None


def _or_none(values: Floats | Texts) -> list[object]:
    is_known = values != "" if values.dtype == object else np.isfinite(values)
    return list(np.where(is_known, values.astype(object), np.array(None)))
