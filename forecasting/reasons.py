"""Why a waiting job cannot start: by what it asks for, and by what the scheduler says of it."""

import re
from collections.abc import Iterator

import numpy as np
import pandas as pd

from jobcast.forecasting.sizing import cpu_noun
from jobcast.jobs import Floats, Mask, Rows, Submissions, Texts
from jobcast.settings.forecast import Cluster, Partition
from jobcast.settings.sizes import PartitionSize
from jobcast.simulation.cluster import UNKNOWN_QUEUE, Needs, gpus_of, in_service, over_time_limit
from jobcast.simulation.resources import gpus_of_type
from jobcast.simulation.workload import Limits
from jobcast.units import format_bytes

# What schedulers say of a job that is only waiting its turn.
_ITS_TURN = re.compile(
    r"^(|none|priority|resources|scheddefer|prolog|cleaning)$"
    r"|^(?!can never run).*(insufficient|not enough|top job|starving job|higher priority"
    r"|strict sorted order|no available resources|reserved for other job)",
    re.IGNORECASE | re.DOTALL,
)
_AT_A_LIMIT = re.compile(r"^(qos|assoc|max).*(job|cpu|node|gres|gpu)", re.IGNORECASE)
# Slurm says these of a job that it has checked against its partition's limits.
NO_ROOM = "Resources"
IN_LINE = ("Priority", NO_ROOM)
# Of a job that names several partitions, Slurm may give the reason of one that refuses it.
OF_ONE_PARTITION = ("partitiontimelimit", "partitionnodelimit", "partitionconfig")
_LONGEST_TYPE = 60


def is_ordinary(reason: str, is_limited: bool) -> bool:
    """Whether the job waits only for resources, or for a running limit that the simulator knows."""
    return bool(_ITS_TURN.search(reason) or (is_limited and _AT_A_LIMIT.search(reason)))


def is_maintenance(reason: str) -> bool:
    return "maintenance" in reason.lower()


def passed_on(reason: str) -> str:
    held = re.search("held|hold", reason, re.IGNORECASE)
    return f"It is held ({reason})." if held else f"The scheduler says: {reason}."


def quoted_in(sentence: str) -> str | None:
    """The scheduler's words in a sentence of `passed_on`. None for any other sentence."""
    found = re.fullmatch(r"It is held \((.*)\)\.|The scheduler says: (.*)\.", sentence, re.DOTALL)
    return None if found is None else found[1] or found[2] or ""


def misfits(
    jobs: Submissions,
    needs: Needs,
    limits: Limits,
    cluster: Cluster,
    waiting: Mask,
    vouched: Mask,
    may_spread: Mask,
) -> tuple[dict[int, str], dict[int, str]]:
    """The waiting jobs that do not fit as things stand, and those that never will.

    The scheduler has `vouched` for some. They may be over the time limit, or have more memory than a node.
    Those that `may_spread` can take more nodes than they state.
    """

    def by_row(rows: Rows, reason: str) -> dict[int, str]:
        return dict.fromkeys(rows[waiting[rows]].tolist(), reason)

    unknown = np.flatnonzero(needs.partition == UNKNOWN_QUEUE)
    too_much = np.flatnonzero((limits.amounts > limits.allowances[limits.ids]).sum(axis=1) > 0)
    too_long = np.flatnonzero(over_time_limit(jobs, needs, cluster) & ~vouched)
    blocked = by_row(unknown, "Its queue is not in the cluster's description.")
    never = by_row(too_much, "It asks for more than a limit on running jobs allows.")
    never |= by_row(too_long, "It asks for more time than its partition allows.")
    partitions = list(cluster.partitions.values())
    for (number, queue), rows in _by_place(needs, waiting & (needs.partition != UNKNOWN_QUEUE)):
        partition, size = partitions[number], cluster.sizes.get(queue, PartitionSize())
        node_bytes = size.node_memory_bytes or partition.node_memory_bytes
        if partition.memory_bytes and node_bytes:
            stated = jobs.nodes[rows]
            most = np.fmax(np.fmax.reduce([stated, jobs.cpus[rows], jobs.gpus[rows]]), 1)
            nodes = np.where((stated > 0) & ~may_spread[rows], stated, most)
            over = (jobs.requested_memory_bytes[rows] > nodes * node_bytes) & ~vouched[rows]
            reason = f"It needs more memory on one node than its partition's largest has ({format_bytes(node_bytes)})."
            never |= by_row(rows[over], reason)
        for needed, has, up, reason in _totals(
            partition, size, needs, jobs.gpu_type, rows, cpu_noun(cluster)
        ):
            blocked |= by_row(rows[needed > max(up, 0)], "It needs nodes that are down.")
            never |= by_row(rows[needed > has], reason)
    return blocked, never


def _by_place(needs: Needs, chosen: Mask) -> Iterator[tuple[tuple[int, str], Rows]]:
    rows = np.flatnonzero(chosen)
    codes, queues = pd.factorize(needs.queue[rows])
    places = needs.partition[rows] * len(queues) + codes
    for place in np.unique(places).tolist():
        yield (place // len(queues), queues[place % len(queues)]), rows[places == place]


def _totals(
    partition: Partition, size: PartitionSize, needs: Needs, gpu_types: Texts, rows: Rows, noun: str
) -> Iterator[tuple[Floats, float, float, str]]:
    """What the `rows` need, what their queue has, what is not down, and what to say if it has too little.

    Of several reasons that a job has, the last counts.
    """
    up_cpus, up_gpus = in_service(partition)
    cpus = min(partition.cpus, size.cpus or partition.cpus)
    yield needs.cpus[rows], cpus, up_cpus, f"It needs more than its partition's {cpus:,} {noun}s."
    if memory := partition.memory_bytes:
        reason = f"It needs more than its partition's {format_bytes(memory)} of memory."
        yield needs.memory_bytes[rows], memory, memory - partition.down_memory_bytes, reason
    gpus = gpus_of(partition) if size.gpus is None else min(gpus_of(partition), size.gpus)
    yield needs.gpus[rows], gpus, up_gpus, f"It needs more than its partition's {gpus:,} GPUs."
    for name in filter(None, set(gpu_types[rows]) if partition.gpu_types else ()):
        in_all = gpus_of_type(partition.gpu_types, name)
        has = min(in_all, gpus_of_type(size.gpu_types or partition.gpu_types, name))
        label = f"of type {name[:_LONGEST_TYPE]}"
        reason = f"It needs more than its partition's {has:,} GPUs {label}."
        yield (
            needs.gpus[rows] * (gpu_types[rows] == name),
            has,
            in_all - gpus_of_type(partition.down_gpu_types, name),
            reason if has else f"Its partition has no GPU {label}.",
        )
