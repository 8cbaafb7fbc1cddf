"""The forecast as a flow of its own, which asks the service over HTTP."""

from prefect import flow, get_run_logger

from jobcast.forecast import Forecast
from jobcast.home import Home
from jobcast.pipeline.forecast.make import forecast_site


@flow(name="forecast", flow_run_name="forecast {site}", persist_result=False)
def forecast_flow(home: str, site: str, url: str, at: float | None = None) -> Forecast:
    """If the service is down it fails with that cause, and the last forecast is marked stale."""
    forecast, log = forecast_site(Home(home), site, url, at), get_run_logger()
    for line in forecast.summary() + forecast.notes:
        log.info(line)
    return forecast
