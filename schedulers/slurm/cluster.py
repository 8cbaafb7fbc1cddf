"""A live Slurm's partitions, down nodes, reservations, limits and priorities, as the simulator takes them."""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import lru_cache

from jobcast.errors import InputError
from jobcast.ingest.requests.slurm import gpus_by_type
from jobcast.schedulers.slurm.controller import Slurm
from jobcast.schedulers.slurm.priority import priority_of
from jobcast.schedulers.slurm.queue import QueuedJob, seconds_of
from jobcast.schedulers.slurm.shortfalls import has_slurmdbd
from jobcast.settings.forecast import Cluster, FairShare, Partition, Reservation, RunningLimit
from jobcast.settings.sizes import PartitionSize
from jobcast.targets import MIB

_DOWN = re.compile(r"down|drain|fail|inval|future|\*$")
_WITHHELD = re.compile(r"(?i)permission denied|cannot be run")
_SINFO = ("--all", "--local", "--Node", "--noheader", "--noconvert", "--format=%R|%N|%c|%m|%T|%G")
# What a partition shows if anyone may use it.
_OPEN = {
    **dict.fromkeys(("AllowGroups", "AllowAccounts", "AllowQos"), "ALL"),
    **dict.fromkeys(("RootOnly", "ReqResv", "Hidden"), "NO"),
    **dict.fromkeys(("DenyAccounts", "DenyQos"), "(null)"),
}

Shown = Mapping[str, str]


@dataclass(frozen=True)
class _Node:
    """`gpu_types` are pairs of a type, which may be empty, and a count."""

    name: str
    cpus: int
    memory_bytes: float
    gpu_types: tuple[tuple[str, int], ...]
    is_down: bool

    @property
    def gpus(self) -> int:
        return sum(count for _, count in self.gpu_types)


def describe_cluster(
    slurm: Slurm, queue: Sequence[QueuedJob], config: Shown, fair_shares: Sequence[FairShare] = ()
) -> Cluster:
    """`config` is from `scontrol show config`. What Slurm keeps from this user is left out."""
    members: dict[str, set[_Node]] = {}
    shown: dict[str, Shown] = {}
    reservations: list[Reservation] = []
    with _unless_withheld():
        members = _members(slurm.text("sinfo", *_SINFO))
    with _unless_withheld():
        shown = {each["PartitionName"]: each for each in slurm.shown("partition")}
    pools = _pools(members)
    with _unless_withheld():
        reservations = list(_reservations(slurm, pools))
    partitions = {
        names[0]: _partition(nodes, [shown.get(name, {}) for name in names], names, config)
        for names, nodes in pools
    }
    throttles = {
        job.array: int(found[1])
        for job in queue
        if job.array and (found := re.search(r"%([1-9]\d*)", job.id))
    }
    qos: list[list[str]] = []
    if has_slurmdbd(config):
        with suppress(InputError):  # The queue is still read while slurmdbd is down.
            qos = slurm.listed("qos", "Name,Flags,MaxJobsPU,MaxTRESPU,MaxJobsPA,MaxTRESPA,GrpJobs,GrpTRES")
    return Cluster(
        partitions=partitions,
        sizes={name: _size(nodes, shown.get(name, {})) for name, nodes in members.items()},
        limits=[limit for name, _, *values in qos for limit in _limits(name, values)],
        reservations=reservations,
        array_throttles=throttles,
        qos_over_max_seconds=[name for name, flags, *_ in qos if "PartitionTimeLimit" in flags.split(",")],
        priority=priority_of(config).model_copy(update={"fair_shares": list(fair_shares)}),
    )


@contextmanager
def _unless_withheld() -> Iterator[None]:
    """PrivateData, or a command that is not installed, must not stop a poll. Any other failure is an error."""
    try:
        yield
    except InputError as error:
        if not _WITHHELD.search(error.cause):
            raise


def default_limits(slurm: Slurm) -> dict[str, int | None]:
    """For each partition, the limit in seconds of a job that asks for none."""
    return {each["PartitionName"]: _default_limit(each) for each in slurm.shown("partition")}


def _default_limit(shown: Shown) -> int | None:
    return seconds_of(shown.get("DefaultTime", "")) or seconds_of(shown.get("MaxTime", ""))


def _members(sinfo: str) -> dict[str, set[_Node]]:
    """The nodes of each partition that has any."""
    members: dict[str, set[_Node]] = {}
    for line in sinfo.splitlines():
        partition, name, cpus, mebibytes, state, gres = line.split("|", 5)
        if not name or not int(cpus.rstrip("+")):
            continue
        amounts = int(cpus.rstrip("+")), MIB * int(mebibytes.rstrip("+"))
        node = _Node(name, *amounts, _node_gpus(gres), bool(_DOWN.search(state)))
        members.setdefault(partition, set()).add(node)
    return members


@lru_cache(256)
def _node_gpus(gres: str) -> tuple[tuple[str, int], ...]:
    try:
        return tuple(gpus_by_type(gres).items())
    except ValueError:
        return ()


def _gpu_types(nodes: Collection[_Node]) -> dict[str, int]:
    counts = Counter[str]()
    for node in nodes:
        for name, count in node.gpu_types:
            counts[name] += count
    return {name: counts[name] for name in sorted(counts) if name}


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


def _partition(nodes: set[_Node], shown: Sequence[Shown], names: list[str], config: Shown) -> Partition:
    longest = [seconds_of(each.get("MaxTime", "")) for each in shown]
    whole_nodes = all(map(_gives_whole_nodes, shown))
    down = [node for node in nodes if node.is_down]
    partition = Partition(
        cpus=sum(node.cpus for node in nodes),
        gpus=sum(node.gpus for node in nodes) or None,
        gpu_types=_gpu_types(nodes),
        down_cpus=sum(node.cpus for node in down),
        down_gpus=sum(node.gpus for node in down),
        down_gpu_types=_gpu_types(down),
        whole_node_cpus=min(node.cpus for node in nodes) if whole_nodes else None,
        max_seconds=None if None in longest else max(seconds or 0 for seconds in longest),
        queues=names[1:],
    )
    if not _largest_memory(nodes) or not any(_schedules_memory(each, config) for each in shown):
        return partition
    # Of several, the smallest: another partition's default must not make a job too large.
    defaults = [_default_memory_per_cpu(each, config) for each in shown]
    memory = {
        "memory_bytes": sum(node.memory_bytes for node in nodes),
        "down_memory_bytes": sum(node.memory_bytes for node in down),
        "node_memory_bytes": _largest_memory(nodes),
        "default_memory_per_cpu_bytes": min(filter(None, defaults), default=None),
    }
    return partition.model_copy(update=memory)


def _largest_memory(nodes: set[_Node]) -> float | None:
    """A node with no RealMemory in slurm.conf is said to have 1 MiB."""
    largest = max(node.memory_bytes for node in nodes)
    return largest if largest > MIB else None


def _schedules_memory(shown: Shown, config: Shown) -> bool:
    """A partition's own SelectTypeParameters take the place of the cluster's."""
    own = shown.get("SelectTypeParameters", "NONE").upper()
    return "MEMORY" in (own if "CR_" in own else config.get("SelectTypeParameters", "").upper())


def _default_memory_per_cpu(shown: Shown, config: Shown) -> float | None:
    """None if the default is for each node. A partition with no default has the cluster's."""
    for settings in (shown, config):
        for name in ("DefMemPerCPU", "DefMemPerNode"):
            if (mebibytes := settings.get(name, "").strip()).isdecimal() and int(mebibytes):
                return MIB * int(mebibytes) if name == "DefMemPerCPU" else None
    return None


def _gives_whole_nodes(shown: Shown) -> bool:
    """Slurm 26.05 says it with `Exclusive`, and earlier versions with `OverSubscribe`."""
    return shown.get("OverSubscribe") == "EXCLUSIVE" or shown.get("Exclusive") in ("NODE", "TOPO")


def _size(nodes: set[_Node], shown: Shown) -> PartitionSize:
    return PartitionSize(
        nodes=len(nodes),
        cpus=sum(node.cpus for node in nodes),
        gpus=sum(node.gpus for node in nodes),
        max_seconds=seconds_of(shown.get("MaxTime", "")),
        node_cpus=max(node.cpus for node in nodes),
        node_gpus=max(node.gpus for node in nodes),
        node_memory_bytes=_largest_memory(nodes),
        gpu_types=_gpu_types(nodes),
        default_seconds=_default_limit(shown),
        is_default=shown.get("Default") == "YES",
        is_up=shown.get("State", "UP") == "UP",
        # FORCE:1 shares only with the jobs that a preemption has suspended.
        is_oversubscribed=bool(re.fullmatch(r"FORCE(?!:1$).*", shown.get("OverSubscribe", ""))),
        is_open=all(shown.get(name, value) == value for name, value in _OPEN.items()) if shown else None,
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
