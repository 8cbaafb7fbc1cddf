"""Turns a cluster's description and rows of a job table into what the simulator counts."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cache
from typing import Literal

import numpy as np
import pandas as pd

from jobcast.fitting import TOTAL_COLUMNS, excess_of, total_needs
from jobcast.jobs import Floats, Mask, Rows, Submissions, Texts, cores, is_running
from jobcast.settings.forecast import Cluster, Partition
from jobcast.simulation.slots import Nodes
from jobcast.simulation.workload import LimitKind, Limits
from jobcast.targets import MIN_JOBS

UNKNOWN_QUEUE = -1
# A request for this many times what was ever in use is a mistake, and no sign of a larger machine.
_UNLIKELY_FACTOR = 10
_COUNTED: tuple[Literal["jobs", "cpus", "gpus"], ...] = ("jobs", "cpus", "gpus")


@dataclass(frozen=True)
class Needs:
    """`partition` is a place in the cluster's partitions, or `UNKNOWN_QUEUE`.

    `queue` is the name that leads there, or empty if the job names several places.
    """

    partition: Rows
    queue: Texts
    cpus: Floats
    gpus: Floats
    memory_bytes: Floats


def peak_in_use(starts: Floats, ends: Floats, amounts: Floats) -> float:
    """The most that jobs held at once. At one instant, ends come before starts."""
    order = np.argsort(np.append(ends, starts), kind="stable")
    return float(np.append(-amounts, amounts)[order].cumsum().max(initial=0))


def peak_cpus(jobs: pd.DataFrame) -> int:
    """The least that the machine can have, by its log: the most in use at once, or the largest likely request."""
    has_run = ((jobs["start"].notna() & jobs["end"].notna()) | is_running(jobs)).to_numpy()
    ran = jobs.loc[has_run, ["start", "end", "nodes", "cpus", "allocated_cpus"]]
    held = np.fmax(cores(ran), np.fmax(ran["nodes"].to_numpy(), 1) * np.isnan(cores(ran)))
    peak = np.maximum(peak_in_use(ran["start"].to_numpy(), ran["end"].fillna(np.inf).to_numpy(), held), 1)
    likely = has_run | (jobs["cpus"] <= _UNLIKELY_FACTOR * peak) | (len(ran) < MIN_JOBS)
    return int(np.fmax(peak, jobs["cpus"][likely].max()))


def pooled(cluster: Cluster, cpus: int) -> Cluster:
    return cluster.model_copy(update={"partitions": {"all": Partition(cpus=cpus, queues=["*"])}})


def without_todays_state(cluster: Cluster) -> Cluster:
    """The cluster for a past moment: with no node down, no array throttled, and no fair-share factor known."""
    whole = {"down_cpus": 0, "down_gpus": 0, "down_memory_bytes": 0, "down_gpu_types": {}}
    partitions = {name: each.model_copy(update=whole) for name, each in cluster.partitions.items()}
    shares = [each.model_copy(update={"factor": None}) for each in cluster.priority.fair_shares]
    priority = cluster.priority.model_copy(update={"fair_shares": shares})
    return cluster.model_copy(update={"partitions": partitions, "array_throttles": {}, "priority": priority})


def gpus_of(partition: Partition) -> int:
    return max(partition.gpus or 0, sum(partition.gpu_types.values()))


def in_service(partition: Partition) -> tuple[int, int]:
    """The CPUs and GPUs that are not down."""
    down_gpus = max(partition.down_gpus, sum(partition.down_gpu_types.values()))
    return max(partition.cpus - partition.down_cpus, 0), max(gpus_of(partition) - down_gpus, 0)


def memory_in_service(partition: Partition) -> float:
    return max(float(np.floor((partition.memory_bytes or 0) - partition.down_memory_bytes)), 0)


def own_cpus(queue: str, partition: Partition, cluster: Cluster) -> int | None:
    """Those of a queue that has only some of its partition's nodes."""
    cpus = cluster.sizes[queue].cpus if queue in cluster.sizes else None
    return cpus if cpus and cpus < partition.cpus else None


def _is_part(queue: str, partition: Partition, cluster: Cluster) -> bool:
    """Whether the queue has only some of its partition's nodes: by their CPUs, or else by their kind."""
    if (size := cluster.sizes.get(queue)) is None:
        return False
    return size.cpus < partition.cpus if size.cpus else bool(size.node_memory_bytes or size.gpu_types)


def choices_of(jobs: Submissions, cluster: Cluster, free: Mask) -> tuple[Submissions, Rows]:
    """Each job that is `free` to choose has a row for each partition that it names. Also whose each row is."""
    jobs = _without_too_small(jobs, cluster, free)
    codes, queues = pd.factorize(jobs.queue)
    named = [[name for _, name in places] for places in _places_named(queues, cluster)]
    counts = np.where(free, np.array([len(names) for names in named], dtype=np.int64)[codes], 1)
    owners = np.repeat(np.arange(len(jobs)), counts)
    if len(owners) == len(jobs):
        return jobs, owners
    choices = jobs.take(owners)
    choices.queue[counts[owners] > 1] = [name for code in codes[counts > 1] for name in named[code]]
    return choices, owners


def _without_too_small(jobs: Submissions, cluster: Cluster, waiting: Mask) -> Submissions:
    """Takes from each job's list the partitions that cannot run it, unless that would leave none.

    Partitions that share nodes are one pool to the simulator, with the size of them all.
    Single nodes are not compared, since a waiting job's number of nodes may be only the scheduler's guess.
    """
    if not cluster.sizes:
        return jobs
    sizes = {name: size.model_dump(exclude_none=True) for name, size in cluster.sizes.items()}

    @cache
    def fitting(listed: str, *needs: tuple[str, float]) -> str:
        names = [
            name for name in listed.split(",") if not excess_of(dict(needs), sizes.get(name.strip(), {}))
        ]
        return ",".join(names) or listed

    queues = jobs.queue.copy()
    # NaN equals nothing, so it would keep the cache from finding a job alike.
    columns = {name: np.nan_to_num(getattr(jobs, name)) for name in TOTAL_COLUMNS}
    for row in np.flatnonzero(waiting).tolist():
        if "," in queues[row]:
            needs = total_needs({name: column[row] for name, column in columns.items()}, cluster)
            queues[row] = fitting(queues[row], *needs.items())
    return replace(jobs, queue=queues)


def _places_named(queues: Iterable[str], cluster: Cluster) -> list[list[tuple[int, str]]]:
    """For each list of queues, its partitions in order, each with the first name that leads there.

    A queue that has only some of its partition's nodes is a place of its own.
    """
    partitions = list(cluster.partitions.values())
    numbers = {queue: n for n, each in enumerate(partitions) for queue in each.queues}
    numbers |= {name: number for number, name in enumerate(cluster.partitions)}
    others = numbers.get("*", UNKNOWN_QUEUE)
    numbers[""] = max(others, 0)
    found = []
    for queue in queues:
        places: dict[int | str, tuple[int, str]] = {}
        for name in sorted(map(str.strip, queue.split(",")), key=lambda name: name not in numbers):
            if (number := numbers.get(name, others)) != UNKNOWN_QUEUE:
                is_part = _is_part(name, partitions[number], cluster)
                places.setdefault(name if is_part else number, (number, name))
        found.append(list(places.values()) or [(UNKNOWN_QUEUE, queue)])
    return found


def needs_of(jobs: Submissions, cluster: Cluster) -> Needs:
    """A job that names several queues takes the first that is known, and one that names none the first."""
    codes, queues = pd.factorize(jobs.queue)
    named = _places_named(queues, cluster)
    numbers = np.array([places[0][0] for places in named], dtype=np.int64)[codes]
    names = np.array([places[0][1] if len(places) == 1 else "" for places in named], dtype=object)[codes]
    cpus, gpus, memory = _asked_cpus(jobs), np.nan_to_num(jobs.gpus), np.zeros(len(jobs))
    for number, (name, partition) in enumerate(cluster.partitions.items()):
        own = numbers == number
        if partition.gpus is None and not partition.gpu_types:
            gpus[own] = 0
        memory[own] = _memory_bytes(jobs.requested_memory_bytes[own], cpus[own], partition)
        if nodes := Nodes.of(name, cluster):
            # Slurm lists `--mem=0` as if all of a job's nodes were like the first, which may be the largest.
            fits = own & (jobs.nodes <= nodes.count) & (memory <= jobs.nodes * nodes.memory_bytes)
            memory[fits] = np.minimum(memory[fits], memory_in_service(partition))
        if node_cpus := partition.whole_node_cpus:
            for_memory = np.ceil(memory[own] / (partition.node_memory_bytes or np.inf))
            least = np.maximum(cpus[own], node_cpus * np.fmax(for_memory, jobs.nodes[own]))
            has = [own_cpus(places[0][1], partition, cluster) or partition.cpus for places in named]
            # Where nodes differ, `node_cpus` is the smallest. Rounding up to it must not make a job too large.
            most = np.maximum(least, np.array(has)[codes[own]])
            cpus[own] = np.minimum(node_cpus * np.ceil(least / node_cpus), most)
    return Needs(numbers, names, cpus, gpus, memory)


def partition_shares(jobs: Submissions, cluster: Cluster) -> Floats:
    """How much of its partition each job takes: of the CPUs or of the GPUs, whichever is more, and at most all."""
    needs = needs_of(jobs, cluster)
    # The last row is for `UNKNOWN_QUEUE`.
    sizes = [*((each.cpus, gpus_of(each)) for each in cluster.partitions.values()), (cluster.cpus, 0)]
    cpus, gpus = np.array(sizes, dtype=np.float64)[needs.partition].T
    shares: Floats = np.maximum(
        needs.cpus / np.maximum(cpus, 1), needs.gpus / np.where(gpus > 0, gpus, np.inf)
    )
    return np.minimum(shares, 1)


def _memory_bytes(asked: Floats, cpus: Floats, partition: Partition) -> Floats:
    """A job that asks for none gets the default. With no default, it counts as having its CPUs' share."""
    if not (total := partition.memory_bytes):
        return np.zeros(len(asked))
    # A guess alone must never make a job too large.
    guess = np.minimum(cpus * total / partition.cpus, memory_in_service(partition))
    if partition.default_memory_per_cpu_bytes:
        guess = cpus * partition.default_memory_per_cpu_bytes
    # Sums of whole bytes are exact, as long as no amount is absurd.
    needed: Floats = np.floor(np.minimum(np.where(asked > 0, asked, guess), 2 * total))
    return needed


def over_time_limit(jobs: Submissions, needs: Needs, cluster: Cluster) -> Mask:
    """The jobs that ask for more time than their partition or their own queue allows, with no QOS for that."""
    codes, queues = pd.factorize(needs.queue)
    of_queues = [cluster.sizes[name].max_seconds if name in cluster.sizes else None for name in queues]
    of_partitions = [*(each.max_seconds for each in cluster.partitions.values()), None]
    longest = np.fmin(np.array(of_queues, float)[codes], np.array(of_partitions, float)[needs.partition])
    over: Mask = (jobs.requested_seconds > longest) & ~np.isin(jobs.qos, cluster.qos_over_max_seconds)
    return over


def limits_of(jobs: Submissions, cpus: Floats, cluster: Cluster, throttles: Mapping[str, int]) -> Limits:
    allowances: list[float] = []
    kinds: list[LimitKind] = []
    ids, amounts = [], []

    def add(kind: LimitKind, codes: Rows, used: Floats, allowed: list[float]) -> None:
        if used.any():
            ids.append(codes + len(allowances))
            amounts.append(used)
            allowances.extend(allowed)
            kinds.extend([kind] * len(allowed))

    for limit in cluster.limits:
        codes, holders = pd.factorize(getattr(jobs, limit.per))
        bound = getattr(jobs, limit.per) != ""
        for column in ("user", "account", "qos", "queue"):
            if getattr(limit, column) is not None:
                bound &= getattr(jobs, column) == getattr(limit, column)
        for counted, used in zip(_COUNTED, (1.0, cpus, np.nan_to_num(jobs.gpus)), strict=True):
            if (allowed := getattr(limit, counted)) is not None:
                add(LimitKind(limit.per, counted), codes, bound * used, [allowed] * len(holders))
    if throttles:
        codes, arrays = pd.factorize(jobs.array_id)
        most = np.array([throttles.get(array, 0) for array in arrays], dtype=np.float64)
        add(LimitKind("array", "jobs"), codes, np.sign(most[codes]), most.tolist())
    if not ids:
        return Limits.none(len(jobs))
    # A site may have a limit for each user, of which a job meets few: the simulator gets only those.
    table = np.column_stack(amounts)
    met = np.argsort(table == 0, axis=1, kind="stable")[:, : (table > 0).sum(axis=1).max()]
    kept_ids = np.take_along_axis(np.column_stack(ids), met, axis=1)
    kept_amounts = np.take_along_axis(table, met, axis=1)
    return Limits(np.array(allowances, dtype=np.float64), kept_ids, kept_amounts, kinds)


def _asked_cpus(jobs: Submissions) -> Floats:
    asked: Floats = np.fmax(np.where(jobs.cpus > 0, jobs.cpus, jobs.nodes), 1)
    return asked
