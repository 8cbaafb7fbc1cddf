"""Changes to try in a simulation, as people type them, and the cluster that they lead to."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any, Literal, Self

from jobcast.errors import JobcastError
from jobcast.ingest.batches import RowError
from jobcast.ingest.parsing.durations import SLURM, duration
from jobcast.pipeline.simulate.caps import UNITS, UserCap, in_words
from jobcast.settings.forecast import Cluster, Partition
from jobcast.simulation.cluster import gpus_of
from jobcast.units import format_duration

MOST = 10**9
_AMOUNT = re.compile(r"(?P<sign>[+-]?)(?:(?P<count>[0-9]{1,12})|(?P<percent>[0-9]{1,6}(?:\.[0-9]{1,6})?) ?%)")
_WITH_UNIT = re.compile(r"(?P<number>[0-9]{1,9}(?:\.[0-9]{1,6})?) ?(?P<unit>d|days?|h|hours?|m|min|minutes?)")
_UNIT_SECONDS = {"d": 86_400, "h": 3600, "m": 60}


@dataclass(frozen=True)
class Resize:
    """The new count is the old one times `factor`, plus `added`. With no `partition`, all change in proportion.

    With `in_nodes`, the user typed it as a number of nodes, which the simulator counts as CPUs.
    """

    counted: Literal["cpus", "gpus"]
    partition: str | None
    factor: float
    added: int
    in_nodes: bool = False

    @classmethod
    def parse(cls, flag: Literal["cpus", "gpus", "nodes"], text: str) -> Self:
        partition, amount = _split(text)
        if not (found := _AMOUNT.fullmatch(amount)) or (found["percent"] and not found["sign"]):
            raise JobcastError(
                f"--{flag} {text!r} is not a number of {flag if flag == 'nodes' else UNITS[flag]}. "
                "Write it like 512, +64, -10% or gpu=+64."
            )
        if found["percent"]:
            factor, added = 1 + float(found["sign"] + found["percent"]) / 100, 0
        else:
            factor, added = 1 if found["sign"] else 0, int(found["sign"] + found["count"])
        return cls("cpus" if flag == "nodes" else flag, partition, factor, added, flag == "nodes")

    def applied(self, cluster: Cluster) -> tuple[Cluster, str]:
        """Also its label. Memory grows and shrinks with the CPUs."""
        flag, names = "nodes" if self.in_nodes else self.counted, [*cluster.partitions]
        if self.partition is not None:
            names = [_partition_named(self.partition, cluster, flag)]
        counts = {name: count for name in names if (count := self._count(cluster.partitions[name]))}
        place = self.partition or "the cluster"
        if not (old := sum(counts.values())):
            raise JobcastError(
                f"--gpus has nothing to change: {place} has no GPUs, and no job there used one."
            )
        if not len(counts) <= (new := round(old * self.factor) + self.added) <= MOST:
            raise JobcastError(
                f"--{flag} would give {place} {in_words(new, self.counted, cluster)}, where it has {old:,}. "
                f"It needs from {len(counts)} to {MOST:,}."
            )
        partitions, sizes = dict(cluster.partitions), dict(cluster.sizes)
        for name, count in _shared_out(new, counts).items():
            ratio = count / counts[name]
            partitions[name] = partitions[name].model_copy(
                update=self._scaled(partitions[name], count, ratio)
            )
            for queue in {name, *partitions[name].queues} & set(sizes):
                fields = ("cpus", "nodes") if self.counted == "cpus" else ("gpus",)
                own = {field: getattr(sizes[queue], field) for field in fields}
                sizes[queue] = sizes[queue].model_copy(
                    update={field: max(round(has * ratio), 1) for field, has in own.items() if has}
                )
        where = f" in {self.partition}" if self.partition else ""
        label = f"{in_words(new, self.counted, cluster)}{where} ({new - old:+,})"
        return cluster.model_copy(update={"partitions": partitions, "sizes": sizes}), label

    def _count(self, partition: Partition) -> int:
        return partition.cpus if self.counted == "cpus" else gpus_of(partition)

    def _scaled(self, partition: Partition, count: int, ratio: float) -> dict[str, Any]:
        if self.counted == "cpus":
            return {"cpus": count, "memory_bytes": partition.memory_bytes and partition.memory_bytes * ratio}
        types = {name: has for name, has in partition.gpu_types.items() if has}
        typed = max(round(sum(types.values()) * ratio), len(types))
        return {"gpus": count, "gpu_types": _shared_out(typed, types)}


@dataclass(frozen=True)
class TimeLimit:
    """`queue` is a partition of the cluster, or a queue of the log. With none, the limit holds for all."""

    queue: str | None
    seconds: float

    @classmethod
    def parse(cls, text: str) -> Self:
        queue, written = _split(text)
        if found := _WITH_UNIT.fullmatch(written.lower()):
            seconds = float(found["number"]) * _UNIT_SECONDS[found["unit"][0]]
        else:
            try:
                seconds = duration(written, SLURM)
            except RowError:
                seconds = 0
        if not 60 <= seconds <= MOST:
            raise JobcastError(
                f"--time-limit {text!r} is not a time of a minute or more. "
                "Write it like 12h, 2d, 1-12:00:00 or gpu=12h."
            )
        return cls(queue, round(seconds))

    def applied(self, cluster: Cluster, queues: Collection[str]) -> tuple[Cluster, str]:
        """Only a longer limit changes the cluster, which then lets more jobs in. A shorter one changes the jobs."""
        known = {*cluster.partitions, *cluster.sizes, *queues}
        if self.queue is not None and self.queue not in known:
            raise JobcastError(f"--time-limit: there is no partition {self.queue!r}. {_choices(known)}")

        def raised(places: dict[str, Any]) -> dict[str, Any]:
            return places | {
                name: each.model_copy(update={"max_seconds": max(each.max_seconds, self.seconds)})
                for name, each in places.items()
                if each.max_seconds and self.queue in (None, name)
            }

        update = {"partitions": raised(cluster.partitions), "sizes": raised(cluster.sizes)}
        label = f"time limit {format_duration(self.seconds)}{f' in {self.queue}' if self.queue else ''}"
        return cluster.model_copy(update=update), label


Change = Resize | TimeLimit | UserCap
# Changes that are made together.
WhatIf = tuple[Change, ...]


def parse_what_ifs(
    cpus: Sequence[str] = (),
    gpus: Sequence[str] = (),
    time_limits: Sequence[str] = (),
    user_caps: Sequence[str] = (),
    together: bool = False,
    nodes: Sequence[str] = (),
) -> list[WhatIf]:
    changes: list[Change] = [Resize.parse("cpus", text) for text in cpus]
    changes += [Resize.parse("nodes", text) for text in nodes]
    changes += [Resize.parse("gpus", text) for text in gpus]
    changes += [*map(TimeLimit.parse, time_limits), *map(_parse_cap, user_caps)]
    changes = list(dict.fromkeys(changes))
    if together and not changes:
        raise JobcastError("--together needs what-ifs: --cpus, --nodes, --gpus, --time-limit or --user-cap.")
    return [tuple(changes)] if together else [(change,) for change in changes]


def _parse_cap(text: str) -> UserCap:
    name, most = _split(text)
    in_nodes = (name := (name or "").lower()) == "nodes"
    for counted in UNITS:
        if counted == ("cpus" if in_nodes else name) and re.fullmatch("[0-9]{1,9}", most) and int(most):
            return UserCap(counted, int(most), in_nodes)
    raise JobcastError(
        f"--user-cap {text!r} is not a cap of 1 or more. Write it like jobs=8, cpus=512 or gpus=4."
    )


def _split(text: str) -> tuple[str | None, str]:
    name, _, value = text.rpartition("=")
    return name.strip() or None, value.strip()


def _partition_named(name: str, cluster: Cluster, flag: str) -> str:
    if name in cluster.partitions:
        return name
    for other, partition in cluster.partitions.items():
        if name in partition.queues:
            raise JobcastError(
                f"--{flag}: {name} shares its nodes with the partition {other}. Name that one."
            )
    is_pooled = [each.queues for each in cluster.partitions.values()] == [["*"]]
    cure = (
        "The cluster is simulated as one pool. Leave the name out, or describe the partitions in the settings."
        if is_pooled
        else _choices(cluster.partitions)
    )
    raise JobcastError(f"--{flag}: there is no partition {name!r}. {cure}")


def _choices(names: Collection[str]) -> str:
    return f"Choose from: {', '.join(sorted(names)[:50])}."


def _shared_out(total: int, weights: dict[str, int]) -> dict[str, int]:
    """In proportion to the weights, with at least 1 for each, and exactly `total` in all."""
    shares, weight_left = {}, sum(weights.values())
    for place, name in enumerate(sorted(weights, key=weights.__getitem__), start=1):
        shares[name] = min(max(round(total * weights[name] / weight_left), 1), total - (len(weights) - place))
        total, weight_left = total - shares[name], weight_left - weights[name]
    return shares
