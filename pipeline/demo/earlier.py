"""The forecasts that `jobcast up` would have made before the demo's log ends. They give it a track record."""

from collections.abc import Iterator
from dataclasses import replace

from jobcast.features.history import History
from jobcast.forecasting.futures import DAY
from jobcast.home import Home
from jobcast.models.contract import RefitSchedule
from jobcast.pipeline.backtest.hindcast import Hindcaster
from jobcast.pipeline.backtest.hourly import HourlyTest, PastForecast
from jobcast.pipeline.backtest.moments import numbered
from jobcast.pipeline.backtest.truth import Truth
from jobcast.pipeline.forecast.make import assembled
from jobcast.pipeline.forecast.site import Site
from jobcast.settings.training import TrainingSettings
from jobcast.simulation.bandwidth import Minutes, measured_timeline
from jobcast.store.database import open_database
from jobcast.store.forecasts import save_forecast
from jobcast.targets import MIN_JOBS

EARLIER_DAYS = 7
FORECASTS_A_DAY = 6


def forecasts_between(
    site: Site, training: TrainingSettings, first: float, last: float, count: int
) -> Iterator[PastForecast]:
    """A backtest's hourly forecasts. Its models are fitted once, at `first`, as between two trainings."""
    history, lag = History(site.jobs), training.ingest_lag_seconds
    once = RefitSchedule(every=len(history) + 1, window=training.fit_jobs)
    hindcaster = Hindcaster(history, "precedent", training, lag, "queue_state", refit_schedule=once)
    measured = measured_timeline(site.series, Minutes.between(first - DAY, last)).sum(axis=0)
    truth = Truth(Minutes.between(first, last), measured, is_measured=True)
    test = HourlyTest(numbered(replace(site, jobs=history.table)), truth, lag, count)
    jobs = hindcaster.predictions(test.questions.jobs, hindcaster.targets[1:])
    return test.forecasts(jobs, hindcaster.waits(test.questions.waits))


def store_earlier_forecasts(home: Home, name: str) -> None:
    """For the last `EARLIER_DAYS`, or from when enough jobs had ended to train on."""
    site, engine = Site.load(home, name), open_database(home)
    trainable = site.jobs["end"].nsmallest(2 * MIN_JOBS).max()
    first = max(site.latest - EARLIER_DAYS * DAY, trainable)
    if count := int(FORECASTS_A_DAY * (site.latest - first) / DAY):
        made = forecasts_between(site, home.settings.site(name).training, first, site.latest, count)
        for now, futures, calibration in made:
            forecast = assembled(site, now, futures, calibration, timezone=None, live=False, models={})
            save_forecast(engine, forecast, calibration.record)
