"""Whether a soft limit would get a job past a reservation, or past a rule that its request would break.

Slurm judges a waiting job by the limit in force. It also stops holding a job to MaxTime, MaxWall and GrpWall once an
operator has changed its limit. Every rule counts here, even one that another overrides, as in the prolog.
"""

import math
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from jobcast.schedulers.slurm.controller import Slurm
from jobcast.schedulers.slurm.queue import QueuedJob, seconds_of
from jobcast.schedulers.slurm.shortfalls import has_slurmdbd

_MEBIBYTES = {"K": 2**-10, "": 1, "M": 1, "G": 2**10, "T": 2**20, "P": 2**30}
_PERIODS = {"HOURLY": 3_600, "DAILY": 86_400, "WEEKDAY": 86_400, "WEEKEND": 86_400, "WEEKLY": 7 * 86_400}


@dataclass(eq=False)
class _Holder:
    """A QOS, an association, or one user or account within a QOS. `left` and `per_job` are in TRES minutes."""

    is_association: bool = False
    wall_minutes: float = math.inf
    has_group_wall: bool = False
    left: dict[str, float] = field(default_factory=dict)
    per_job: dict[str, float] = field(default_factory=dict)


@dataclass(frozen=True)
class _Reservation:
    """One with no nodes holds licences."""

    start: float
    nodes: str


class Rules:
    """Each kind is read from slurmctld when it is first needed. A job may start up to `margin_seconds` from `now`."""

    def __init__(
        self,
        slurm: Slurm,
        config: Mapping[str, str],
        queue: Sequence[QueuedJob],
        now: float,
        margin_seconds: float,
    ) -> None:
        self._slurm, self._config, self._queue = slurm, config, queue
        self._now, self._margin_seconds = now, margin_seconds
        self._hosts: dict[str, frozenset[str]] = {}

    def objection(self, job: QueuedJob) -> str | None:
        """Why this waiting job must keep its request."""
        request = (job.limit_seconds or math.inf) / 60
        holders = self._holders_of(job)
        if request > self.most_minutes(job):
            return "its request is over a MaxTime or MaxWall"
        if any(holder.has_group_wall for holder in holders):
            return "a soft limit would exempt it from a GrpWall"
        if any(holder.is_association and holder.wall_minutes < math.inf for holder in holders):
            return "its association has a MaxWall, which Slurm would make its limit after a requeue"
        if any(self._may_bind(holder, job) for holder in holders):
            return "its request may be over a limit on TRES minutes"
        if any(self._meets(reservation, job) for reservation in self._reservations):
            return "its request would meet a reservation"
        return None

    def most_minutes(self, job: QueuedJob) -> float:
        longest = (seconds_of(each.get("MaxTime", "")) or math.inf for each in self._partitions_of(job))
        walls = (holder.wall_minutes for holder in self._holders_of(job))
        return min(min(longest, default=math.inf) / 60, min(walls, default=math.inf))

    def shares_nodes(self, job: QueuedJob, partition: str) -> bool:
        return self._may_use(job, self._partitions.get(partition, {}).get("Nodes", ""))

    def _may_use(self, job: QueuedJob, nodes: str) -> bool:
        hosts = self._hosts_of(nodes)
        return not all(
            hosts.isdisjoint(self._hosts_of(each.get("Nodes", ""))) for each in self._partitions_of(job)
        )

    def _may_bind(self, holder: _Holder, job: QueuedJob) -> bool:
        """A shared limit counts if all the jobs that wait under it could reach it."""
        if not (holder.left or holder.per_job):
            return False
        own, demand = self._tres_minutes(job), self._demand[holder]
        return any(own[name] > most for name, most in holder.per_job.items()) or any(
            own[name] and demand[name] > left for name, left in holder.left.items()
        )

    def _meets(self, reservation: _Reservation, job: QueuedJob) -> bool:
        if reservation.start >= self._now + self._margin_seconds + (job.limit_seconds or math.inf):
            return False
        return self._may_use(job, reservation.nodes) if reservation.nodes else bool(job.licences)

    def _tres_minutes(self, job: QueuedJob) -> Mapping[str, float]:
        """Of one task. Where a partition gives whole nodes, a job is charged for more than it asks for."""
        amounts = defaultdict[str, float](float)
        for name, number, unit in re.findall(r"([^,=]+)=([\d.]+)([KMGTP]?)", job.tres):
            amounts[name] = float(number) * _MEBIBYTES[unit]
        node_cpus = max(map(_whole_node_cpus, self._partitions_of(job)), default=0)
        growth = max(1, node_cpus * amounts["node"] / max(amounts["cpu"], 1))
        minutes = (job.limit_seconds or 0) / 60
        for name in amounts:
            amounts[name] *= minutes * (1 if name == "node" else growth)
        return amounts

    @cached_property
    def _demand(self) -> dict[_Holder, dict[str, float]]:
        demand = defaultdict[_Holder, dict[str, float]](lambda: defaultdict(float))
        for job in self._queue:
            if job.is_waiting and (holders := [each for each in self._holders_of(job) if each.left]):
                for name, minutes in self._tres_minutes(job).items():
                    for holder in holders:
                        demand[holder][name] += minutes * job.tasks
        return demand

    def _partitions_of(self, job: QueuedJob) -> list[Mapping[str, str]]:
        return [self._partitions.get(name, {}) for name in job.partition.split(",")]

    def _holders_of(self, job: QueuedJob) -> list[_Holder]:
        holders, parents = self._accounting
        keys: list[tuple[str, ...]] = [
            ("association", job.account, job.user, partition) for partition in ("", *job.partition.split(","))
        ]
        account, seen = job.account, set[str]()
        while account and account not in seen:
            seen.add(account)
            keys.append(("association", account, "", ""))
            account = parents.get(account, "")
        for qos in {*job.qos.split(","), *(each.get("QoS", "") for each in self._partitions_of(job))}:
            keys += [("qos", qos), ("qos", qos, "PA", job.account), ("qos", qos, "PU", job.user)]
        return [holders[key] for key in keys if key in holders]

    def _hosts_of(self, nodes: str) -> frozenset[str]:
        if nodes not in self._hosts:
            is_empty = nodes in ("", "(null)")
            listed = "" if is_empty else self._slurm.text("scontrol", "show", "hostnames", nodes)
            self._hosts[nodes] = frozenset(listed.split())
        return self._hosts[nodes]

    @cached_property
    def _partitions(self) -> dict[str, dict[str, str]]:
        return {each["PartitionName"]: each for each in self._slurm.shown("partition")}

    @cached_property
    def _reservations(self) -> list[_Reservation]:
        """Those that are still to begin. Slurm already keeps other jobs off one that has begun, until it repeats."""
        found = []
        for shown in self._slurm.shown("reservation"):
            start = int(shown.get("StartTime", 0))
            if start <= self._now:
                flags = shown.get("Flags", "").split(",")
                start += min((_PERIODS[flag] for flag in flags if flag in _PERIODS), default=-start)
            if start:
                found.append(_Reservation(start, shown.get("Nodes", "").replace("(null)", "")))
        return found

    @cached_property
    def _accounting(self) -> tuple[dict[tuple[str, ...], _Holder], dict[str, str]]:
        """The holders, and each account's parent. slurmctld's own copy has the usage, and needs no slurmdbd."""
        if not has_slurmdbd(self._config):
            return {}, {}
        text = self._slurm.text("scontrol", "--oneliner", "show", "assoc_mgr", "flags=assoc,qos")
        parents = dict(
            re.findall(r"(?m)^ClusterName=\S* Account=(\S+) UserName= .*? ParentAccount=([^\s(]+)", text)
        )
        return dict(pair for line in text.splitlines() for pair in _holders_in(line)), parents


def _whole_node_cpus(partition: Mapping[str, str]) -> float:
    if partition.get("OverSubscribe") != "EXCLUSIVE" and partition.get("Exclusive") not in ("NODE", "TOPO"):
        return 0
    return int(partition.get("TotalCPUs", 0)) / max(int(partition.get("TotalNodes", 0)), 1)


def _holders_in(line: str) -> Iterator[tuple[tuple[str, ...], _Holder]]:
    if found := re.match(r"ClusterName=\S* Account=(\S+) UserName=([^\s(]*)\S* Partition=(\S*)", line):
        yield ("association", *found.groups()), _holder(line.partition(" Comment=")[0], is_association=True)
    elif found := re.match(r"QOS=([^\s(]+)", line):
        yield ("qos", found[1]), _holder(line, is_association=False)
        for name, kind, amounts in re.findall(
            r"([^\s(]+)\S*?=\{[^{}]*?MaxTRESRunMins(P[AU])=([^\s}]*)", line
        ):
            yield ("qos", found[1], kind, name), _Holder(left=_left(amounts))


def _holder(line: str, is_association: bool) -> _Holder:
    shown = dict(re.findall(r"(?:^| )(\w+)=(\S*)", line))
    running, wall = shown.get("GrpTRESRunMins", ""), shown.get("MaxWallPJ", "")
    promised = {name: float(used) for name, used in re.findall(r"([^,=]+)=\w+\((\d+)\)", running)}
    left = _left(running)
    for name, budget in _left(shown.get("GrpTRESMins", "")).items():
        left[name] = min(left.get(name, math.inf), budget - promised.get(name, 0))
    return _Holder(
        is_association=is_association,
        wall_minutes=int(wall) if wall.isdecimal() else math.inf,
        has_group_wall=shown.get("GrpWall", "")[:1].isdecimal(),
        left=left,
        per_job=_left(shown.get("MaxTRESMinsPJ", "")),
    )


def _left(amounts: str) -> dict[str, float]:
    """From `cpu=500(20),mem=N(7)`: each limit less its use."""
    found = re.findall(r"([^,=]+)=(\d+)(?:\((\d+)\))?", amounts)
    return {name: float(limit) - float(used or 0) for name, limit, used in found}
