"""The demo's waste: how its users treat their GPUs, what its nodes draw, and a user who asks for too little memory.

It all has random numbers of its own, so the rest of a generated centre does not depend on it.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from jobcast.jobs import Floats, runtime_seconds
from jobcast.pipeline.demo.users import NODE_CPUS
from jobcast.targets import GIB

GPU_MEMORY_BYTES = 80 * GIB
# jobstats has no figures for a shorter job.
SUMMARISED_SECONDS = 60

_IDLE_NODE_WATTS, _CPU_WATTS, _IDLE_GPU_WATTS, _GPU_WATTS = 190, 11, 55, 330
_START_UP_SECONDS = 45


@dataclass(frozen=True)
class _GpuProgram:
    busy: float
    memory_bytes: float


_PROGRAMS = {"md": _GpuProgram(0.86, 7 * GIB), "train": _GpuProgram(0.7, 34 * GIB)}


def with_gpu_use_and_energy(jobs: pd.DataFrame, applications: "pd.Series[str]", seed: int) -> pd.DataFrame:
    """Energy is known only for the jobs that fill their nodes."""
    rng, runtime = np.random.default_rng([seed, 1]), runtime_seconds(jobs)
    busy, memory = np.full((2, len(jobs)), np.nan)
    gpus, on_gpus = jobs["gpus"].to_numpy(), jobs[jobs["gpus"] > 0]
    busiest = on_gpus["user"].value_counts().sort_index().sort_values(ascending=False, kind="stable").index
    for (user, _), study in on_gpus.groupby(["user", "workdir"]):
        rows, program = study.index.to_numpy(), _PROGRAMS[applications[study.index[0]]]
        used = _gpus_used(list(busiest).index(user), gpus[rows], rng)
        level = min(program.busy * rng.lognormal(0, 0.15), 0.97) * rng.lognormal(0, 0.04, len(rows))
        busy[rows] = np.minimum(level, 0.99) * used / gpus[rows]
        filled = program.memory_bytes * rng.lognormal(0, 0.35) * rng.lognormal(0, 0.02, len(rows))
        memory[rows] = np.where(used > 0, np.minimum(filled, 0.98 * GPU_MEMORY_BYTES), 0)
    mean = np.round(busy * runtime / (runtime + _START_UP_SECONDS), 3)
    nodes, held_gpus = jobs["nodes"].to_numpy(), np.nan_to_num(gpus)
    watts = nodes * _IDLE_NODE_WATTS + _CPU_WATTS * jobs["cpu_seconds"].to_numpy() / runtime
    watts += held_gpus * (_IDLE_GPU_WATTS + _GPU_WATTS * np.nan_to_num(mean))
    joules = np.round(watts * rng.lognormal(0, 0.04, len(jobs)) * runtime)
    summarised = runtime >= SUMMARISED_SECONDS
    return jobs.assign(
        gpu_busy_share=np.where(summarised, mean, np.nan),
        gpu_peak_share=np.where(summarised, np.ceil(100 * np.minimum(1.15 * busy, 1)) / 100, np.nan),
        gpu_mem_max_bytes=np.where(summarised, np.round(memory), np.nan),
        energy_joules=np.where(jobs["cpus"] == nodes * NODE_CPUS, joules, np.nan),
    )


def _gpus_used(rank: int, gpus: Floats, rng: np.random.Generator) -> Floats:
    """In one study. The second busiest user's program was built without CUDA, and the fourth's uses one GPU."""
    if rng.random() < (0.9 if rank == 1 else 0.04):
        return np.zeros(len(gpus))
    return np.ones(len(gpus)) if rank == 3 else gpus


def with_memory_failures(jobs: pd.DataFrame, seed: int) -> pd.DataFrame:
    """One user's needs outgrow their requests: the one whose jobs on one CPU node are nearest to 2 % of all.

    Only their memory and how they ended change, so the log stays the schedule that its cluster made.
    """
    rng = np.random.default_rng([seed, 2])
    small = jobs[(jobs["queue"] == "cpu") & (jobs["nodes"] == 1) & (jobs["state"] == "completed")]
    user = (small.groupby("user").size() - len(jobs) / 50).abs().idxmin()
    asked = small.loc[small["user"] == user, "requested_memory_bytes"]
    needed = asked * np.linspace(0.75, 1.35, len(asked)) * rng.lognormal(0, 0.08, len(asked))
    peak, jobs = needed.clip(upper=0.99 * asked).round(), jobs.copy()
    for name, share in ("mem_max_bytes", 1), ("mem_max_node_bytes", 1), ("mem_avg_bytes", 0.6):
        jobs.loc[asked.index, name] = (share * peak).round()
    jobs.loc[asked.index[needed > asked], "state"] = "out_of_memory"
    return jobs
