"""How many cores, GPUs and nodes a site has, which its utilisation is measured against."""

from contextlib import suppress

import numpy as np
import pandas as pd

from jobcast.errors import InputError
from jobcast.home import Home
from jobcast.jobs import column_array, is_running
from jobcast.main_unit import CORE, MainUnit
from jobcast.settings.forecast import Cluster
from jobcast.simulation.cluster import peak_in_use
from jobcast.store.sites import SiteInfo


def stated_capacity(home: Home, site: SiteInfo, recent: pd.DataFrame) -> dict[str, float | None]:
    """By the name of the unit, as the settings, the scheduler or a log's header has it. Down nodes count."""
    settings = home.settings.site(site.name)
    cluster = settings.forecast.cluster
    with suppress(InputError):
        cluster = cluster or home.scheduler_cluster(site.name)
    partitions = (cluster or Cluster()).partitions.values()
    cpus = sum(each.cpus for each in partitions) or settings.capacity_cpus or site.capacity_cpus
    gpus = settings.capacity_gpus or sum(each.gpus or 0 for each in partitions)
    nodes = settings.capacity_nodes
    if np.isnan(CORE.held(recent)).all():
        # As in the simulator, a log that gives only nodes has its capacity in nodes.
        cpus, nodes = None, nodes or cpus
    elif not nodes and all(each.whole_node_cpus for each in partitions):
        nodes = sum(each.cpus // (each.whole_node_cpus or 1) for each in partitions)
    return {"core": cpus or None, "gpu": gpus or None, "node": nodes or None}


def most_in_use(recent: pd.DataFrame, unit: MainUnit) -> float:
    """The most that these jobs held at once."""
    start, end = column_array(recent, "start"), column_array(recent, "end")
    held = unit.held(recent)
    ran = ((end > start) | is_running(recent)) & (held > 0)
    return peak_in_use(start[ran], np.nan_to_num(end[ran], nan=np.inf), held[ran])
