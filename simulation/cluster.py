"""Turns a cluster's description and rows of a job table into what the simulator counts."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from jobcast.jobs import Floats, Mask, Rows, Submissions, cores, is_running
from jobcast.settings.forecast import Cluster, Partition
from jobcast.simulation.workload import Limits
from jobcast.targets import MIN_JOBS

UNKNOWN_QUEUE = -1
# A request for this many times what was ever in use is a mistake, and no sign of a larger machine.
_UNLIKELY_FACTOR = 10


@dataclass(frozen=True)
class Needs:
    """`partition` is a place in the cluster's partitions, or `UNKNOWN_QUEUE`."""

    partition: Rows
    cpus: Floats
    gpus: Floats


def peak_cpus(jobs: pd.DataFrame) -> int:
    """The least that the machine can have, by its log: the most in use at once, or the largest likely request."""
    has_run = ((jobs["start"].notna() & jobs["end"].notna()) | is_running(jobs)).to_numpy()
    ran = jobs.loc[has_run, ["start", "end", "nodes", "cpus", "allocated_cpus"]]
    held = np.fmax(cores(ran), np.fmax(ran["nodes"].to_numpy(), 1) * np.isnan(cores(ran)))
    times = np.concatenate([ran["end"].fillna(np.inf), ran["start"]])
    peak = np.concatenate([-held, held])[np.argsort(times, kind="stable")].cumsum().max(initial=1)
    likely = has_run | (jobs["cpus"] <= _UNLIKELY_FACTOR * peak) | (len(ran) < MIN_JOBS)
    return int(np.fmax(peak, jobs["cpus"][likely].max()))


def pooled(cluster: Cluster, cpus: int) -> Cluster:
    return cluster.model_copy(update={"partitions": {"all": Partition(cpus=cpus, queues=["*"])}})


def choices_of(jobs: Submissions, cluster: Cluster, free: Mask) -> tuple[Submissions, Rows]:
    """Each job that is `free` to choose has a row for each partition that it names. Also whose each row is."""
    codes, queues = pd.factorize(jobs.queue)
    named = [list(partitions.values()) for partitions in _partitions_named(queues, cluster)]
    counts = np.where(free, np.array([len(names) for names in named], dtype=np.int64)[codes], 1)
    owners = np.repeat(np.arange(len(jobs)), counts)
    if len(owners) == len(jobs):
        return jobs, owners
    choices = jobs.take(owners)
    choices.queue[counts[owners] > 1] = [name for code in codes[counts > 1] for name in named[code]]
    return choices, owners


def _partitions_named(queues: Iterable[str], cluster: Cluster) -> list[dict[int, str]]:
    """For each list of queues, its partitions in order, each with the first name that leads there."""
    numbers = {queue: n for n, each in enumerate(cluster.partitions.values()) for queue in each.queues}
    numbers |= {name: number for number, name in enumerate(cluster.partitions)}
    others = numbers.get("*", UNKNOWN_QUEUE)
    numbers[""] = max(others, 0)
    found = []
    for queue in queues:
        partitions: dict[int, str] = {}
        for name in sorted(map(str.strip, queue.split(",")), key=lambda name: name not in numbers):
            partitions.setdefault(numbers.get(name, others), name)
        partitions.pop(UNKNOWN_QUEUE, None)
        found.append(partitions or {UNKNOWN_QUEUE: queue})
    return found


def needs_of(jobs: Submissions, cluster: Cluster) -> Needs:
    """A job that names several queues takes the first that is known, and one that names none the first."""
    partitions = list(cluster.partitions.values())
    codes, queues = pd.factorize(jobs.queue)
    chosen = [next(iter(named)) for named in _partitions_named(queues, cluster)]
    partition = np.array(chosen, dtype=np.int64)[codes]
    cpus, gpus = _asked_cpus(jobs), np.nan_to_num(jobs.gpus)
    for number, (node_cpus, has_gpus) in enumerate(
        (p.whole_node_cpus, p.gpus is not None) for p in partitions
    ):
        own = partition == number
        gpus[own] *= has_gpus
        if node_cpus:
            cpus[own] = node_cpus * np.fmax(np.ceil(cpus[own] / node_cpus), jobs.nodes[own])
    return Needs(partition, cpus, gpus)


def limits_of(jobs: Submissions, cpus: Floats, cluster: Cluster, throttles: Mapping[str, int]) -> Limits:
    allowances: list[float] = []
    ids, amounts = [], []

    def add(codes: Rows, used: Floats, allowed: list[float]) -> None:
        if used.any():
            ids.append(codes + len(allowances))
            amounts.append(used)
            allowances.extend(allowed)

    for limit in cluster.limits:
        codes, holders = pd.factorize(getattr(jobs, limit.per))
        bound = getattr(jobs, limit.per) != ""
        for column in ("user", "account", "qos", "queue"):
            if getattr(limit, column) is not None:
                bound &= getattr(jobs, column) == getattr(limit, column)
        for allowed, used in ((limit.jobs, 1.0), (limit.cpus, cpus), (limit.gpus, np.nan_to_num(jobs.gpus))):
            if allowed is not None:
                add(codes, bound * used, [allowed] * len(holders))
    if throttles:
        codes, arrays = pd.factorize(jobs.array_id)
        most = np.array([throttles.get(array, 0) for array in arrays], dtype=np.float64)
        add(codes, np.sign(most[codes]), most.tolist())
    if not ids:
        return Limits.none(len(jobs))
    # A site may have a limit for each user, of which a job meets few: the simulator gets only those.
    table = np.column_stack(amounts)
    met = np.argsort(table == 0, axis=1, kind="stable")[:, : (table > 0).sum(axis=1).max()]
    kept_ids = np.take_along_axis(np.column_stack(ids), met, axis=1)
    return Limits(np.array(allowances, dtype=np.float64), kept_ids, np.take_along_axis(table, met, axis=1))


def _asked_cpus(jobs: Submissions) -> Floats:
    asked: Floats = np.fmax(np.where(jobs.cpus > 0, jobs.cpus, jobs.nodes), 1)
    return asked
