"""Memory is per node, but the simulator counts only totals. Slots make a total tell what the nodes can hold.

Each node's memory is cut into slots of one size. A job that needs up to half of a node takes the slots that it
fills. A larger one takes all but those that still fit beside it. The jobs of one node then never take more slots
than it has (this is the dual feasible function of Carlier, Clautiaux and Moukrim, 2007). So a job that lacks slots
fits on no node, however the others were placed.

Take four nodes that each have 40 % free. In slots of half a node all are taken, so a job of 60 % waits. In slots of
30 % each node has one left, so a job of 30 % starts.
"""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from jobcast.jobs import Floats, Mask
from jobcast.settings.forecast import Cluster

# Half a node, then the sizes of the first waiting jobs, and then the commonest. Each costs the simulator time.
SLOT_SIZES = 5
_FIRST_JOBS = 2
# Nodes of one kind report slightly different amounts of memory.
_TOLERANCE = 0.02
_ROUNDING = 1e-9


@dataclass(frozen=True)
class Nodes:
    """The nodes of a partition that are in service, each taken to be as large as the largest."""

    count: int
    cpus: float
    memory_bytes: float

    @classmethod
    def of(cls, name: str, cluster: Cluster) -> Self | None:
        """None unless the partition's memory is counted, and that of a node is known."""
        partition = cluster.partitions[name]
        sizes = [cluster.sizes[queue] for queue in (name, *partition.queues) if queue in cluster.sizes]
        memory = partition.node_memory_bytes or max(
            (size.node_memory_bytes or 0 for size in sizes), default=0
        )
        if not (partition.memory_bytes and memory):
            return None
        fewest = max(math.ceil(partition.memory_bytes / memory - _TOLERANCE), 1)
        if stated := [size.nodes for size in sizes if size.nodes]:
            # Without a queue that has them all, some nodes are counted twice. That errs towards "it fits".
            whole = [size.nodes for size in sizes if size.nodes and size.cpus == partition.cpus]
            fewest = max(fewest, max(whole, default=sum(stated)))
        cpus = max([partition.cpus / fewest, *(size.node_cpus or 0 for size in sizes)])
        down = math.floor(partition.down_memory_bytes / memory + _TOLERANCE)
        return cls(max(fewest - down, 0), cpus, memory)

    def slots(
        self, nodes: Floats, cpus: Floats, memory_bytes: Floats, waiting: Mask
    ) -> tuple[Floats, Floats]:
        """What each job takes and what the nodes have, with a column for each size of slot.

        A job is spread evenly over its `nodes`, or else over the fewest that can hold it.
        """
        nodes = np.where(nodes >= 1, np.floor(nodes), np.ceil(cpus / self.cpus))
        nodes = np.maximum(nodes, np.maximum(np.ceil(memory_bytes / self.memory_bytes), 1))
        # No other job can use the memory of a node whose CPUs are all taken.
        shares = np.where(cpus >= nodes * self.cpus, 1, memory_bytes / nodes / self.memory_bytes)
        sizes = _slot_sizes(shares[waiting])

        def within(share: Floats | float) -> Floats:
            return np.floor(share / sizes + _ROUNDING)

        own = shares[:, None]
        each = np.where(own > 0.5, within(1.0) - within(1 - own), within(own))
        return each * np.minimum(nodes, self.count)[:, None], within(1.0) * self.count


def _slot_sizes(shares: Floats) -> Floats:
    """A job is held back most exactly by slots of its own size."""
    small = pd.Series(shares[(shares > _TOLERANCE / 10) & (shares < 0.5)])
    first, commonest = small.unique()[:_FIRST_JOBS], small.value_counts().index[:SLOT_SIZES]
    sizes: Floats = pd.unique(np.array([0.5, *first, *commonest]))[:SLOT_SIZES]
    return sizes
