"""Scores a site's forecasts on its own history, always beside the naive ones."""

from jobcast.errors import JobcastError
from jobcast.features.history import History
from jobcast.pipeline.backtest_io import IoTest
from jobcast.pipeline.backtest_models import Hindcaster
from jobcast.pipeline.backtest_turnaround import TurnaroundTest
from jobcast.pipeline.forecast_site import Site
from jobcast.settings.training import TrainingSettings
from jobcast.simulation.evaluation import Backtest, MinuteForecasts
from jobcast.targets import RUNTIME, lack


def backtest_site(site: Site, family: str, training: TrainingSettings, jobs: int, forecasts: int) -> Backtest:
    """The latest `jobs` are scored, and at most `forecasts` hourly forecasts are made."""
    if reason := lack(RUNTIME, site.jobs):
        raise JobcastError(f"A backtest of {site.name} {reason}. Ingest more logs.")
    hindcaster = Hindcaster.of(History(site.jobs), family, training)
    io: dict[str, MinuteForecasts] = {}
    if len(hindcaster.families) > 1:
        test = IoTest(site, hindcaster, jobs)
        io = {"at_start": test.with_true_times("start"), "at_submission": test.with_true_times("submit")}
        if hourly := test.hourly(forecasts):
            io |= {"next_hour": hourly.first(60), "whole_horizon": hourly}
    turnarounds = TurnaroundTest(site, hindcaster, jobs).run()
    io = {name: minutes for name, minutes in io.items() if minutes.scored.any()}
    return Backtest(site.name, family, site.settings.burst_probability, turnarounds, io)
