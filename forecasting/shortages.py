"""What a waiting job is short of at a snapshot's moment, and which limits hold it. No answer has a name in it."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

import numpy as np

from jobcast.forecasting.snapshot import Snapshot
from jobcast.jobs import Floats, Rows
from jobcast.simulation.priorities import opening_order
from jobcast.simulation.resources import MEMORY, NEXT_END, Resource
from jobcast.simulation.workload import Limits, Records, Workload, amounts_of


@dataclass(frozen=True)
class Lack:
    """Amounts are CPUs, bytes or GPUs. With `on_one_node`, enough is free in all, but no node has room."""

    resource: Literal["cpus", "memory", "gpus"]
    needed: float
    free: float
    gpu_type: str = ""
    on_one_node: bool = False


@dataclass(frozen=True)
class HeldBy:
    """A limit on running jobs that the job would go over."""

    per: Literal["user", "account", "qos", "queue", "array"]
    counted: Literal["jobs", "cpus", "gpus"]
    allowed: float
    in_use: float


@dataclass(frozen=True)
class Shortage:
    """`ahead` is how many eligible jobs come before it in its partition, among those that can start at all."""

    lacks: list[Lack]
    limits: list[HeldBy]
    ahead: int


def shortages_of(snapshot: Snapshot, rows: Iterable[int]) -> list[Shortage]:
    """For these places in the queue. A job with several partitions is judged in the one where it lacks least."""
    workload, carriers = snapshot.workload, snapshot.components.carriers
    owners, copies, limits = _copies(workload, len(carriers))
    free, needs = np.maximum(workload.free_at_beginning(), 0), amounts_of(copies)
    running = np.flatnonzero(workload.jobs["start"] <= workload.begin)
    held = workload.limits.take(running)
    in_use = np.bincount(held.ids.ravel(), held.amounts.ravel(), len(limits.allowances))
    ahead = _places_in_line(workload, owners, copies["partition"])

    def of_copy(copy: int) -> Shortage:
        number = copies["partition"][copy]
        reached = [
            HeldBy(*limits.kinds[limit], float(limits.allowances[limit]), float(in_use[limit]))
            for limit, amount in zip(limits.ids[copy], limits.amounts[copy], strict=True)
            if amount and in_use[limit] + amount > limits.allowances[limit]
        ]
        lacks = _lacks(needs[copy], free[number], workload.partitions[number], snapshot.resources)
        return Shortage(lacks, reached, int(ahead[copy]))

    def of_job(row: int) -> Shortage:
        if np.isfinite(workload.jobs["start"][row]):
            return Shortage([], [], 0)
        own = range(*np.searchsorted(owners, [carriers[row], carriers[row] + 1]))
        return min(map(of_copy, own), key=lambda each: (len(each.lacks) + len(each.limits), each.ahead))

    return [of_job(row) for row in rows]


def _copies(workload: Workload, size: int) -> tuple[Rows, Records, Limits]:
    """The first `size` jobs, once for each partition that they may run in, and whose each copy is."""
    queue = workload.take(np.arange(size))
    if (others := queue.alternatives) is None:
        return np.arange(size), queue.jobs, queue.limits
    places = others.rows + 1
    limits = queue.limits.inserted(places, others.limits.ids, others.limits.amounts)
    return np.insert(np.arange(size), places, others.rows), np.insert(queue.jobs, places, others.jobs), limits


def _places_in_line(workload: Workload, owners: Rows, partitions: Rows) -> Rows:
    ranks = np.argsort(opening_order(workload))[owners]
    is_eligible = np.isnan(workload.jobs["start"]) & (workload.jobs["release"] <= workload.begin)
    in_line = is_eligible[owners] & ~np.isin(owners, workload.dependencies[:, 0])
    ahead = np.zeros(len(owners), dtype=np.int64)
    for number in np.unique(partitions):
        own = partitions == number
        ahead[own] = np.searchsorted(np.unique(ranks[own & in_line]), ranks[own])
    return ahead


def _lacks(needs: Floats, free: Floats, partition: np.void, columns: list[Resource]) -> list[Lack]:
    (cpus, gpus, *further), (free_cpus, free_gpus, *free_further) = needs.tolist(), free.tolist()
    amounts = dict(zip(columns, zip(further, free_further, strict=True), strict=True))
    short = {column: pair for column, pair in amounts.items() if pair[0] > pair[1]}
    free_cpus = min(
        [free_cpus, *(left for column, (_, left) in short.items() if column.kind == "queue_cpus")]
    )
    lacks = [Lack("cpus", cpus, free_cpus)] if cpus > free_cpus else []
    if MEMORY in short:
        lacks.append(Lack("memory", *short[MEMORY]))
    elif not lacks and _fits_no_node(amounts, short, partition, columns):
        lacks.append(Lack("memory", *amounts[MEMORY], on_one_node=True))
    typed = [
        Lack("gpus", needed, min(left, free_gpus), column.name)
        for column, (needed, left) in amounts.items()
        if column.kind == "gpu_type" and needed > min(left, free_gpus)
    ]
    return lacks + (typed or ([Lack("gpus", gpus, free_gpus)] if gpus > free_gpus else []))


def _fits_no_node(
    amounts: dict[Resource, tuple[float, float]],
    short: dict[Resource, tuple[float, float]],
    partition: np.void,
    columns: list[Resource],
) -> bool:
    """By the slots. Or else the scheduler finds no room, and the job needs more than the average node has free."""
    if any(column.kind == "slots" for column in short):
        return True
    if NEXT_END not in short or (halves := Resource("slots")) not in columns:
        return False
    needed, free = amounts[MEMORY]
    return bool(needed > free / (partition["resources"][columns.index(halves)] / 2))
