"""Scores a site's forecasts on its own history, always beside the naive ones."""

from collections.abc import Mapping
from dataclasses import replace

from jobcast.errors import JobcastError
from jobcast.features.history import History
from jobcast.forecasting.scores import Backtest, Part
from jobcast.models.families import WAIT_FAMILIES
from jobcast.pipeline.backtest.hindcast import Hindcaster
from jobcast.pipeline.backtest.io import IoTest
from jobcast.pipeline.backtest.turnaround import backtest_turnarounds
from jobcast.pipeline.forecast.site import Site, forecast_targets
from jobcast.pipeline.training.contest import lack_of_data
from jobcast.settings.training import TrainingSettings
from jobcast.targets import RUNTIME, TARGETS, WAIT, lack


def backtest_site(
    site: Site,
    family: str,
    training: TrainingSettings,
    jobs: int,
    forecasts: int,
    wait_family: str | None = None,
    only: Part | None = None,
    io_families: Mapping[str, str] | None = None,
) -> Backtest:
    """The latest `jobs` are scored, and at most `forecasts` hourly forecasts are made.

    Starts come from a `wait` model of `wait_family`, if the site can learn one, and else from the simulator.
    Bytes come from `family`, unless `io_families` has another for that target.
    """
    if reason := lack(RUNTIME, site.jobs):
        raise JobcastError(f"A backtest of {site.name} {reason}. Ingest more logs.")
    if wait_family not in (None, *WAIT_FAMILIES):
        raise JobcastError(f"{wait_family!r} is no model of waits. Choose from: {', '.join(WAIT_FAMILIES)}.")
    if family in WAIT_FAMILIES:
        raise JobcastError(f"{family} predicts only waits. Give it with --wait-model.")
    history = History(site.jobs)
    if WAIT.name not in (training.targets or TARGETS) or lack_of_data(WAIT, history):
        wait_family = None
    io_models = {name: (io_families or {}).get(name, family) for name in forecast_targets(history.table)[1:]}
    lag = training.ingest_lag_seconds
    hindcaster = Hindcaster(history, family, training, lag, wait_family, io_families=io_models)
    site = replace(site, jobs=history.table)
    has_traffic = only != "turnaround" and bool(io_models or len(site.series))
    io, hourly = IoTest(site, hindcaster, jobs).run(forecasts) if has_traffic else ({}, None)
    turnarounds = {} if only == "bursts" else backtest_turnarounds(site, hindcaster, jobs)
    least = site.settings.burst_probability
    return Backtest(
        site.name, family, least, turnarounds, io, wait_family, hourly, only, io_models, has_traffic
    )
