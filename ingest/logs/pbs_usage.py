"""The GPU use and energy among the `resources_used` of a PBS or Torque job.

PBS measures no GPU itself. These are the names of Altair's hook for NVIDIA's DCGM, and of MetaCentrum's. A value
that cannot be read is unknown, and costs no job.
"""

import math
import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from jobcast.ingest.logs.energy import own_energy
from jobcast.ingest.parsing.sizes import UNIT_BYTES
from jobcast.ingest.source import Source

_AMOUNT = re.compile(r"(\d{1,15}(?:\.\d*)?(?:e-\d\d?)?) ?([a-z%]*)")
# As in `node1:(gpu0:85%+gpu1:3%)+node2:(gpu0:0%)`.
_OF_A_GPU = re.compile(r"\bgpu\d+:([^+,;()]*)")
_PER_CENT = {"": 0.01, "%": 0.01}
_KILOWATT_HOUR = 3.6e6
_MOST_BYTES = 2.0**60


def used_columns(given: Mapping[str, Any], gpus: float | None) -> dict[str, Any]:
    """`energy_joules` is that of the job's nodes, until `keep_own_energy` has seen it."""
    used: dict[str, Any] = {}
    joules = _amount(given.get("resources_used.energy"), {"": _KILOWATT_HOUR})
    joules = joules if joules > 0 else _amount(given.get("resources_used.energy_used"), {"": 1})
    if joules > 0:
        place = str(given.get("Resource_List.place")).split(":")
        alone = given.get("Resource_List.naccesspolicy") in ("singlejob", "singletask")
        used |= {"energy_joules": joules, "exclusive": alone or "excl" in place or "exclhost" in place}
    if not (gpus and gpus > 0):
        return used

    def by_gpu(name: str, units: Mapping[str, float]) -> list[float]:
        listed = _OF_A_GPU.findall(str(given.get(f"resources_used.GPU_{name}_per_node_gpu")))
        amounts = [_amount(value, units) for value in listed]
        return amounts if len(amounts) == gpus and not math.isnan(sum(amounts)) else [math.nan]

    def share(name: str) -> float:
        shares = by_gpu(name, _PER_CENT)
        return sum(shares) / len(shares) if max(shares) <= 1 else math.nan

    busy, memory = share("smUtilization_average"), max(by_gpu("maxGpuMemoryUsed", UNIT_BYTES))
    if math.isnan(busy):
        busy = _amount(given.get("resources_used.gpupercent"), _PER_CENT) / gpus
    return used | {
        "gpu_busy_share": min(busy, 1.0) if busy < 1.05 else math.nan,
        "gpu_peak_share": share("smUtilization_maxValue"),
        "gpu_mem_max_bytes": round(memory) if memory < _MOST_BYTES else math.nan,
    }


def _amount(value: Any, units: Mapping[str, float]) -> float:
    found = None if value is None else _AMOUNT.fullmatch(str(value).strip().lower())
    return float(found[1]) * units.get(found[2], math.nan) if found else math.nan


def keep_own_energy(rows: pd.DataFrame, jobs: Sequence[Mapping[str, Any]], source: Source) -> pd.DataFrame:
    """`rows` are the table of `jobs`, which say whether each was `exclusive`, and on how many `hosts`."""
    exclusive = np.array([job.get("exclusive", False) for job in jobs], dtype=bool)
    hosts = np.array([job.get("hosts") or np.nan for job in jobs], dtype=np.float64)
    return rows.assign(energy_joules=own_energy(rows, exclusive, hosts, source))
