"""Serves the latest forecast as JSON."""

from typing import Annotated, Any

from fastapi import APIRouter, HTTPException, Query, Request, Response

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


def check_site_exists(home: Home, site: str) -> None:
    """The store's own refusal would name the other sites."""
    if site not in site_names(open_database(home)):
        if is_lost(home, site):
            raise JobcastError(f"The store has lost the site {site}.")
        raise HTTPException(404, f"There is no site {site!r}.")


def forecast_routes(home: Home, alone: Any) -> APIRouter:
    """`alone` is the dependency that lets only one costly request run at a time."""
    router = APIRouter()

    def latest(site: str) -> Forecast:
        check_site_exists(home, site)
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

    return router
