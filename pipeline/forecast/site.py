"""A site as forecasts see it: its logs, its cluster, and all that was known of it at a given moment."""

import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal, Self

import numpy as np
import pandas as pd

from jobcast.errors import JobcastError
from jobcast.forecast import LIVE_WITHIN_SECONDS
from jobcast.forecasting.futures import DAY
from jobcast.forecasting.sizing import cpu_noun, is_pool_without_gpus, simulated_cluster, stated_size
from jobcast.forecasting.snapshot import Situation, queue_of
from jobcast.home import Home
from jobcast.jobs import (
    Floats,
    as_it_stood,
    column_array,
    is_queued,
    is_waiting,
    latest_moment,
    with_values_in_force,
    without_changes,
)
from jobcast.main_unit import CORE, GPU, MainUnit
from jobcast.settings.forecast import Cluster, ForecastSettings
from jobcast.simulation.bandwidth import MIN_BUSY_MINUTES, Minutes, fit_threshold, true_bandwidth
from jobcast.simulation.cluster import pooled, without_todays_state
from jobcast.store.database import open_database
from jobcast.store.io_series import load_io_series, load_known_io
from jobcast.store.job_io import load_job_io
from jobcast.store.jobs import load_jobs
from jobcast.store.listings import listed_until
from jobcast.store.recent_work import site_unit
from jobcast.store.sites import site_info
from jobcast.targets import IO_TARGETS, MIN_JOBS, TARGETS, lack

THRESHOLD_DAYS = 365
# A series that stopped longer ago than this says less of today than the job log does.
OLD_SERIES_SECONDS = DAY

CapacitySource = Literal["settings", "scheduler", "log"]


@dataclass(frozen=True)
class Site:
    """`jobs` are in order of submission. Where `described` has no partitions, the jobs tell its size.

    `listed_until` is when the live queue was last listed, and so when its jobs' limits and queues were seen.
    `jobs` may be a window. It then lacks some jobs that left before `complete_since`, and the log's last event
    is at `logged_until` if that is past the window.

    `series` is the measured traffic. `known_series` is what forecasts may read of it, if that differs: each minute
    then says when it was `known_at`. `job_io` loads the measurements of running jobs up to a moment.
    """

    name: str
    jobs: pd.DataFrame
    series: pd.DataFrame
    settings: ForecastSettings
    described: Cluster
    capacity_source: CapacitySource = "log"
    generated: bool = False
    listed_until: float = -np.inf
    complete_since: float = -np.inf
    logged_until: float | None = None
    known_series: pd.DataFrame | None = None
    job_io: Callable[[pd.DataFrame, float], pd.DataFrame] | None = None
    unit: MainUnit = CORE
    capacity_gpus: int | None = None

    @classmethod
    def load(cls, home: Home, name: str) -> Self:
        """With its whole history."""
        engine = open_database(home)
        site = cls.of(home, name, load_jobs(engine, name))
        return replace(site, series=load_io_series(engine, name), known_series=load_known_io(engine, name))

    @classmethod
    def of(cls, home: Home, name: str, jobs: pd.DataFrame) -> Self:
        """With these of its jobs, and no measured series."""
        engine, own = open_database(home), home.settings.site(name)
        info = site_info(engine, name)
        if jobs.empty:
            raise no_jobs(name)
        cluster = own.forecast.cluster or home.scheduler_cluster(name) or Cluster()
        source: CapacitySource = "log"
        unit = site_unit(home, name)
        if cluster.partitions:
            source = "settings" if own.forecast.cluster else "scheduler"
        elif size := stated_size(own.capacity_cpus, own.capacity_nodes, jobs, unit):
            cluster, source = pooled(cluster, size), "settings"
        elif info.capacity_cpus:
            cluster = pooled(cluster, info.capacity_cpus)
        series = pd.DataFrame(columns=["minute", *(f"{way}_per_second" for way in IO_TARGETS)], dtype=float)
        site = cls(
            name, jobs, series, own.forecast, cluster, source, info.generated, listed_until(engine, name)
        )
        return replace(
            site, job_io=partial(load_job_io, engine, name), unit=unit, capacity_gpus=own.capacity_gpus
        )

    def without_measurements(self) -> Self:
        """For forecasts whose IO is not wanted."""
        return replace(self, series=self.series[:0], known_series=None, job_io=None)

    @property
    def latest(self) -> float:
        return latest_moment(self.jobs) if self.logged_until is None else self.logged_until

    @property
    def present(self) -> float:
        """The first whole second at which all that the table holds was known."""
        after_events = float(np.floor(self.latest) + 1)
        if self.listed_until <= after_events:
            return after_events
        queue = self.jobs[is_queued(self.jobs)]
        asked = queue[["requested_seconds", "queue"]]
        changed = (
            not with_values_in_force(queue)[asked.columns].equals(asked) or queue["suspended_seconds"].any()
        )
        return float(np.ceil(self.listed_until)) if changed else after_events

    @property
    def is_live(self) -> bool:
        return self.latest > time.time() - LIVE_WITHIN_SECONDS

    def cluster(self, jobs: pd.DataFrame) -> Cluster:
        return simulated_cluster(self.described, jobs, self.unit, self.capacity_gpus)

    def size_note(self, cluster: Cluster) -> str | None:
        """Says so if the size of `cluster` is only a guess."""
        is_pool = not self.described.partitions or is_pool_without_gpus(self.described)
        if self.unit is GPU:
            noun, is_guessed = "GPU", is_pool and not self.capacity_gpus
        else:
            noun, is_guessed = cpu_noun(cluster), not self.described.partitions
        cure = f"Set capacity_{noun.lower()}s if the cluster is larger."
        return f"The {noun} count is the highest use seen in the log. {cure}" if is_guessed else None

    def at(self, moment: float, lag_seconds: float = 0) -> Situation:
        """The scheduler's priorities, reasons, throttles and down nodes are of today, so the past has none.

        The jobs and their measurements are `lag_seconds` behind. The series is not: it is read just before a forecast.
        """
        past, ingested = self.jobs, moment - lag_seconds
        rewound = ingested <= self.latest
        if rewound:
            past = as_it_stood(past, ingested)
            past.loc[:, ["priority", "pending_reason"]] = np.nan
        elif ingested < self.listed_until:
            past = without_changes(past, ingested)
        cluster = self.cluster(past)
        if rewound:
            cluster = without_todays_state(cluster)
        series = self.series if self.known_series is None or self.series.empty else self.known_series
        series = series[series.get("known_at", series["minute"] + 60) <= moment]
        if len(series) and not _is_usable(series, moment) and has_io(past):
            series = series[:0]
        bandwidth = past_bandwidth(past, series, moment if len(series) else ingested, self.complete_since)
        threshold = self.settings.threshold_bytes_per_second or fit_threshold(bandwidth)
        now = Situation(
            moment, past, queue_of(past), series, cluster, bandwidth, threshold, self.complete_since
        )
        return self.with_job_io(now, ingested)

    def with_job_io(self, now: Situation, until: float) -> Situation:
        running = now.queue[now.queue["start"].notna()]
        return replace(now, job_io=self.job_io(running, until) if self.job_io and len(running) else None)

    def busy_moment(self) -> float:
        """The end of a log that ends with a queue. Else a late hour with a long one, and time after to score it."""
        submit, start, end = (column_array(self.jobs, name) for name in ("submit", "start", "end"))
        enough_history = np.append(np.sort(end[end > start]), np.inf)[: 2 * MIN_JOBS][-1]
        first, last = max(np.quantile(submit, 0.6), enough_history, self.complete_since), submit.max()
        if first >= last or is_waiting(self.jobs).any():
            return self.present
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


def no_jobs(site: str) -> JobcastError:
    return JobcastError(f"{site} has no jobs. Add some with: jobcast ingest FILE --site {site}")


def forecast_targets(jobs: pd.DataFrame) -> list[str]:
    """The runtime, then the kinds of IO that there are enough jobs to learn."""
    return ["runtime", *(name for name in IO_TARGETS if not lack(TARGETS[name], jobs))]


def has_io(jobs: pd.DataFrame) -> bool:
    return bool(jobs[list(IO_TARGETS)].notna().any(axis=None))


def _is_usable(series: pd.DataFrame, moment: float) -> bool:
    """It is recent, and long enough to fit a threshold to."""
    busy = series[[f"{way}_per_second" for way in IO_TARGETS]].to_numpy().any(axis=1)
    return bool(series["minute"].max() >= moment - OLD_SERIES_SECONDS and busy.sum() > MIN_BUSY_MINUTES + 1)


def past_bandwidth(
    past: pd.DataFrame, series: pd.DataFrame, moment: float, complete_since: float = -np.inf
) -> Floats:
    """By the minute, for up to a year before `moment`. A minute some of whose jobs are missing is left out."""
    known = series["minute"] if len(series) else past["start"][past[list(IO_TARGETS)].notna().any(axis=1)]
    first = np.fmax(np.fmin(known.min(), moment), moment - THRESHOLD_DAYS * DAY)
    if not len(series):
        first = max(first, complete_since)
    return true_bandwidth(past, series, Minutes.between(first, moment - 60))
