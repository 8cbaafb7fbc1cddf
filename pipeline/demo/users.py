"""What a generated user submits, and what each of those jobs then uses."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from jobcast.pipeline.demo.applications import Application
from jobcast.targets import GIB, MIB

NODE_CPUS = 32
LIMIT_HOURS = (1, 2, 4, 8, 12, 24, 48)


class User:
    """Keeps to a few applications and to one setup for a while, asks for far too long, and crashes in streaks."""

    def __init__(
        self, number: int, applications: Sequence[Application], shell_queue: str, rng: np.random.Generator
    ) -> None:
        self.name, self._shell_queue, self._rng = f"user{number + 1:02}", shell_queue, rng
        self._applications = [
            applications[number % len(applications)],
            applications[int(rng.integers(len(applications)))],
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
        sigma = self._application.study_sigma
        factors = self._rng.lognormal(0, sigma, 2) if sigma else (1, 1)
        self._study_runtime, self._study_bytes = map(float, factors)

    def submissions(self) -> list[dict[str, Any]]:
        rng = self._rng
        if rng.random() < 0.08:
            return [self._shell()]
        if rng.random() < 0.15:
            self._begin_study()
        self._broken = rng.random() < (0.45 if self._broken else 0.07)
        size = int(rng.choice([1, 2, 4, 8], p=[0.35, 0.35, 0.2, 0.1]))
        return self.sweep(size, int(rng.geometric(1 / self._application.sweep)))

    def sweep(self, size: int, count: int) -> list[dict[str, Any]]:
        return [
            self._job(size, f"{self._application.name}{self._study}_{index + 1}") for index in range(count)
        ]

    def _job(self, size: int, case: str) -> dict[str, Any]:
        rng, application, cpus = self._rng, self._application, self._cpus
        runtime_sigma, bytes_sigma = application.job_sigma
        usual = 60 * application.minutes * self._runtime_factor
        hours = next(
            (limit for limit in LIMIT_HOURS if 3600 * limit > 4 * usual * self._caution), LIMIT_HOURS[-1]
        )
        needed = usual * self._study_runtime * size * rng.lognormal(0, runtime_sigma)
        runtime, state = (3600 * hours, "timeout") if needed > 3600 * hours else (needed, "completed")
        if self._broken or rng.random() < 0.02:
            runtime, state = min(rng.lognormal(2.5, 0.7), runtime), "failed"
        elif rng.random() < 0.03:
            runtime, state = rng.uniform(0.05, 0.9) * runtime, "cancelled"
        runtime = max(round(runtime), 3)
        volume = size * self._appetite * self._study_runtime * self._study_bytes * runtime / needed
        peak = application.memory_per_core * cpus * size**0.3 * rng.lognormal(0, 0.05)
        memory_gib = 2 ** int(np.ceil(np.log2(max(3 * application.memory_per_core * cpus / GIB, 1))))
        nodes, queue = -(-cpus // NODE_CPUS), application.partition or ("long" if hours > 12 else "batch")
        gpus = cpus // application.cpus_per_gpu if application.cpus_per_gpu else None
        directives = [
            f"--job-name={case}",
            f"--account={self._account}",
            f"--partition={queue}",
            f"--nodes={nodes}",
        ]
        directives += [f"--ntasks={cpus}", f"--time={hours}:00:00", f"--mem={memory_gib * 1024 // nodes}M"]
        if gpus:
            directives.append(f"--gpus={gpus}")
        header = "".join(f"#SBATCH {directive}\n" for directive in directives)
        return {
            "user": self.name,
            "account": self._account,
            "queue": queue,
            "name": case,
            "workdir": f"/scratch/{self.name}/{application.name}{self._study}",
            "nodes": nodes,
            "cpus": cpus,
            "gpus": gpus,
            "requested_seconds": 3600 * hours,
            "requested_memory_bytes": memory_gib * GIB,
            "script": f"#!/bin/bash\n{header}\n{application.commands.format(case=case, size=size)}\n",
            "application": application.name,
            "state": state,
            "runtime": runtime,
            "cpu_seconds": round(runtime * cpus * min(application.busy * rng.lognormal(0, 0.05), 1)),
            "mem_avg_bytes": round(0.7 * peak),
            "mem_max_bytes": round(peak),
            "read_bytes": round(application.read * volume * rng.lognormal(0, bytes_sigma)),
            "write_bytes": round(application.written * volume * rng.lognormal(0, bytes_sigma)),
        }

    def _shell(self) -> dict[str, Any]:
        rng = self._rng
        runtime, peak = min(round(rng.lognormal(7, 1.1)) + 3, 7200), round(rng.lognormal(np.log(60 * MIB), 1))
        return {
            "user": self.name,
            "account": self._account,
            "queue": self._shell_queue,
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
