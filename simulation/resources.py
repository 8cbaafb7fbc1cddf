"""What jobs compete for beyond a partition's CPUs and GPUs: the columns of a workload's `resources`."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, NamedTuple, Self

import numpy as np
import pandas as pd

from jobcast.jobs import Floats, Mask, Submissions
from jobcast.settings.forecast import Cluster, Partition
from jobcast.simulation.cluster import Needs, memory_in_service, own_cpus
from jobcast.simulation.slots import Nodes

Kind = Literal["memory", "slots", "gpu_type", "queue_cpus", "next_end"]


class Resource(NamedTuple):
    """`name` is a type of GPU. `number` tells apart the sizes of slot, or the queues, of one partition.

    `queue_cpus` are those of a queue that has only some of its partition's nodes. `next_end` is left for a
    snapshot to fill in: it holds a job back until some running job ends.
    """

    kind: Kind
    name: str = ""
    number: int = 0


MEMORY, NEXT_END = Resource("memory"), Resource("next_end")
# What the jobs of one partition need of a resource, and what the partition has of it.
_Count = tuple[Resource, Floats | float, float]


@dataclass(frozen=True)
class Resources:
    """`needs` has a row for each job and `capacities` for each partition, infinite where it does not count."""

    columns: list[Resource]
    needs: Floats
    capacities: Floats

    @classmethod
    def of(cls, jobs: Submissions, needs: Needs, cluster: Cluster, waiting: Mask) -> Self:
        found: list[tuple[int, Mask, _Count]] = []
        for number, (name, partition) in enumerate(cluster.partitions.items()):
            own = needs.partition == number
            counts = [
                *_memory(partition, Nodes.of(name, cluster), jobs, needs, waiting, own),
                *_gpu_types(partition, jobs, needs, own),
                *_queue_cpus(partition, cluster, needs, own),
            ]
            found += [(number, own, count) for count in counts]
        columns = list(dict.fromkeys(count[0] for _, _, count in found))
        amounts = np.zeros((len(jobs), len(columns)))
        capacities = np.full((len(cluster.partitions), len(columns)), np.inf)
        for number, own, (resource, needed, has) in found:
            column = columns.index(resource)
            amounts[own, column], capacities[number, column] = needed, has
        return cls(columns, amounts, capacities)

    def of_kind(self, *kinds: Kind) -> Mask:
        return np.array([column.kind in kinds for column in self.columns], dtype=bool)


def gpus_of_type(counts: dict[str, int], gpu_type: str) -> int:
    return sum(count for name, count in counts.items() if name.lower() == gpu_type.lower())


def _memory(
    partition: Partition, nodes: Nodes | None, jobs: Submissions, needs: Needs, waiting: Mask, own: Mask
) -> Iterator[_Count]:
    if not partition.memory_bytes:
        return
    yield MEMORY, needs.memory_bytes[own], memory_in_service(partition)
    yield NEXT_END, 0.0, np.inf
    if nodes and not partition.whole_node_cpus:
        is_known = (jobs.requested_memory_bytes[own] > 0) | bool(partition.default_memory_per_cpu_bytes)
        known_bytes = np.where(is_known, needs.memory_bytes[own], 0)
        taken, slots = nodes.slots(jobs.nodes[own], needs.cpus[own], known_bytes, waiting[own])
        for number, has in enumerate(slots):
            yield Resource("slots", number=number), taken[:, number], has


def _gpu_types(partition: Partition, jobs: Submissions, needs: Needs, own: Mask) -> Iterator[_Count]:
    """A job with no type counts only against all the partition's GPUs, so it takes whichever others leave."""
    if not partition.gpu_types:
        return
    codes, asked = pd.factorize(jobs.gpu_type[own])
    types = np.array([name.lower() for name in asked], dtype=object)
    for name in filter(None, dict.fromkeys(types)):
        has = gpus_of_type(partition.gpu_types, name) - gpus_of_type(partition.down_gpu_types, name)
        yield Resource("gpu_type", name), needs.gpus[own] * (types == name)[codes], max(has, 0)


def _queue_cpus(partition: Partition, cluster: Cluster, needs: Needs, own: Mask) -> Iterator[_Count]:
    if not cluster.sizes:
        return
    codes, queues = pd.factorize(needs.queue[own])
    parts = [
        (code, cpus) for code, queue in enumerate(queues) if (cpus := own_cpus(queue, partition, cluster))
    ]
    for number, (code, cpus) in enumerate(parts):
        yield Resource("queue_cpus", number=number), needs.cpus[own] * (codes == code), cpus
