"""Scores a site's forecasts on its own history, always beside the naive ones."""

from jobcast.errors import JobcastError
from jobcast.features.history import History
from jobcast.forecasting.scores import Backtest
from jobcast.pipeline.backtest.hindcast import Hindcaster
from jobcast.pipeline.backtest.io import IoTest
from jobcast.pipeline.backtest.turnaround import TurnaroundTest
from jobcast.pipeline.forecast.site import Site
from jobcast.settings.training import TrainingSettings
from jobcast.targets import RUNTIME, lack


def backtest_site(site: Site, family: str, training: TrainingSettings, jobs: int, forecasts: int) -> Backtest:
    """The latest `jobs` are scored, and at most `forecasts` hourly forecasts are made."""
    if reason := lack(RUNTIME, site.jobs):
        raise JobcastError(f"A backtest of {site.name} {reason}. Ingest more logs.")
    hindcaster = Hindcaster(History(site.jobs), family, training, training.ingest_lag_seconds)
    io = IoTest(site, hindcaster, jobs).run(forecasts) if len(hindcaster.targets) > 1 else {}
    turnarounds = TurnaroundTest(site, hindcaster, jobs).run()
    return Backtest(site.name, family, site.settings.burst_probability, turnarounds, io)
