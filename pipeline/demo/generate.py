"""A generated site for the demo and the tests. Nothing measured on it says anything about real clusters."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from jobcast.jobs import Floats, job_table
from jobcast.settings.forecast import Cluster
from jobcast.simulation.cluster import pooled
from jobcast.simulation.engine import simulate
from jobcast.simulation.schedules import logged_workload
from jobcast.simulation.workload import policy_named
from jobcast.targets import GIB, MIB

CAPACITY_CPUS = 512
NODE_CPUS = 32
FIRST_SUBMISSION = 1_740_960_000  # Monday 3 March 2025.
LOAD = 0.8
USERS = 20
LIMIT_HOURS = (1, 2, 4, 8, 12, 24, 48)


@dataclass(frozen=True)
class Application:
    """Its smallest run. `sweep` is how many jobs are submitted together, on average."""

    name: str
    commands: str
    cpus: tuple[int, ...]
    minutes: float
    busy: float
    memory_per_core: float
    read: float
    written: float
    sweep: int


APPLICATIONS = (
    Application(
        "md",
        "module load gromacs\nsrun gmx_mpi mdrun -deffnm {case} -nsteps {size}00000",
        (32, 64),
        50,
        0.95,
        80 * MIB,
        0.2 * GIB,
        3 * GIB,
        3,
    ),
    Application(
        "cfd",
        "module load openfoam\ndecomposePar -case {case}\n"
        "srun pimpleFoam -parallel -case {case} -endTime {size}\nreconstructPar -case {case}",
        (64, 128),
        45,
        0.7,
        0.6 * GIB,
        8 * GIB,
        260 * GIB,
        1,
    ),
    Application(
        "align",
        "module load bwa samtools\nbwa mem -t $SLURM_NTASKS ref/genome.fa reads/{case}_{size}x.fq.gz \\\n"
        "  | samtools sort -o bam/{case}.bam\nsamtools index bam/{case}.bam",
        (8, 16),
        14,
        0.55,
        1.6 * GIB,
        35 * GIB,
        12 * GIB,
        12,
    ),
    Application(
        "train",
        "source ~/venv/bin/activate\n"
        "python train.py --data $SCRATCH/{case} --epochs {size}0 \\\n    --checkpoint-every 5",
        (4, 8),
        60,
        0.35,
        3 * GIB,
        110 * GIB,
        1.5 * GIB,
        5,
    ),
    Application(
        "scan",
        "module load R\nRscript simulate.R --draws {size}000 --out results/{case}.rds",
        (1,),
        9,
        0.98,
        250 * MIB,
        3 * MIB,
        0.4 * MIB,
        25,
    ),
    Application(
        "climate",
        "module load wrf netcdf\ncd runs/{case}\n./set_namelist --days {size}\nsrun ./real.exe\nsrun ./wrf.exe",
        (128, 256),
        35,
        0.85,
        0.9 * GIB,
        60 * GIB,
        700 * GIB,
        1,
    ),
    Application(
        "archive",
        "tar -cf $ARCHIVE/{case}.tar $(ls -d out/* | head -n {size}0)\nsha256sum $ARCHIVE/{case}.tar > {case}.sum",
        (1, 2),
        6,
        0.1,
        6 * MIB,
        90 * GIB,
        45 * GIB,
        2,
    ),
)


class _User:
    """Keeps to a few applications and to one setup for a while, asks for far too long, and crashes in streaks."""

    def __init__(self, number: int, rng: np.random.Generator) -> None:
        self.name, self._rng = f"user{number + 1:02}", rng
        self._applications = [
            APPLICATIONS[number % len(APPLICATIONS)],
            APPLICATIONS[rng.integers(len(APPLICATIONS))],
        ]
        self._account = f"project{number % 6 + 1}"
        self._runtime_factor, self._appetite = rng.lognormal(0, 0.4), rng.lognormal(0, 0.9)
        self._caution = rng.choice([1.3, 3, 6, 20])
        self._study, self._broken = 0, False
        self._begin_study()

    def _begin_study(self) -> None:
        self._application = self._applications[int(self._rng.random() < 0.25)]
        self._cpus = int(self._rng.choice(self._application.cpus))
        self._study += 1

    def submissions(self) -> list[dict[str, Any]]:
        rng = self._rng
        if rng.random() < 0.08:
            return [self._shell()]
        if rng.random() < 0.15:
            self._begin_study()
        self._broken = rng.random() < (0.45 if self._broken else 0.07)
        size = int(rng.choice([1, 2, 4, 8], p=[0.35, 0.35, 0.2, 0.1]))
        count = int(rng.geometric(1 / self._application.sweep))
        return [
            self._job(size, f"{self._application.name}{self._study}_{index + 1}") for index in range(count)
        ]

    def _job(self, size: int, case: str) -> dict[str, Any]:
        rng, application, cpus = self._rng, self._application, self._cpus
        usual = 60 * application.minutes * self._runtime_factor
        hours = next(
            (limit for limit in LIMIT_HOURS if 3600 * limit > 4 * usual * self._caution), LIMIT_HOURS[-1]
        )
        needed = usual * size * rng.lognormal(0, 0.07)
        runtime, state = (3600 * hours, "timeout") if needed > 3600 * hours else (needed, "completed")
        if self._broken or rng.random() < 0.02:
            runtime, state = min(rng.lognormal(2.5, 0.7), runtime), "failed"
        elif rng.random() < 0.03:
            runtime, state = rng.uniform(0.05, 0.9) * runtime, "cancelled"
        runtime = max(round(runtime), 3)
        volume = size * self._appetite * runtime / needed
        peak = application.memory_per_core * cpus * size**0.3 * rng.lognormal(0, 0.05)
        memory_gib = 2 ** int(np.ceil(np.log2(max(3 * application.memory_per_core * cpus / GIB, 1))))
        nodes, queue = -(-cpus // NODE_CPUS), "long" if hours > 12 else "batch"
        directives = [
            f"--job-name={case}",
            f"--account={self._account}",
            f"--partition={queue}",
            f"--nodes={nodes}",
        ]
        directives += [f"--ntasks={cpus}", f"--time={hours}:00:00", f"--mem={memory_gib * 1024 // nodes}M"]
        header = "".join(f"#SBATCH {directive}\n" for directive in directives)
        return {
            "user": self.name,
            "account": self._account,
            "queue": queue,
            "name": case,
            "workdir": f"/scratch/{self.name}/{application.name}{self._study}",
            "nodes": nodes,
            "cpus": cpus,
            "requested_seconds": 3600 * hours,
            "requested_memory_bytes": memory_gib * GIB,
            "script": f"#!/bin/bash\n{header}\n{application.commands.format(case=case, size=size)}\n",
            "state": state,
            "runtime": runtime,
            "cpu_seconds": round(runtime * cpus * min(application.busy * rng.lognormal(0, 0.05), 1)),
            "mem_avg_bytes": round(0.7 * peak),
            "mem_max_bytes": round(peak),
            "read_bytes": round(application.read * volume * rng.lognormal(0, 0.1)),
            "write_bytes": round(application.written * volume * rng.lognormal(0, 0.1)),
        }

    def _shell(self) -> dict[str, Any]:
        rng = self._rng
        runtime, peak = min(round(rng.lognormal(7, 1.1)) + 3, 7200), round(rng.lognormal(np.log(60 * MIB), 1))
        return {
            "user": self.name,
            "account": self._account,
            "queue": "interactive",
            "name": "interactive",
            "workdir": f"/home/{self.name}",
            "interactive": 1,
            "nodes": 1,
            "cpus": 4,
            "requested_seconds": 7200,
            "requested_memory_bytes": 8 * GIB,
            "state": "timeout" if runtime == 7200 else "completed",
            "runtime": runtime,
            "cpu_seconds": round(runtime * 4 * rng.beta(1, 12)) + 1,
            "mem_avg_bytes": round(0.4 * peak),
            "mem_max_bytes": peak,
            "read_bytes": round(rng.lognormal(np.log(20 * MIB), 2)),
            "write_bytes": round(rng.lognormal(np.log(MIB), 2)),
        }


def generate_site(seed: int = 0, jobs: int = 4000) -> pd.DataFrame:
    """A job table whose starts come from a backfilling queue on `CAPACITY_CPUS`, busier by day than by night."""
    rng = np.random.default_rng(seed)
    users = [_User(number, rng) for number in range(USERS)]
    activity = rng.dirichlet(np.full(USERS, 3.0))
    records: list[dict[str, Any]] = []
    while len(records) < jobs:
        gap = rng.exponential()
        burst = users[rng.choice(USERS, p=activity)].submissions()
        records += [job | {"place": place, "gap": gap} for place, job in enumerate(burst)]
    table = pd.DataFrame(records[:jobs])
    steady = np.where(table["place"] == 0, table["gap"], 0).cumsum()
    days = steady / steady[-1] * (table["cpus"] @ table["runtime"]) / (LOAD * CAPACITY_CPUS) / 86_400
    days += 0.7 * np.sin(2 * np.pi * days) / (2 * np.pi)
    table["submit"] = np.maximum.accumulate(FIRST_SUBMISSION + np.round(86_400 * days) + table["place"])
    table["start"] = _starts(table)
    table["end"] = table["start"] + table["runtime"]
    ids = [str(number) for number in range(1001, 1001 + len(table))]
    # Each job gets what it asked for, and spreads its memory evenly over its nodes.
    granted = {
        "allocated_cpus": table["cpus"],
        "allocated_queue": table["queue"],
        "limit_seconds": table["requested_seconds"],
        "mem_max_node_bytes": np.ceil(table["mem_max_bytes"] / table["nodes"]),
    }
    return job_table(table.assign(job_id=ids, raw_id=ids, **granted))


def _starts(table: pd.DataFrame) -> Floats:
    unqueued = job_table(table.assign(start=table["submit"], end=table["submit"] + table["runtime"]))
    requests = unqueued["requested_seconds"].to_numpy()
    return simulate(
        logged_workload(unqueued, pooled(Cluster(), CAPACITY_CPUS), requests), policy_named("easy")
    )
