"""A live Slurm's partitions, down nodes, reservations and limits, as the simulator takes them."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime

from jobcast.errors import InputError
from jobcast.schedulers.slurm.controller import Slurm
from jobcast.schedulers.slurm.queue import QueuedJob, seconds_of
from jobcast.settings.forecast import Cluster, Partition, Reservation, RunningLimit
from jobcast.settings.sizes import PartitionSize
from jobcast.targets import MIB

_DOWN = re.compile(r"down|drain|fail|inval|future|\*$")


@dataclass(frozen=True)
class _Node:
    name: str
    cpus: int
    memory_bytes: float
    gpus: int
    is_down: bool


def describe_cluster(slurm: Slurm, queue: Sequence[QueuedJob]) -> Cluster:
    options = "--all", "--local", "--Node", "--noheader", "--noconvert", "--format=%R|%N|%c|%m|%T|%G"
    members = _members(slurm.text("sinfo", *options))
    pools = _pools(members)
    shown = {each["PartitionName"]: each for each in slurm.shown("partition")}
    partitions = {
        names[0]: _partition(nodes, [shown.get(name, {}) for name in names], names) for names, nodes in pools
    }
    throttles = {
        job.array: int(found[1])
        for job in queue
        if job.array and (found := re.search(r"%([1-9]\d*)", job.id))
    }
    qos: list[list[str]] = []
    with suppress(InputError):  # Without slurmdbd there is no QOS.
        qos = slurm.listed("qos", "Name,Flags,MaxJobsPU,MaxTRESPU,MaxJobsPA,MaxTRESPA,GrpJobs,GrpTRES")
    return Cluster(
        partitions=partitions,
        sizes={name: _size(nodes, shown.get(name, {})) for name, nodes in members.items()},
        limits=[limit for name, _, *values in qos for limit in _limits(name, values)],
        reservations=list(_reservations(slurm, pools)),
        array_throttles=throttles,
        qos_over_max_seconds=[name for name, flags, *_ in qos if "PartitionTimeLimit" in flags.split(",")],
    )


def default_limits(slurm: Slurm) -> dict[str, int | None]:
    """For each partition, the limit in seconds of a job that asks for none."""
    return {
        each["PartitionName"]: seconds_of(each.get("DefaultTime", "")) or seconds_of(each.get("MaxTime", ""))
        for each in slurm.shown("partition")
    }


def _members(sinfo: str) -> dict[str, set[_Node]]:
    """The nodes of each partition that has any."""
    members: dict[str, set[_Node]] = {}
    for line in sinfo.splitlines():
        partition, name, cpus, mebibytes, state, gres = line.split("|", 5)
        if not name or not int(cpus.rstrip("+")):
            continue
        gpus = sum(int(count) for count in re.findall(r"\bgpu(?::[^:,(]+)?:(\d+)(?=[,(]|$)", gres))
        members.setdefault(partition, set()).add(
            _Node(
                name, int(cpus.rstrip("+")), MIB * int(mebibytes.rstrip("+")), gpus, bool(_DOWN.search(state))
            )
        )
    return members


def _pools(members: dict[str, set[_Node]]) -> list[tuple[list[str], set[_Node]]]:
    """Partitions that share a node are one pool, or that node would be counted twice."""
    pools: list[tuple[list[str], set[_Node]]] = []
    for partition, nodes in members.items():
        joined = [pool for pool in pools if pool[1] & nodes]
        names = [name for pool in joined for name in pool[0]] + [partition]
        pools = [pool for pool in pools if pool not in joined] + [
            (names, nodes.union(*(pool[1] for pool in joined)))
        ]
    return pools


def _partition(nodes: set[_Node], shown: list[dict[str, str]], names: list[str]) -> Partition:
    longest = [seconds_of(each.get("MaxTime", "")) for each in shown]
    whole_nodes = all(map(_gives_whole_nodes, shown))
    return Partition(
        cpus=sum(node.cpus for node in nodes),
        gpus=sum(node.gpus for node in nodes) or None,
        down_cpus=sum(node.cpus for node in nodes if node.is_down),
        down_gpus=sum(node.gpus for node in nodes if node.is_down),
        whole_node_cpus=min(node.cpus for node in nodes) if whole_nodes else None,
        max_seconds=None if None in longest else max(seconds or 0 for seconds in longest),
        queues=names[1:],
    )


def _gives_whole_nodes(shown: dict[str, str]) -> bool:
    """Slurm 26.05 says it with `Exclusive`, and earlier versions with `OverSubscribe`."""
    return shown.get("OverSubscribe") == "EXCLUSIVE" or shown.get("Exclusive") in ("NODE", "TOPO")


def _size(nodes: set[_Node], shown: dict[str, str]) -> PartitionSize:
    memory_bytes = max(node.memory_bytes for node in nodes)
    return PartitionSize(
        nodes=len(nodes),
        cpus=sum(node.cpus for node in nodes),
        gpus=sum(node.gpus for node in nodes),
        max_seconds=seconds_of(shown.get("MaxTime", "")),
        node_cpus=max(node.cpus for node in nodes),
        node_gpus=max(node.gpus for node in nodes),
        # A node with no RealMemory in slurm.conf is said to have 1 MiB.
        node_memory_bytes=memory_bytes if memory_bytes > MIB else None,
    )


def _reservations(slurm: Slurm, pools: list[tuple[list[str], set[_Node]]]) -> Iterator[Reservation]:
    for shown in slurm.shown("reservation"):
        if shown.get("Nodes", "(null)") in ("(null)", "") or int(shown["EndTime"]) <= int(shown["StartTime"]):
            continue
        reserved = set(slurm.text("scontrol", "show", "hostnames", shown["Nodes"]).split())
        start, end = (datetime.fromtimestamp(int(shown[key]), UTC) for key in ("StartTime", "EndTime"))
        stated = re.search(r"\bcpu=(\d+)", shown.get("TRES", ""))
        for names, nodes in pools:
            if own := [node for node in nodes if node.name in reserved]:
                cpus = sum(node.cpus for node in own)
                held = min(cpus, int(stated[1])) if stated else cpus
                gpus = sum(node.gpus for node in own) if held == cpus else 0
                name = shown["ReservationName"]
                yield Reservation(name=name, start=start, end=end, partition=names[0], cpus=held, gpus=gpus)


def _limits(qos: str, values: list[str]) -> Iterator[RunningLimit]:
    for per, jobs, tres in zip(("user", "account", "qos"), values[::2], values[1::2], strict=True):
        caps = dict(re.findall(r"(?:^|,)(?:gres/)?(cpu|gpu)=(\d+)\b", tres))
        if jobs or caps:
            limit = {"jobs": jobs or None, "cpus": caps.get("cpu"), "gpus": caps.get("gpu")}
            yield RunningLimit.model_validate({"per": per, "qos": qos} | limit)
