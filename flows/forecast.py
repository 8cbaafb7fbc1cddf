"""The forecast as a flow of its own, which asks the service over HTTP."""

from prefect import flow

from jobcast.flows.reporting import RunLog, run_log, step
from jobcast.forecast import Forecast
from jobcast.home import Home
from jobcast.pipeline.forecast.make import forecast_site


@flow(name="forecast", flow_run_name="forecast {site}", persist_result=False)
def forecast_flow(home: str, site: str, url: str, at: float | None = None) -> Forecast:
    """If the service is down it fails with that cause, and the last forecast is marked stale."""
    with run_log("forecast", site) as log:
        return logged_forecast(log, Home(home), site, url, at)


def logged_forecast(log: RunLog, home: Home, site: str, url: str, at: float | None = None) -> Forecast:
    forecast = step("forecast the queue", lambda: forecast_site(home, site, url, at))
    log.info(*forecast.summary())
    if forecast.models:
        log.info(
            "Models: " + ", ".join(f"{target} by {model}" for target, model in forecast.models.items()) + "."
        )
    log.warning(*forecast.notes)
    return forecast
