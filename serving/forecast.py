"""Serves the latest forecast: as JSON, as a page, and as metrics."""

import time
from collections.abc import Iterator
from typing import Annotated, Any

from fastapi import APIRouter, HTTPException, Query, Request, Response
from fastapi.responses import HTMLResponse
from prometheus_client.core import GaugeMetricFamily, Metric

from jobcast.errors import JobcastError
from jobcast.forecast import NO_FORECAST, Forecast
from jobcast.home import Home
from jobcast.serving.access import viewer_of
from jobcast.serving.cache import is_lost
from jobcast.serving.visible import visible_forecast
from jobcast.store.database import open_database
from jobcast.store.forecasts import latest_forecast
from jobcast.store.sites import site_names

Name = Annotated[str, Query(min_length=1, max_length=200, pattern=r"^[^\x00]*$")]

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


def forecast_routes(home: Home, alone: Any) -> APIRouter:
    """`alone` is the dependency that lets only one costly request run at a time."""
    router = APIRouter()

    def latest(site: str) -> Forecast:
        # The store's own refusal would name the other sites.
        if site not in site_names(open_database(home)):
            if is_lost(home, site):
                raise JobcastError(f"The store has lost the site {site}.")
            raise HTTPException(404, f"There is no site {site!r}.")
        if (found := latest_forecast(home, site)) is None:
            raise HTTPException(404, NO_FORECAST.format(site=site))
        return found

    @router.get("/v1/forecast", response_model=Forecast, dependencies=[alone])
    def forecast(http: Request, site: Name) -> Response:
        """The latest forecast: each queued job's start and end, the bandwidth, and the bursts."""
        # Written here, since FastAPI would do it on the event loop.
        return Response(
            visible_forecast(latest(site), viewer_of(http)).model_dump_json(), media_type="application/json"
        )

    @router.get("/forecast", response_class=HTMLResponse, include_in_schema=False, dependencies=[alone])
    def page(http: Request, site: Name, find: Annotated[str, Query(max_length=200)] = "") -> str:
        # Plotting takes a second to import, which a service that only predicts need never spend.
        from jobcast.reports.forecast import forecast_page

        return forecast_page(visible_forecast(latest(site), viewer_of(http)), find.strip())

    return router


def forecast_metrics(home: Home) -> Iterator[Metric]:
    families = {name: GaugeMetricFamily(f"jobcast_forecast_{name}", text) for name, text in _METRICS.items()}
    for site in site_names(open_database(home)):
        if forecast := latest_forecast(home, site):
            for name, labels, value in _samples(forecast):
                families[name].add_sample(families[name].name, {"site": site} | labels, value)
    yield from families.values()


def _samples(forecast: Forecast) -> Iterator[tuple[str, dict[str, Any], float]]:
    yield "timestamp_seconds", {}, forecast.moment
    yield "stale", {}, float(forecast.stale)
    counts = forecast.counts
    for status in ("running", "waiting", "blocked", "never"):
        yield "jobs", {"status": status}, counts[status]
    if (wait := forecast.median_wait_seconds) is not None:
        yield "median_wait_seconds", {}, wait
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
