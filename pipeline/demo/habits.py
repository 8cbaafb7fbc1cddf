"""The demo's waste: how its users treat their GPUs, what its nodes draw, and a user who asks for too little memory.

It all has random numbers of its own, so the rest of a generated centre does not depend on it.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from jobcast.jobs import Floats, job_table, runtime_seconds
from jobcast.pipeline.demo.users import NODE_CPUS
from jobcast.settings.forecast import Partition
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


def with_memory_failures(jobs: pd.DataFrame, partition: Partition, until: float, seed: int) -> pd.DataFrame:
    """One more job for each 100, of a user whose genomes have outgrown their request. They delay no other job."""
    rng, cpus, asked = np.random.default_rng([seed, 2]), 4, 16 * GIB
    others, count = jobs[jobs["queue"] == "cpu"], len(jobs) // 100
    added = []
    for number, submit in enumerate(np.linspace(jobs["submit"].min(), until, count + 2)[1:-1].round()):
        needed = asked * (0.75 + 0.6 * (number + 1) / count) * rng.lognormal(0, 0.08)
        runtime, peak = round(rng.lognormal(np.log(1500), 0.2)), round(min(needed, 0.99 * asked))
        start = _first_gap(others, partition, submit, runtime, cpus, asked)
        name = f"genome{number + 1}"
        options = [f"job-name={name}", "account=project6", "partition=cpu", "nodes=1", f"ntasks={cpus}"]
        header = "".join(f"#SBATCH --{each}\n" for each in (*options, "time=2:00:00", "mem=16G"))
        added.append(
            {
                **dict.fromkeys(("job_id", "raw_id"), str(int(jobs["job_id"].iloc[-1]) + number + 1)),
                **dict.fromkeys(("queue", "allocated_queue"), "cpu"),
                **dict.fromkeys(("cpus", "allocated_cpus"), cpus),
                **dict.fromkeys(("requested_seconds", "limit_seconds"), 7200),
                **dict.fromkeys(("mem_max_bytes", "mem_max_node_bytes"), peak),
                "user": "user30",
                "account": "project6",
                "name": name,
                "workdir": "/scratch/user30/assembly",
                "script": f"#!/bin/bash\n{header}\nmodule load spades\nspades.py -s {name}.fq -o {name}\n",
                "nodes": 1,
                "requested_memory_bytes": asked,
                "submit": submit,
                "start": start,
                "end": start + runtime,
                "state": "out_of_memory" if needed > asked else "completed",
                "cpu_seconds": round(0.8 * cpus * runtime),
                "mem_avg_bytes": round(0.6 * peak),
            }
        )
    return job_table(pd.concat([jobs, job_table(added)]))


def _first_gap(
    jobs: pd.DataFrame, partition: Partition, submit: float, seconds: float, cpus: int, memory_bytes: float
) -> float:
    """The first moment from `submit` at which the partition has that much free for that long."""
    later = jobs[jobs["end"] > submit]
    starts, ends = later["start"].to_numpy(), later["end"].to_numpy()
    held = later[["cpus", "requested_memory_bytes"]].to_numpy()
    room = np.array([partition.cpus - cpus, (partition.memory_bytes or np.inf) - memory_bytes])

    def is_free(begin: float) -> bool:
        moments = [begin, *starts[(starts > begin) & (starts < begin + seconds)]]
        return all((held[(starts <= at) & (ends > at)].sum(axis=0) <= room).all() for at in moments)

    return float(next(begin for begin in (submit, *np.sort(ends)) if is_free(begin)))
