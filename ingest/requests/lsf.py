"""LSF's options for tasks, hosts, GPUs and memory."""

import math
import re
from collections.abc import Mapping

from jobcast.ingest.parsing.sizes import UNIT_BYTES
from jobcast.ingest.requests.request import Request, Resources, groups_of, memory_size, times

_GPUS = r"\bngpus(?:_physical|_excl_[pt]|_shared)?"
# A model may be followed by a size of memory, as in `gmodel=TeslaV100-32G`.
_GPU_MODEL = re.compile(r"\b(?:gmodel\s*=|gpu_model0\s*==)\s*'?(\w+)")


def lsf_request(options: Mapping[str, str], memory_unit: str | None = None) -> Request:
    """`options` go by bsub's names: `-n`, `-nnodes`, `-gpu`, `-M`, and `-R` with all its strings joined.

    `memory_unit` is the site's LSF_UNIT_FOR_LIMITS, such as `MB`. Without it a bare amount is unknown.
    """
    given = Resources(options)
    tasks = given.read("-n", lambda text: int(text.partition(",")[0])) or 1
    hosts = (
        given.read("-nnodes")
        or given.read("-R", lambda text: _span(text, "hosts"))
        or groups_of(tasks, given.read("-R", lambda text: _span(text, "ptile")))
    )
    scales = {"task": tasks, "host": hosts or 1, "job": 1}

    def memory(text: str) -> float | None:
        if memory_unit is None and re.fullmatch(r"[\d.]+", text):
            return None
        return memory_size(text, UNIT_BYTES[(memory_unit or "b").lower()])

    def scaled(amount: float | None, scope: str) -> float | None:
        total = times(amount, scales[scope])
        return None if total is None or math.isnan(total) else total

    def reserved_memory(text: str) -> float | None:
        found = _amount(_rusage(text), r"\bmem")
        return scaled(memory(found[0]), found[1] or "job") if found else None

    def gpus(text: str, name: str, default: float | None = None) -> float | None:
        found = _amount(text, name)
        return scaled(float(found[0]), found[1] or "host") if found else scaled(default, "host")

    return given.request(
        hosts,
        tasks,
        given.read("-gpu", lambda text: gpus(text, r"\bnum", 1))
        or given.read("-R", lambda text: gpus(_rusage(text), _GPUS)),
        given.read("-R", reserved_memory) or given.read("-M", lambda text: memory(text.removesuffix("!"))),
        _GPU_MODEL.findall(options.get("-gpu", "")) or _GPU_MODEL.findall(options.get("-R", "")),
    )


def _span(requirements: str, name: str) -> int | None:
    """`ptile='!'` leaves the count to each host's model, and `hosts=-1` sets none."""
    found = re.search(rf"\b{name}\s*=\s*([^\s,:\]]+)", requirements)
    return int(found[1]) if found and found[1].strip("'") not in ("!", "-1") else None


def _rusage(requirements: str) -> str:
    return ":".join(re.findall(r"rusage\s*\[([^\]]*)", requirements))


def _amount(text: str, name: str) -> tuple[str, str | None] | None:
    """The value in `mem=4GB/task`, and what it is counted for."""
    found = re.search(rf"{name}\s*=\s*\(?([^\s,:/|)\]]+)(?:/(task|host|job))?", text)
    return (found[1], found[2]) if found else None
