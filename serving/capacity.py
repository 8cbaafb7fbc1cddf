"""How large a site's partitions are, found quickly enough for every prediction."""

from contextlib import suppress
from functools import lru_cache

import pandas as pd

from jobcast.errors import InputError
from jobcast.features.history import History, derived
from jobcast.home import Home
from jobcast.main_unit import UNIT_COLUMNS, MainUnit, main_unit
from jobcast.settings.forecast import Cluster
from jobcast.simulation.cluster import peak_cpus, pooled
from jobcast.store.sites import SiteInfo

RECENT_JOBS = 20_000
_KEPT_CLUSTERS = 64


def described_cluster(home: Home, site: str) -> Cluster | None:
    """From the settings, or else the latest poll. A description that cannot be read stops no prediction."""
    cluster = home.settings.site(site).forecast.cluster
    if cluster is None:
        with suppress(OSError):
            file = home.cluster_path(site).stat()
            cluster = _as_polled(home, site, (file.st_ino, file.st_mtime_ns, file.st_size))
    return cluster


def site_cluster(home: Home, site: str, history: History, info: SiteInfo | None) -> Cluster:
    """As described, or else one pool."""
    settings, cluster = home.settings.site(site), described_cluster(home, site)
    if cluster and cluster.partitions:
        return cluster
    return _pool(settings.capacity_cpus or (info and info.capacity_cpus) or _recent_peak_cpus(history))


def history_unit(history: History, setting: str | None) -> MainUnit:
    """The site's main unit, found without the store."""

    def unit() -> MainUnit:
        latest = pd.DataFrame({name: history.column(name)[-RECENT_JOBS:] for name in UNIT_COLUMNS})
        return main_unit(latest, setting)

    return history.cached(("main unit", setting), unit)


@lru_cache(_KEPT_CLUSTERS)
def _as_polled(home: Home, site: str, version: tuple[int, ...]) -> Cluster | None:
    try:
        return home.scheduler_cluster(site)
    except InputError:
        return None


@lru_cache(_KEPT_CLUSTERS)
def _pool(cpus: int) -> Cluster:
    return pooled(Cluster(), cpus)


@derived
def _recent_peak_cpus(history: History) -> int:
    names = "start", "end", "state", "nodes", "cpus", "allocated_cpus"
    return peak_cpus(pd.DataFrame({name: history.column(name)[-RECENT_JOBS:] for name in names}))
