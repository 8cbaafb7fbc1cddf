"""What an answer about the queue starts from: the moment, the cluster, and which poll it is."""

import math
import time
from dataclasses import dataclass

import numpy as np
import pandas as pd

from jobcast.features.history import History
from jobcast.forecast import LIVE_WITHIN_SECONDS
from jobcast.forecasting.outliers import CLOCK_SLACK_SECONDS
from jobcast.forecasting.sizing import SIZING_COLUMNS, simulated_cluster, stated_size
from jobcast.home import Home
from jobcast.main_unit import GPU
from jobcast.serving.capacity import history_unit
from jobcast.serving.champions import SiteState
from jobcast.serving.partitions import site_partitions
from jobcast.serving.when.reasons import Known
from jobcast.settings.forecast import Cluster
from jobcast.simulation.cluster import pooled
from jobcast.targets import WAIT

# Where polls are further apart than this, the queue is simulated again between them.
OUTLOOK_SECONDS = 120

_NO_WAIT_MODEL = "The site has no model of waits, so starts come from simulating the queue."
_NO_CLUSTER = "The cluster's size is taken from its log, and its memory is not counted."


@dataclass(frozen=True)
class Clock:
    """The queue is simulated from `moment`: now, or the end of a log that is not live."""

    moment: float
    polled_at: float
    is_live: bool

    @classmethod
    def of(cls, history: History, listed_at: float) -> "Clock":
        now, events = time.time(), history.last_moments()
        # One wrong date must not move everything years ahead.
        latest = max(listed_at, events.max(initial=0, where=events < now + CLOCK_SLACK_SECONDS))
        if latest <= now - LIVE_WITHIN_SECONDS:
            return cls(math.floor(latest) + 1, latest, False)
        return cls(math.ceil(max(now, latest)), min(latest, now) // 1, True)


def known_cluster(home: Home, site: str, state: SiteState) -> tuple[Cluster, Known]:
    history, settings = state.history, home.settings.site(site)
    known, unit = site_partitions(home, site, history, state.info), history_unit(history, settings.main_unit)
    running = pd.Categorical.from_codes(history.queued().astype(int), pd.Index(["", "running"]))
    jobs = pd.DataFrame({name: history.column(name) for name in SIZING_COLUMNS} | {"state": running})
    cluster, size = known.cluster, stated_size(known.capacity_cpus, settings.capacity_nodes, jobs, unit)
    if cluster.partitions:
        return simulated_cluster(cluster, jobs, unit, settings.capacity_gpus), "partitions"
    sized = simulated_cluster(pooled(cluster, size) if size else cluster, jobs, unit, settings.capacity_gpus)
    return sized, "size" if (settings.capacity_gpus if unit is GPU else size) else "nothing"


def doubts(state: SiteState, known: Known) -> list[str]:
    """Why the starts are less sure than usual."""
    notes = [] if WAIT.name in state.models else [_NO_WAIT_MODEL]
    return [*notes, _NO_CLUSTER] if known == "nothing" else notes


def queue_identity(state: SiteState) -> tuple[object, ...]:
    """It changes with the queued jobs, and with the champions."""
    return _queue_digest(state.history), *(served.stamp for served in state.models.values())


def _queue_digest(history: History) -> int:
    """A poll is several ingests, each of which makes a new history. Only one of them changes the queue."""

    def digest() -> int:
        rows = np.flatnonzero(history.queued())
        numbers = ("submit", "eligible", "start", "priority", "cpus", "requested_seconds", "limit_seconds")
        texts = ("job_id", "pending_reason", "dependency", "allocated_queue")
        return hash(
            (
                *(history.column(name)[rows].tobytes() for name in numbers),
                *(tuple(history.column(name)[rows]) for name in texts),
            )
        )

    return history.cached("queue digest", digest)
