"""The cluster that stands in for a site in a simulation, and its size in the site's main unit."""

import numpy as np
import pandas as pd

from jobcast.jobs import cores
from jobcast.main_unit import CORE, GPU, NODE, MainUnit
from jobcast.settings.forecast import Cluster, Partition
from jobcast.simulation.cluster import gpus_of, peak_cpus, pooled

# The columns of the job table that `simulated_cluster` reads, besides `state`.
SIZING_COLUMNS = ("start", "end", "nodes", "cpus", "allocated_cpus", "gpus")


class NodeCluster(Cluster):
    """Of a log that gives sizes only in nodes. The simulator counts each node as one CPU."""


def stated_size(cpus: int | None, nodes: int | None, jobs: pd.DataFrame, unit: MainUnit) -> int | None:
    """Of a site's stated CPUs and nodes, the one that is the size of its pool."""
    return (nodes if unit is NODE and not _is_in_cores(jobs) else None) or cpus


def simulated_cluster(
    described: Cluster, jobs: pd.DataFrame, unit: MainUnit, gpus: int | None = None
) -> Cluster:
    """With no partitions it is one pool, as large as the jobs show it to be.

    One pool has the `gpus` of the site's settings. Where GPUs are the main unit, the jobs tell them too.
    """
    cluster, in_cores = described, _is_in_cores(jobs)
    if not described.partitions and unit is GPU and not in_cores:
        # CPUs that nobody counted must hold up no job.
        cluster = pooled(described, max(int(np.fmax(jobs["nodes"], 1).sum()), 1))
    elif not described.partitions:
        cluster = pooled(described, peak_cpus(jobs))
    if is_pool_without_gpus(cluster) and (gpus or unit is GPU):
        ((name, pool),) = cluster.partitions.items()
        counted = pool.model_copy(update={"gpus": gpus or _peak_gpus(jobs)})
        cluster = cluster.model_copy(update={"partitions": {name: counted}})
    if (
        unit is NODE
        and not in_cores
        and not any(each.whole_node_cpus for each in cluster.partitions.values())
    ):
        return NodeCluster(**dict(cluster))
    return cluster


def is_pool_without_gpus(cluster: Cluster) -> bool:
    pools = list(cluster.partitions.values())
    return [(each.queues, each.gpus, each.gpu_types) for each in pools] == [(["*"], None, {})]


def counted_unit(cluster: Cluster, unit: MainUnit) -> MainUnit:
    """The main unit if the simulator counts it on this cluster, and otherwise cores."""
    pools = cluster.partitions.values()
    has_nodes = isinstance(cluster, NodeCluster) or all(each.whole_node_cpus for each in pools)
    is_counted = any(map(gpus_of, pools)) if unit is GPU else has_nodes
    return unit if is_counted else CORE


def capacity(cluster: Cluster, unit: MainUnit) -> int:
    """`unit` is from `counted_unit`."""
    return sum(_capacity(each, unit) for each in cluster.partitions.values())


def cpu_noun(cluster: Cluster) -> str:
    """What to call one of the simulator's CPUs."""
    return "node" if isinstance(cluster, NodeCluster) else "CPU"


def _is_in_cores(jobs: pd.DataFrame) -> bool:
    return 2 * int(np.count_nonzero(cores(jobs) > 0)) >= len(jobs)


def _capacity(pool: Partition, unit: MainUnit) -> int:
    if unit is GPU:
        return gpus_of(pool)
    return pool.cpus // (pool.whole_node_cpus or 1) if unit is NODE else pool.cpus


def _peak_gpus(jobs: pd.DataFrame) -> int:
    times = jobs[["start", "end", "state"]]
    return peak_cpus(times.assign(cpus=jobs["gpus"].fillna(0), allocated_cpus=np.nan, nodes=np.nan))
