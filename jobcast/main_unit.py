"""The unit in which a site counts its work: GPU-hours, node-hours or core-hours."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd

from jobcast.jobs import Floats, column_array, cores

UnitName = Literal["gpu", "node", "core"]

# The columns of the job table that `main_unit` reads.
UNIT_COLUMNS = ("start", "end", "nodes", "cpus", "allocated_cpus", "gpus")


@dataclass(frozen=True)
class MainUnit:
    """`singular` is "GPU", `plural` is "GPUs", `hours` is "GPU-hours", and `key` is "gpu_hours"."""

    name: UnitName
    singular: str

    @property
    def plural(self) -> str:
        return f"{self.singular}s"

    @property
    def hours(self) -> str:
        return f"{self.singular}-hours"

    @property
    def key(self) -> str:
        return f"{self.name}_hours"

    def held(self, jobs: pd.DataFrame) -> Floats:
        """How many of them each job holds, or asks for. NaN where the log does not say."""
        return cores(jobs) if self.name == "core" else jobs[f"{self.name}s"].to_numpy(dtype=np.float64)


GPU, NODE, CORE = MainUnit("gpu", "GPU"), MainUnit("node", "node"), MainUnit("core", "core")
UNITS: dict[str, MainUnit] = {unit.name: unit for unit in (GPU, NODE, CORE)}


def main_unit(jobs: pd.DataFrame, setting: str | None = None) -> MainUnit:
    """The `setting` if there is one. Otherwise GPUs, if jobs with GPUs did at least half of the work.

    Otherwise cores, unless the log gives most jobs' sizes only in nodes.
    """
    if setting:
        return UNITS[setting]
    gpus, nodes, held_cores = (np.nan_to_num(unit.held(jobs)) for unit in (GPU, NODE, CORE))
    in_nodes = np.count_nonzero((nodes > 0) & (held_cores == 0)) > np.count_nonzero(held_cores)
    sizes = nodes if in_nodes else held_cores
    seconds = np.nan_to_num(column_array(jobs, "end") - column_array(jobs, "start"))
    work = np.maximum(sizes, 1) * (seconds if seconds.any() else 1)
    if gpus.any() and (not sizes.any() or 2 * work[gpus > 0].sum() >= work.sum()):
        return GPU
    return NODE if in_nodes else CORE
