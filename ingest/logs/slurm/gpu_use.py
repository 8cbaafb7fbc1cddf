"""The peaks of jobs' GPUs, from their steps' `gres/gpuutil` and `gres/gpumem`.

Slurm keeps each task's highest reading, summed over that task's GPUs. No mean can be had from it.
"""

import numpy as np
import pandas as pd

from jobcast.ingest.logs.slurm.amounts import in_tres
from jobcast.ingest.logs.slurm.peaks import peak_at_once
from jobcast.ingest.parsing.cells import Cells, first_known
from jobcast.jobs import Floats

# Slurm's default time between samples. A step that is shorter may be sampled only before it reaches its GPUs.
_SAMPLE_SECONDS = 30
_MOST_BYTES = 2.0**60


def gpu_readings(cells: Cells, tasks: Floats) -> dict[str, Floats]:
    """Each step's `busy` per cent and `memory` over all its tasks, and the `task_memory` of its largest."""

    def listed(kind: str, name: str) -> Floats:
        amounts = in_tres(cells, f"tresusagein{kind}", f"gres/{name}")
        return np.where(amounts < _MOST_BYTES, amounts, np.nan)

    def total(name: str, largest: Floats) -> Floats:
        given = first_known(listed("tot", name), listed("ave", name) * tasks)
        # A total below one task's peak is of some other moment. The margin is for rounded sizes.
        given = np.where(given < 0.99 * largest, np.nan, given)
        return first_known(given, np.where(largest == 0, 0, largest * tasks))

    task_memory = listed("max", "gpumem")
    busy, memory = total("gpuutil", listed("max", "gpuutil")), total("gpumem", task_memory)
    return {"busy": busy, "memory": memory, "task_memory": task_memory}


def gpu_peaks(steps: pd.DataFrame, job_gpus: Floats) -> dict[str, Floats]:
    """`steps` has the readings, and each step's `job`, `gpus`, `tasks` and `seconds`.

    It also has the `start` and `end` between which the step may have held its GPUs. Steps that overlap are taken
    to have peaked together, so the share is never below the true one. A task is taken to fill its GPUs evenly.
    """
    count, jobs = len(job_gpus), steps["job"].to_numpy()
    start, end, seconds = (steps[name].to_numpy() for name in ("start", "end", "seconds"))

    def of_one_gpu(amounts: Floats) -> Floats:
        known = ~np.isnan(amounts)
        peaks = peak_at_once(jobs[known], start[known], end[known], amounts[known], count)
        unmeasured = np.bincount(jobs[~known], seconds[~known], count)
        sampled = np.bincount(jobs, known & ((amounts > 0) | ~(seconds <= _SAMPLE_SECONDS)), count) > 0
        return np.where(sampled & (unmeasured <= _SAMPLE_SECONDS), peaks / job_gpus, np.nan)

    of_a_task = np.ceil(steps["gpus"] / steps["tasks"].fillna(1))
    fullest = np.fmax(steps["memory"] / steps["gpus"], steps["task_memory"] / of_a_task)
    by_job = pd.Series(fullest).groupby(jobs).max().reindex(range(count), fill_value=0).fillna(0).to_numpy()
    return {
        "gpu_peak_share": np.minimum(of_one_gpu(steps["busy"].to_numpy()) / 100, 1),
        "gpu_mem_max_bytes": np.round(np.maximum(of_one_gpu(steps["memory"].to_numpy()), by_job)),
    }
