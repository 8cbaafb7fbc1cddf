"""What "idle" means, wherever jobcast says it. Nothing is called idle unless it was measured.

Idle hours are the hours held, times the share that was not busy. A job is itself called idle only if that share
is so large, for so long, that its owner should change the request.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from jobcast.jobs import Floats, Mask, cores, runtime_seconds

# The lowest of Evalix's classes of CPU use.
IDLE_CPU_SHARE = 0.25
IDLE_GPU_SHARE = 0.1
# A GPU that nothing runs on may still show a trace of activity.
UNUSED_GPU_PEAK = 0.01
# A shorter job may have spent most of its time starting up, or have ended between two samples.
LEAST_JUDGED_SECONDS = 300

IDLE_COLUMNS = (
    *("start", "end", "suspended_seconds", "cpus", "allocated_cpus", "cpu_seconds"),
    *("gpus", "gpu_busy_share", "gpu_peak_share"),
)


@dataclass(frozen=True)
class Activity:
    """An entry for each job. `cpu_share` and `gpu_share` are mean busy shares from 0 to 1, and NaN where unknown.

    A peak gives no mean, except that GPUs whose peak is nil were never busy.
    """

    runtime: Floats
    cores: Floats
    gpus: Floats
    cpu_share: Floats
    gpu_share: Floats
    gpu_peak: Floats

    @classmethod
    def of(
        cls,
        runtime: Floats,
        held_cores: Floats,
        cpu_seconds: Floats,
        gpus: Floats,
        gpu_busy_share: Floats,
        gpu_peak_share: Floats,
    ) -> "Activity":
        held, has_gpus = runtime * held_cores, (gpus > 0) & (runtime > 0)
        cpu_share = np.minimum(cpu_seconds / np.where(held > 0, held, np.nan), 1)
        peak = np.where(has_gpus, gpu_peak_share, np.nan)
        never_busy = np.where((peak < UNUSED_GPU_PEAK) & (runtime >= LEAST_JUDGED_SECONDS), 0.0, np.nan)
        mean = np.where(has_gpus, np.minimum(gpu_busy_share, 1), np.nan)
        return cls(runtime, held_cores, gpus, cpu_share, np.where(np.isnan(mean), never_busy, mean), peak)

    @classmethod
    def of_table(cls, jobs: pd.DataFrame) -> "Activity":
        """`jobs` needs only the `IDLE_COLUMNS`."""
        names = ["cpu_seconds", "gpus", "gpu_busy_share", "gpu_peak_share"]
        return cls.of(runtime_seconds(jobs), cores(jobs), *jobs.reindex(columns=names).to_numpy(np.float64).T)

    @property
    def idle_core_hours(self) -> Floats:
        return self.runtime * self.cores * (1 - self.cpu_share) / 3600

    @property
    def idle_gpu_hours(self) -> Floats:
        return self.runtime * self.gpus * (1 - self.gpu_share) / 3600

    @property
    def cores_judged(self) -> Mask:
        """A job on one core cannot ask for fewer, and the cores of a job on GPUs often come with the GPUs."""
        can_shrink = (self.cores > 1) & ~(self.gpus > 0)
        judged: Mask = can_shrink & np.isfinite(self.cpu_share) & (self.runtime >= LEAST_JUDGED_SECONDS)
        return judged

    @property
    def left_cores_idle(self) -> Mask:
        return self.cores_judged & (self.cpu_share <= IDLE_CPU_SHARE)

    @property
    def gpus_judged(self) -> Mask:
        is_measured = np.isfinite(self.gpu_share) | np.isfinite(self.gpu_peak)
        judged: Mask = is_measured & (self.runtime >= LEAST_JUDGED_SECONDS)
        return judged

    @property
    def left_gpus_idle(self) -> Mask:
        """With no mean, a low peak is enough: the mean cannot have been higher."""
        at_most = np.where(np.isnan(self.gpu_share), self.gpu_peak, self.gpu_share)
        return self.gpus_judged & (at_most <= IDLE_GPU_SHARE)
