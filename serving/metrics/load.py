"""What runs and waits, as metrics: for each site, each partition, and each pool of partitions that share nodes."""

from collections.abc import Iterator

from prometheus_client.core import GaugeMetricFamily

from jobcast.serving.champions import Champions
from jobcast.serving.load import Load, Waits, site_load

_METRICS = {
    "jobs": "Jobs in the queue, by state: running, waiting, or blocked (held, or not yet eligible).",
    "allocated": "CPUs, GPUs or nodes that running jobs hold.",
    "requested": "CPUs, GPUs or nodes that waiting jobs ask for.",
    "capacity": "CPUs, GPUs or nodes that are installed, with those that are down.",
    "down": "CPUs, GPUs or nodes that are down or drained.",
    "utilisation_ratio": "What is allocated, divided by the capacity.",
    "wait_so_far_seconds": "How long the waiting jobs have been eligible, at the latest poll.",
    "recent_wait_seconds": "How long the jobs waited that started in the 24 hours before the latest poll.",
    "recent_starts": "How many jobs those are.",
}
_SCOPES = ("site", "partition", "pool")
_RESOURCES = {"core": "cpu", "gpu": "gpu", "node": "node"}

_Sample = tuple[str, dict[str, str], float]


def load_metrics(champions: Champions) -> Iterator[GaugeMetricFamily]:
    families = {
        (scope, name): GaugeMetricFamily(f"jobcast_{scope}_{name}", meaning)
        for scope in _SCOPES
        for name, meaning in _METRICS.items()
    }
    seen = GaugeMetricFamily(
        "jobcast_site_seen_timestamp_seconds", "The latest poll or event.", labels=["site"]
    )
    pools = GaugeMetricFamily(
        "jobcast_partition_pool_info",
        "1 for a partition that shares nodes.",
        labels=["site", "partition", "pool"],
    )
    for site, state in list(champions.states.items()):
        found = site_load(champions.home, site, state)
        if found.moment:
            seen.add_metric([site], found.moment)
        for scope, loads in zip(_SCOPES, ([found.total], found.partitions, found.pools), strict=True):
            for load in loads:
                for name, labels, value in _samples(load):
                    family = families[scope, name]
                    family.add_sample(family.name, {"site": site, scope: load.name} | labels, value)
                if load.pool:
                    pools.add_metric([site, load.name, load.pool], 1)
    yield from (*families.values(), seen, pools)


def _samples(load: Load) -> Iterator[_Sample]:
    for state, count in ("running", load.running), ("waiting", load.waiting), ("blocked", load.blocked):
        yield "jobs", {"state": state}, count
    for resource, use in load.use.items():
        values: dict[str, float | None] = {"allocated": use.allocated, "requested": use.waiting}
        # A size that follows the peak in use would make a graph of utilisation mean nothing.
        if not use.is_estimated:
            values |= {"capacity": use.capacity, "down": use.down, "utilisation_ratio": use.utilisation}
        for name, value in values.items():
            if value is not None:
                yield name, {"resource": _RESOURCES[resource]}, value
    yield from _of_waits("wait_so_far_seconds", load.waits_so_far or Waits(0, 0, 0, 0))
    yield "recent_starts", {}, load.recent_waits.jobs if load.recent_waits else 0
    if load.recent_waits:
        yield from _of_waits("recent_wait_seconds", load.recent_waits)


def _of_waits(name: str, waits: Waits) -> Iterator[_Sample]:
    yield name, {"statistic": "median"}, waits.median_seconds
    yield name, {"statistic": "p90"}, waits.p90_seconds
    yield name, {"statistic": "longest"}, waits.longest_seconds
