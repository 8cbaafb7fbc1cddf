"""Every site at a glance."""

import time
from dataclasses import dataclass

from jobcast.home import Home
from jobcast.pipeline.operations.health import check_health
from jobcast.pipeline.operations.processes import announced_url
from jobcast.store.database import open_database
from jobcast.store.forecasts import latest_forecast
from jobcast.store.health import Health
from jobcast.store.sites import site_info, site_names


@dataclass(frozen=True)
class SiteStatus:
    name: str
    generated: bool
    data_age_seconds: float | None
    forecast_age_seconds: float | None
    warnings: list[str]
    health: Health


def servers(home: Home) -> dict[str, str | None]:
    return {name: announced_url(home, name) for name in ("service", "prefect")}


def site_statuses(home: Home) -> list[SiteStatus]:
    engine, statuses = open_database(home), []
    for site in site_names(engine):
        health, forecast, now = check_health(home, site), latest_forecast(home, site), time.time()
        warnings = list(health.warnings)
        if forecast and forecast.stale:
            warnings.append(f"The forecast is stale: {forecast.stale_reason}")
        if health.retrain:
            warnings.append(f"A training is due, since {health.retrain}.")
        statuses.append(
            SiteStatus(
                site,
                site_info(engine, site).generated,
                None if health.latest_moment is None else now - health.latest_moment,
                None if forecast is None else now - forecast.made_at,
                warnings,
                health,
            )
        )
    return statuses
