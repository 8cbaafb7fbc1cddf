"""What is predicted: amounts, and Evalix's classes of use per allocated core."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd

from jobcast.errors import JobcastError
from jobcast.jobs import (
    GPU_SHARE_COLUMNS,
    GPU_USE_COLUMNS,
    Floats,
    Mask,
    Rows,
    cores,
    runtime_seconds,
    wait_seconds,
)
from jobcast.scores import relative_accuracy
from jobcast.units import format_bytes, format_duration, format_power

CLASSES = (1, 2, 3, 4)
KIB, MIB, GIB = 2.0**10, 2.0**20, 2.0**30

Unit = Literal["seconds", "bytes", "share", "bytes/s", "watts"]


@dataclass(frozen=True)
class Target:
    """A class target has an amount too, the one that its `edges` cut, so a model of amounts can learn it.

    `slack` is added to both sides of the relative accuracy.
    """

    name: str
    label: str
    column: str
    unit: Unit
    per_core: bool = False
    per_second: bool = False
    edges: tuple[float, ...] = ()
    slack: float = 0.0

    def __reduce__(self) -> tuple[Callable[[str], "Target"], tuple[str]]:
        """One that comes back from another process is still the very same object."""
        return target_named, (self.name,)

    @property
    def is_class(self) -> bool:
        return bool(self.edges)

    @property
    def is_of_gpus(self) -> bool:
        return self.column in GPU_USE_COLUMNS

    @property
    def ceiling(self) -> float:
        """No amount is above it. CPU use has none, since a job can spill over its cores."""
        return 1.0 if self.column in GPU_SHARE_COLUMNS else math.inf

    def applies_to(self, gpus: Floats) -> Mask:
        """Which jobs have this target, by the GPUs that they ask for."""
        return gpus > 0 if self.is_of_gpus else np.ones(len(gpus), dtype=bool)

    @property
    def resolution(self) -> float:
        """Differences below this do not matter; it keeps logarithms finite at zero."""
        return 1e-3 if self.unit == "share" else 1.0

    def amounts(self, jobs: pd.DataFrame) -> Floats:
        """NaN where unknown. A wait is known once the job starts, and the others once it has run for over 0 s."""
        if self is WAIT:
            return wait_seconds(jobs)
        column, runtime = jobs[self.column].to_numpy(dtype=np.float64), runtime_seconds(jobs)
        if self.is_of_gpus:
            column = np.where(self.applies_to(jobs["gpus"].to_numpy(dtype=np.float64)), column, np.nan)
        return self.amounts_of(column, runtime, cores(jobs) if self.per_core else None)

    def amounts_of(self, column: Floats, runtime: Floats, held_cores: Floats | None) -> Floats:
        """The same, from the jobs' values of `column`, their runtimes and, for a target per core, their cores."""
        values = runtime if self.name == "runtime" else column
        with np.errstate(divide="ignore", invalid="ignore"):
            if held_cores is not None:
                values = values / held_cores
            if self.per_second:
                values = values / runtime
        return np.where((runtime > 0) & np.isfinite(values), values, np.nan)

    def accuracy(self, actual: Floats, predicted: Floats) -> Floats:
        return relative_accuracy(actual + self.slack, predicted + self.slack)

    def classes(self, amounts: Floats) -> Rows:
        """An amount on an edge belongs to the class below it."""
        return np.searchsorted(self.edges, amounts, side="left") + 1

    def truth(self, amounts: Floats) -> Floats:
        """What a prediction is scored against: the amounts, or their classes."""
        return self.classes(amounts).astype(np.float64) if self.is_class else amounts

    def to_log(self, amounts: Floats) -> Floats:
        return np.log1p(amounts / self.resolution)

    def from_log(self, logs: Floats) -> Floats:
        return np.expm1(np.maximum(logs, 0.0)) * self.resolution

    def format(self, amount: float) -> str:
        return _FORMATTERS[self.unit](amount)

    def format_class(self, number: int) -> str:
        edges = [self.format(edge) for edge in self.edges]
        if number == CLASSES[0]:
            return f"up to {edges[0]}"
        if number == CLASSES[-1]:
            return f"over {edges[-1]}"
        return f"{edges[number - 2]} to {edges[number - 1]}"


_FORMATTERS: dict[Unit, Callable[[float], str]] = {
    "seconds": format_duration,
    "bytes": format_bytes,
    "share": lambda share: f"{100 * share:.0f} %",
    "bytes/s": lambda rate: f"{format_bytes(rate)}/s",
    "watts": format_power,
}
_CPU_EDGES = (0.25, 0.5, 0.75)
_MEMORY_EDGES = (10 * MIB, 100 * MIB, GIB)
_IO_EDGES = (10 * KIB, 100 * KIB, MIB)

RUNTIME = Target("runtime", "runtime", "end", "seconds")
# With the slack, one minute against three is no great miss.
WAIT = Target("wait", "wait", "start", "seconds", slack=600.0)
TARGETS = {
    target.name: target
    for target in (
        RUNTIME,
        Target("read_bytes", "bytes read", "read_bytes", "bytes"),
        Target("write_bytes", "bytes written", "write_bytes", "bytes"),
        Target("cpu", "CPU use", "cpu_seconds", "share", per_core=True, per_second=True),
        Target("mem_avg", "mean memory", "mem_avg_bytes", "bytes"),
        Target("mem_max", "peak memory", "mem_max_bytes", "bytes"),
        Target("mem_max_node", "peak memory of a node", "mem_max_node_bytes", "bytes"),
        Target("gpu", "GPU use", "gpu_busy_share", "share"),
        Target("gpu_mem_max", "peak memory of a GPU", "gpu_mem_max_bytes", "bytes"),
        Target("power", "mean power", "energy_joules", "watts", per_second=True),
        Target("cpu_class", "CPU class", "cpu_seconds", "share", True, True, _CPU_EDGES),
        Target("mem_avg_class", "mean memory class", "mem_avg_bytes", "bytes", True, False, _MEMORY_EDGES),
        Target("mem_max_class", "peak memory class", "mem_max_bytes", "bytes", True, False, _MEMORY_EDGES),
        Target("read_class", "read class", "read_bytes", "bytes/s", True, True, _IO_EDGES),
        Target("write_class", "write class", "write_bytes", "bytes/s", True, True, _IO_EDGES),
        WAIT,
    )
}
IO_TARGETS = ("read_bytes", "write_bytes")

MIN_JOBS = 50


def target_named(name: str) -> Target:
    if name not in TARGETS:
        raise JobcastError(f"There is no target {name!r}. Choose from: {', '.join(TARGETS)}.")
    return TARGETS[name]


def lack(target: Target, jobs: pd.DataFrame, least: int = MIN_JOBS) -> str | None:
    """Why a site's data cannot support `target`, or None if it can."""
    known = int(np.isfinite(target.amounts(jobs)).sum())
    if known >= least:
        return None
    needs = "a start and an end" if target is RUNTIME else target.column
    if target.per_core:
        needs += " and cpus"
    if target.is_of_gpus:
        needs += " and gpus"
    return f"needs {least} or more finished jobs with {needs}, and there are {known}"
