"""A site as forecasts see it: its logs, its cluster, and all that was known of it at a given moment."""

import time
from dataclasses import dataclass
from typing import Literal, Self

import numpy as np
import pandas as pd
from pydantic import ValidationError

from jobcast.errors import InputError, JobcastError
from jobcast.forecasting.futures import DAY
from jobcast.forecasting.snapshot import Situation, queue_of
from jobcast.home import Home
from jobcast.jobs import Floats, as_it_stood, column_array, in_submission_order, is_waiting, latest_moment
from jobcast.settings.forecast import Cluster, ForecastSettings
from jobcast.simulation.bandwidth import Minutes, fit_threshold, true_bandwidth
from jobcast.simulation.cluster import peak_cpus, pooled
from jobcast.store.database import open_database
from jobcast.store.jobs import load_io_series, load_jobs
from jobcast.store.sites import site_info
from jobcast.targets import IO_TARGETS, MIN_JOBS, TARGETS, lack
from jobcast.text import read_text

LIVE_WITHIN_SECONDS = 3 * DAY
THRESHOLD_DAYS = 365

CapacitySource = Literal["settings", "scheduler", "log"]


@dataclass(frozen=True)
class Site:
    """`jobs` are in order of submission. Where `described` has no partitions, the jobs tell its size."""

    name: str
    jobs: pd.DataFrame
    series: pd.DataFrame
    settings: ForecastSettings
    described: Cluster
    capacity_source: CapacitySource = "log"
    generated: bool = False

    @classmethod
    def load(cls, home: Home, name: str) -> Self:
        engine, own = open_database(home), home.settings.site(name)
        info, jobs = site_info(engine, name), load_jobs(engine, name)
        if jobs.empty:
            raise JobcastError(f"{name} has no jobs. Add some with: jobcast ingest FILE --site {name}")
        cluster = own.forecast.cluster or _scheduler_cluster(home, name) or Cluster()
        source: CapacitySource = "log"
        if cluster.partitions:
            source = "settings" if own.forecast.cluster else "scheduler"
        elif cpus := own.capacity_cpus or info.capacity_cpus:
            cluster, source = pooled(cluster, cpus), "settings" if own.capacity_cpus else "log"
        return cls(
            name,
            in_submission_order(jobs),
            load_io_series(engine, name),
            own.forecast,
            cluster,
            source,
            info.generated,
        )

    @property
    def latest(self) -> float:
        return latest_moment(self.jobs)

    @property
    def is_live(self) -> bool:
        return self.latest > time.time() - LIVE_WITHIN_SECONDS

    def cluster(self, jobs: pd.DataFrame) -> Cluster:
        return self.described if self.described.partitions else pooled(self.described, peak_cpus(jobs))

    def at(self, moment: float) -> Situation:
        """The scheduler's priorities, reasons, throttles and down nodes are of today, so the past has none."""
        past, series = self.jobs, self.series[self.series["minute"] + 60 <= moment]
        rewound = moment <= self.latest
        if rewound:
            past = as_it_stood(past, moment)
            past.loc[:, ["priority", "pending_reason"]] = np.nan
        cluster = self.cluster(past)
        if rewound:
            whole = {"down_cpus": 0, "down_gpus": 0}
            partitions = {name: each.model_copy(update=whole) for name, each in cluster.partitions.items()}
            cluster = cluster.model_copy(update={"partitions": partitions, "array_throttles": {}})
        bandwidth = past_bandwidth(past, series, moment)
        threshold = self.settings.threshold_bytes_per_second or fit_threshold(bandwidth)
        return Situation(moment, past, queue_of(past), series, cluster, bandwidth, threshold)

    def busy_moment(self) -> float:
        """The end of a log that ends with a queue. Else a late hour with a long one, and time after to score it."""
        submit, start, end = (column_array(self.jobs, name) for name in ("submit", "start", "end"))
        enough_history = np.append(np.sort(end[end > start]), np.inf)[: 2 * MIN_JOBS][-1]
        first, last = max(np.quantile(submit, 0.6), enough_history), submit.max()
        if first >= last or is_waiting(self.jobs).any():
            return float(np.floor(self.latest) + 1)
        last = max(last - 3600 * self.settings.horizon_hours, (first + last) / 2)
        hours = 3600 * np.arange(np.ceil(first / 3600), last // 3600 + 1)
        moments = hours if len(hours) > 10 else np.linspace(first, last, 100).round()

        def passed(times: Floats) -> Floats:
            return np.searchsorted(np.sort(times[np.isfinite(end)]), moments, side="right").astype(np.float64)

        left = passed(np.fmin(start, end))
        waiting, running = passed(submit) - left, left - passed(end)
        # With nothing running, the machine is down rather than busy.
        load = waiting * (running > 0) + running / 100
        # The very longest queue is usually one user's sweep, and says little of the site.
        return float(moments[np.argsort(load, kind="stable")[round(0.98 * (len(moments) - 1))]])


def forecast_targets(jobs: pd.DataFrame) -> list[str]:
    """The runtime, then the kinds of IO that there are enough jobs to learn."""
    return ["runtime", *(name for name in IO_TARGETS if not lack(TARGETS[name], jobs))]


def has_io(jobs: pd.DataFrame) -> bool:
    return bool(jobs[list(IO_TARGETS)].notna().any(axis=None))


def past_bandwidth(past: pd.DataFrame, series: pd.DataFrame, moment: float) -> Floats:
    """By the minute, for up to a year before `moment`."""
    known = series["minute"] if len(series) else past["start"][past[list(IO_TARGETS)].notna().any(axis=1)]
    first = np.fmax(np.fmin(known.min(), moment), moment - THRESHOLD_DAYS * DAY)
    return true_bandwidth(past, series, Minutes.between(first, moment - 60))


def _scheduler_cluster(home: Home, site: str) -> Cluster | None:
    path = home.path / "sites" / site / "cluster.json"
    try:
        return Cluster.model_validate_json(read_text(path))
    except FileNotFoundError:
        return None
    except ValidationError as error:
        fault = error.errors()[0]
        raise InputError(
            str(path), f"{'.'.join(map(str, fault['loc'])) or 'not a cluster'}: {fault['msg']}"
        ) from None
