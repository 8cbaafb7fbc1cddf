"""What runs and waits at a site, by partition, from the jobs that the service holds in memory.

Nothing here names a user, and the number of partitions is bounded. docs/monitoring.md says how jobs are counted.
"""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from jobcast.features.history import History
from jobcast.holds import NOT_ELIGIBLE
from jobcast.home import Home
from jobcast.jobs import Floats, Mask, Rows, Texts
from jobcast.main_unit import NODE, MainUnit
from jobcast.serving.capacity import RECENT_JOBS, described_cluster, history_unit
from jobcast.serving.champions import SiteState
from jobcast.serving.partitions import queue_names
from jobcast.serving.seen import last_seen
from jobcast.settings.forecast import Cluster
from jobcast.simulation.cluster import gpus_of, in_service, peak_in_use
from jobcast.targets import WAIT

MOST_PARTITIONS, LONGEST_NAME = 50, 64
RECENT_SECONDS = 86_400
OTHER, UNNAMED = "(other)", "(none)"


@dataclass(frozen=True)
class Use:
    """Of one resource. `waiting` is what the eligible jobs ask for. `capacity` includes what is `down`.

    A capacity that `is_estimated` is only the most that recent jobs held at once.
    """

    allocated: float
    waiting: float
    capacity: float | None = None
    down: float | None = None
    is_estimated: bool = False

    @property
    def utilisation(self) -> float | None:
        return self.allocated / self.capacity if self.capacity else None


@dataclass(frozen=True)
class Waits:
    jobs: int
    median_seconds: float
    p90_seconds: float
    longest_seconds: float


@dataclass(frozen=True)
class Load:
    """Of a partition, a pool or a whole site. A `blocked` job is held, or waits for another job or for its time.

    `use` has "core", "gpu" and "node", where they are known. `waits_so_far` are of the `waiting` jobs, and
    `recent_waits` of those that started in the last day. `pool` is set if other partitions share the nodes.
    """

    name: str
    running: int
    waiting: int
    blocked: int
    use: dict[str, Use]
    waits_so_far: Waits | None
    recent_waits: Waits | None
    pool: str | None = None


@dataclass(frozen=True)
class SiteLoad:
    """A waiting job counts in each partition that it names, but once in a pool and once in the `total`."""

    moment: float
    unit: MainUnit
    total: Load
    partitions: list[Load]
    pools: list[Load]


# For each resource, the capacity and how much of it is down.
_Sizes = dict[str, tuple[float, float | None]]


def site_load(home: Home, site: str, state: SiteState, moment: float | None = None) -> SiteLoad:
    """As the latest poll or ingest left it, or as it stood at a recent `moment`."""
    settings, history = home.settings.site(site), state.history
    cluster = described_cluster(home, site) or Cluster()
    stated_cpus = settings.capacity_cpus or (state.info.capacity_cpus if state.info else None)
    unit = history_unit(history, settings.main_unit)
    queue = _Queue(
        history, unit, last_seen(home, site, history) if moment is None else moment, moment is not None
    )
    stated = {"node" if queue.has_only_nodes else "core": stated_cpus, "gpu": settings.capacity_gpus}
    if unit is NODE and settings.capacity_nodes:
        stated["node"] = settings.capacity_nodes
    sizes: _Sizes = {resource: (count, None) for resource, count in stated.items() if count}
    sizes |= _summed([_sizes_of(name, cluster, queue) for name in cluster.partitions])
    total = queue.load(site, np.full(len(queue.places), True), sizes, estimates=True)
    return SiteLoad(queue.moment, unit, total, *_by_partition(queue, cluster, history))


class _Queue:
    """The jobs that are queued at a moment, and those that started in the day before it."""

    def __init__(self, history: History, unit: MainUnit, moment: float, is_past: bool) -> None:
        self.moment, self._history = moment, history
        queued, started = history.queued(), np.isfinite(history.start)
        if is_past:
            queued = (queued | (history.end > moment)) & (history.jobs.submit <= moment)
            started = history.start <= moment
        waits = history.amounts(WAIT)
        recent = started & (history.start > moment - RECENT_SECONDS) & np.isfinite(waits)
        rows = np.flatnonzero(queued | recent)
        pending, eligible = (queued & ~started)[rows], history.eligible()[rows]
        is_held = eligible > moment
        if not is_past:
            is_held |= _says_not_eligible(history.column("pending_reason")[rows])
        self._running, self._recent = (queued & started)[rows], recent[rows]
        self._waiting, self._blocked = pending & ~is_held, pending & is_held
        self._waits = np.where(pending, moment - eligible, waits[rows])
        amounts = _amounts(history, unit)
        self._unlogged = {name for name, each in amounts.items() if len(each) and np.isnan(each).all()}
        self._all_amounts = {name: each for name, each in amounts.items() if (each > 0).any()}
        self._amounts = {name: np.nan_to_num(each[rows]) for name, each in self._all_amounts.items()}
        self.places, self.lists = pd.factorize(_queues(history, rows))
        self.counts_nodes = "node" in self._amounts
        self.has_only_nodes = self.counts_nodes and "core" not in self._amounts

    def load(
        self, name: str, own: Mask, sizes: _Sizes, pool: str | None = None, estimates: bool = False
    ) -> Load:
        running, waiting, use = own & self._running, own & self._waiting, {}
        for resource, amounts in self._amounts.items():
            allocated, asked = float(amounts[running].sum()), float(amounts[waiting].sum())
            if resource in sizes:
                use[resource] = Use(allocated, asked, *sizes[resource])
            else:
                peak = max(self._peak(resource), allocated) if estimates else 0
                use[resource] = Use(allocated, asked, peak or None, is_estimated=peak > 0)
        for resource in sizes.keys() - use.keys() - self._unlogged:
            use[resource] = Use(0, 0, *sizes[resource])
        counts = int(running.sum()), int(waiting.sum()), int((own & self._blocked).sum())
        so_far, recent = _summary(self._waits[waiting]), _summary(self._waits[own & self._recent])
        return Load(name, *counts, use, so_far, recent, pool)

    def _peak(self, resource: str) -> float:
        history = self._history

        def peak() -> float:
            ran = np.isfinite(history.start) & (np.isfinite(history.end) | history.queued())
            rows = np.flatnonzero(ran)[-RECENT_JOBS:]
            ends = np.nan_to_num(history.end[rows], nan=np.inf)
            return peak_in_use(history.start[rows], ends, np.nan_to_num(self._all_amounts[resource][rows]))

        return history.cached(("peak in use", resource), peak)


def _amounts(history: History, unit: MainUnit) -> dict[str, Floats]:
    """Jobs may share a node, so nodes are counted only where they are the main unit."""
    found = {"core": history.cores(), "gpu": history.jobs.gpus}
    if unit is NODE:
        found["node"] = history.jobs.nodes
    return found


def _queues(history: History, rows: Rows | slice) -> Texts:
    allocated = history.column("allocated_queue")[rows]
    return np.where(allocated == "", history.jobs.queue[rows], allocated)


def _says_not_eligible(reasons: Texts) -> Mask:
    codes, distinct = pd.factorize(reasons)
    return np.array([bool(NOT_ELIGIBLE.search(reason)) for reason in distinct], dtype=bool)[codes]


def _summary(waits: Floats) -> Waits | None:
    return Waits(len(waits), *np.quantile(waits, [0.5, 0.9, 1]).tolist()) if len(waits) else None


def _by_partition(queue: _Queue, cluster: Cluster, history: History) -> tuple[list[Load], list[Load]]:
    pools = {name: [name, *each.queues] for name, each in cluster.partitions.items()}
    shown = _shown_names(cluster, history)
    default = next((name for name, size in cluster.sizes.items() if size.is_default), UNNAMED)
    places: dict[str, list[int]] = {name: [] for name in shown}
    for place, listed in enumerate(queue.lists):
        for name in queue_names(listed) or [default]:
            places.setdefault(name if name in places or name == UNNAMED else OTHER, []).append(place)
    if list(places) == [UNNAMED]:
        return [], []

    def jobs_of(names: Iterable[str]) -> Mask:
        named = np.full(len(queue.lists), False)
        named[[place for name in names for place in places.get(name, ())]] = True
        return named[queue.places]

    shared, pool_of, sizes = [], dict[str, str](), {}
    for name, members in pools.items():
        if "*" in members:
            members = [*members, *(set(places) - {each for names in pools.values() for each in names})]
        whole = _sizes_of(name, cluster, queue)
        members = [member for member in dict.fromkeys(members) if member in places]
        if len(pools[name]) == 1:
            sizes[name] = whole
        elif members:
            shared.append(queue.load(name, jobs_of(members), whole))
            pool_of |= dict.fromkeys(members, name)
            sizes |= {member: _own_sizes(member, cluster, whole) for member in members}
    loads = [queue.load(name, jobs_of([name]), sizes.get(name, {}), pool_of.get(name)) for name in places]
    return loads, shared


def _shown_names(cluster: Cluster, history: History) -> list[str]:
    """Those of the description, so that nobody adds a name by typing it. Otherwise the log's busiest."""
    names = [name for pool, each in cluster.partitions.items() for name in (pool, *each.queues)]
    if not names or "*" in names:
        takes_all = {pool for pool, each in cluster.partitions.items() if "*" in each.queues}
        logged = history.cached("busiest partitions", lambda: _busiest(history))
        names = [*(name for name in names if name not in {"*", *takes_all}), *logged]
    return sorted([name for name in dict.fromkeys(names) if len(name) <= LONGEST_NAME][:MOST_PARTITIONS])


def _busiest(history: History) -> list[str]:
    jobs = Counter[str]()
    for listed, count in Counter(_queues(history, slice(None)).tolist()).items():
        jobs.update(dict.fromkeys(queue_names(listed), count))
    return sorted(jobs, key=lambda name: (-jobs[name], name))


def _sizes_of(name: str, cluster: Cluster, queue: _Queue) -> _Sizes:
    """Where jobs have only nodes, the description's CPUs are nodes too, unless it gives the size of a node."""
    pool = cluster.partitions[name]
    cpus, gpus = in_service(pool)
    sizes: _Sizes = {} if queue.has_only_nodes else {"core": (pool.cpus, pool.cpus - cpus)}
    node_cpus = pool.whole_node_cpus or (1 if queue.has_only_nodes else None)
    if queue.counts_nodes and node_cpus:
        sizes["node"] = pool.cpus // node_cpus, (pool.cpus - cpus) // node_cpus
    if gpus_of(pool):
        sizes["gpu"] = gpus_of(pool), gpus_of(pool) - gpus
    return sizes


def _own_sizes(name: str, cluster: Cluster, whole: _Sizes) -> _Sizes:
    """Of a partition in a pool. What is down is known only for the pool."""
    if (size := cluster.sizes.get(name)) is None:
        return whole
    own = {"core": size.cpus, "gpu": size.gpus, "node": size.nodes}
    return {
        resource: whole[resource] if own[resource] in (None, capacity) else (own[resource] or 0, None)
        for resource, (capacity, _) in whole.items()
        if own[resource] != 0
    }


def _summed(pools: list[_Sizes]) -> _Sizes:
    """A pool may have no GPUs, but one whose nodes are not known leaves the site's unknown."""
    found: _Sizes = {}
    for resource in ("core", "gpu", "node"):
        known = [sizes[resource] for sizes in pools if resource in sizes]
        if known and (resource == "gpu" or len(known) == len(pools)):
            found[resource] = sum(capacity for capacity, _ in known), sum(down or 0 for _, down in known)
    return found
