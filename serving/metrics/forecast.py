"""Each site's latest forecast as metrics."""

import time
from collections.abc import Iterator
from typing import Any

from prometheus_client.core import GaugeMetricFamily, Metric

from jobcast.forecast import Forecast
from jobcast.home import Home
from jobcast.store.database import open_database
from jobcast.store.forecasts import QueueSummary, latest_forecast, latest_queue
from jobcast.store.sites import site_names

_METRICS = {
    "timestamp_seconds": "The moment from which the latest forecast looks ahead.",
    "stale": "1 if the latest forecast is overdue or a later one failed.",
    "jobs": "Jobs in the forecast queue, by status.",
    "median_wait_seconds": "How much longer the median waiting job should wait.",
    "threshold_bytes_per_second": "The bandwidth above which a minute is a burst.",
    "peak_bytes_per_second": "The highest minute of the forecast bandwidth, by level of the band.",
    "skill_horizon_seconds": "How far ahead the site's IO forecasts have been worth believing, once that is known.",
    "checked_forecasts": "How many earlier forecasts the calibration rests on.",
    "bursts": "Bursts expected within the horizon.",
    "next_burst_timestamp_seconds": "When the first of them that is not over begins.",
    "next_burst_probability": "How likely that one is.",
    "next_burst_peak_bytes_per_second": "Its peak, if it comes.",
    "next_burst_jobs_to_hold": "How many waiting jobs to hold against it. 0 if holding would not help.",
    "next_burst_probability_if_held": "How likely it is if they are held.",
    "score": "How the last forecast that was scored turned out, by figure.",
}


def forecast_metrics(home: Home) -> Iterator[Metric]:
    families = {name: GaugeMetricFamily(f"jobcast_forecast_{name}", text) for name, text in _METRICS.items()}
    for site in site_names(engine := open_database(home)):
        if forecast := latest_forecast(home, site, with_jobs=False):
            for name, labels, value in _samples(forecast, latest_queue(engine, site)):
                families[name].add_sample(families[name].name, {"site": site} | labels, value)
    yield from families.values()


def _samples(forecast: Forecast, queue: QueueSummary) -> Iterator[tuple[str, dict[str, Any], float]]:
    yield "timestamp_seconds", {}, forecast.moment
    yield "stale", {}, float(forecast.stale)
    for status in ("running", "waiting", "blocked", "never"):
        yield "jobs", {"status": status}, queue.counts.get(status, 0)
    if queue.median_start is not None:
        yield "median_wait_seconds", {}, max(queue.median_start - forecast.moment, 0)
    if io := forecast.io:
        yield "threshold_bytes_per_second", {}, io.threshold_bytes_per_second
        for level, rates in io.total:
            yield "peak_bytes_per_second", {"level": level}, max(rates)
        if io.skill_horizon_hours is not None:
            yield "skill_horizon_seconds", {}, 3600 * io.skill_horizon_hours
        yield "checked_forecasts", {}, io.checked_forecasts
        yield "bursts", {}, len(io.bursts)
        # A burst that is over must not keep an alert firing, nor hide the next one.
        now = time.time() if forecast.live else forecast.moment
        for burst in [burst for burst in io.bursts if burst.end > now][:1]:
            yield "next_burst_timestamp_seconds", {}, burst.start
            yield "next_burst_probability", {}, burst.probability
            yield "next_burst_peak_bytes_per_second", {}, burst.peak_bytes_per_second
            yield "next_burst_jobs_to_hold", {}, burst.hold.jobs if burst.hold else 0
            yield "next_burst_probability_if_held", {}, (burst.hold or burst).probability
    for figure, value in forecast.score.figures.items() if forecast.score else ():
        yield "score", {"figure": figure}, value
