"""Slurm's options for nodes, tasks, GPUs and memory."""

import re
from collections.abc import Mapping
from contextlib import suppress

from jobcast.ingest.parsing.sizes import size
from jobcast.ingest.requests.request import Request, Resources, groups_of, only_type, times

_MIB = 2**20
_COUNT = re.compile(r"[0-9]{1,9}|[0-9]{1,4}(\.[0-9]+)?[Kk]")
_REMARK = re.compile(r"\([^()]*+\)?")
_GPU = re.compile(r"(?:gres[/:])?gpu(?P<rest>[:=].*)?")


def slurm_request(options: Mapping[str, str]) -> Request:
    """`options` go by sbatch's long names with no dashes before them, such as `ntasks-per-node`."""
    given = Resources(options)
    nodes, tasks = given.read("nodes", _least), given.read("ntasks")
    tasks_per_node = given.read("ntasks-per-node")
    gpus_per_node = (
        given.read("gpus-per-node", _typed_count)
        or given.read("gres", gpu_count)
        or times(given.read("gpus-per-socket", _typed_count), given.read("sockets-per-node") or 1)
    )
    gpus_per_task = given.read("gpus-per-task", _typed_count) or given.read("tres-per-task", gpu_count)
    gpus, tasks_per_gpu = given.read("gpus", _typed_count), given.read("ntasks-per-gpu")
    if nodes and tasks:
        # sbatch gives no node less than one task, and no node more than `ntasks-per-node`.
        nodes = max(min(nodes, tasks), groups_of(tasks, tasks_per_node) or 1)
    nodes = nodes or groups_of(tasks, tasks_per_node) or groups_of(gpus, gpus_per_node)
    gpus = gpus or times(gpus_per_node or None, nodes or 1) or groups_of(tasks, tasks_per_gpu)
    tasks = (
        tasks
        or times(tasks_per_gpu, gpus)
        or groups_of(gpus, gpus_per_task)
        or (nodes or 1) * (tasks_per_node or 1)
    )
    gpus = gpus or times(gpus_per_task or None, tasks)
    cpus_per_task = given.read("cpus-per-task") or given.read("tres-per-task", _cpu_count)
    for_gpus = times(given.read("cpus-per-gpu"), gpus)
    cpus = max(for_gpus, tasks) if for_gpus else tasks * (cpus_per_task or 1)
    memory = (
        times(given.size("mem", _MIB), nodes or 1)
        or times(given.size("mem-per-cpu", _MIB), cpus)
        or times(given.size("mem-per-gpu", _MIB), gpus)
    )
    return given.request(nodes or (1 if tasks == 1 else None), cpus, gpus, memory, _named_types(options))


def gpus_by_type(resources: str) -> dict[str, int]:
    """The GPUs in a list such as `gpu:a100:2(S:0),tmp:9`. Those with no type are under the empty name."""
    counts: dict[str, int] = {}
    for resource in _REMARK.sub("", resources).split(","):
        if found := _GPU.fullmatch(resource.strip()):
            *kind, last = re.split("[:=]", found["rest"] or ":1")[1:]
            count = int(size(last)) if _COUNT.fullmatch(last) else None
            if count is None and (kind or not re.fullmatch(r"\w[\w.-]*", last)):
                raise ValueError(resource)
            if kind or count is None:
                name = (kind[0] if kind else last).lower().removeprefix("no_consume")
                counts[name] = counts.get(name, 0) + (1 if count is None else count)
            else:
                counts[""] = max(counts.get("", 0), count)
    return {name: count for name, count in counts.items() if count}


def gpu_count(resources: str) -> int:
    """In a list of TRES, such as `cpu=6,gres/gpu:a100=1,gres/gpu=1`, the count with no type is the total."""
    counts = gpus_by_type(resources)
    total = counts.pop("", 0)
    return max(total, sum(counts.values()))


def gpu_type(resources: str) -> str | None:
    """None unless all the GPUs in the list are of one type."""
    counts = gpus_by_type(resources)
    total = counts.pop("", 0)
    return only_type(counts) if total <= sum(counts.values()) else None


def _named_types(options: Mapping[str, str]) -> set[str]:
    """One option may give the type and another only a count, as in `--gpus=a100:4 --gpus-per-node=2`."""
    lists = [options[name] for name in ("gres", "tres-per-task") if name in options]
    for name in ("gpus", "gpus-per-node", "gpus-per-socket", "gpus-per-task"):
        if name in options:
            lists += [f"gpu:{part}" for part in options[name].split(",")]
    names: set[str] = set()
    for listed in lists:
        with suppress(ValueError):
            names.update(gpus_by_type(listed))
    return names - {""}


def _typed_count(text: str) -> int:
    """`2`, `a100:2,v100:1`, or `a100` for one."""
    counts = (part.rpartition(":")[2] for part in text.split(","))
    return sum(1 if count[:1].isalpha() and count != "all" else int(count) for count in counts)


def _cpu_count(resources: str) -> int | None:
    found = re.search(r"(?:^|,)cpu[=:](\d+)", resources)
    return int(found[1]) if found else None


def _least(text: str) -> int:
    """Of `2-4`, `2,4` or `1k`."""
    least = re.split("[-,]", text)[0].lower()
    return int(least[:-1]) * 1024 if least.endswith("k") else int(least)
