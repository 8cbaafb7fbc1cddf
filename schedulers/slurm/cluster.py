"""A live Slurm's partitions, down nodes, reservations and limits, as the simulator takes them."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime

from jobcast.errors import InputError
from jobcast.schedulers.slurm.controller import QueuedJob, Slurm, seconds_of
from jobcast.settings.forecast import Cluster, Partition, Reservation, RunningLimit

_DOWN = re.compile(r"down|drain|fail|inval|future|\*$")


@dataclass(frozen=True)
class _Node:
    name: str
    cpus: int
    gpus: int
    is_down: bool


def describe_cluster(slurm: Slurm, queue: Sequence[QueuedJob]) -> Cluster:
    pools = _pools(slurm.text("sinfo", "--all", "--Node", "--noheader", "--format=%R|%N|%c|%T|%G"))
    shown = {each["PartitionName"]: each for each in slurm.shown("partition")}
    partitions = {
        names[0]: _partition(nodes, [shown.get(name, {}) for name in names], names) for names, nodes in pools
    }
    throttles = {
        job.array: int(found[1])
        for job in queue
        if job.array and (found := re.search(r"%([1-9]\d*)", job.id))
    }
    limits: list[RunningLimit] = []
    with suppress(InputError):  # Without slurmdbd there is no QOS.
        limits = list(_limits(slurm))
    reservations = list(_reservations(slurm, pools))
    return Cluster(partitions=partitions, limits=limits, reservations=reservations, array_throttles=throttles)


def _pools(sinfo: str) -> list[tuple[list[str], set[_Node]]]:
    """Partitions that share a node are one pool, or that node would be counted twice."""
    members: dict[str, set[_Node]] = {}
    for line in sinfo.splitlines():
        partition, name, cpus, state, gres = line.split("|", 4)
        gpus = sum(int(count) for count in re.findall(r"\bgpu(?::[^:,(]+)?:(\d+)(?=[,(]|$)", gres))
        members.setdefault(partition, set()).add(
            _Node(name, int(cpus.rstrip("+")), gpus, bool(_DOWN.search(state)))
        )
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
    whole_nodes = all(each.get("OverSubscribe") == "EXCLUSIVE" for each in shown)
    return Partition(
        cpus=sum(node.cpus for node in nodes),
        gpus=sum(node.gpus for node in nodes) or None,
        down_cpus=sum(node.cpus for node in nodes if node.is_down),
        down_gpus=sum(node.gpus for node in nodes if node.is_down),
        whole_node_cpus=min(node.cpus for node in nodes) if whole_nodes else None,
        max_seconds=None if None in longest else max(seconds or 0 for seconds in longest),
        queues=names[1:],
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


def _limits(slurm: Slurm) -> Iterator[RunningLimit]:
    columns = "format=Name,MaxJobsPU,MaxTRESPU,MaxJobsPA,MaxTRESPA,GrpJobs,GrpTRES"
    for line in slurm.text("sacctmgr", "--noheader", "--parsable2", "show", "qos", columns).splitlines():
        qos, *values = line.split("|")
        for per, jobs, tres in zip(("user", "account", "qos"), values[::2], values[1::2], strict=True):
            caps = dict(re.findall(r"(?:^|,)(?:gres/)?(cpu|gpu)=(\d+)\b", tres))
            if jobs or caps:
                limit = {
                    "per": per,
                    "qos": qos,
                    "jobs": jobs or None,
                    "cpus": caps.get("cpu"),
                    "gpus": caps.get("gpu"),
                }
                yield RunningLimit.model_validate(limit)
