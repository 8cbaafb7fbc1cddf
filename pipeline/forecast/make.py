"""Makes a site's forecast: takes the queue, asks the service about its jobs, samples futures, and stores it."""

import time
from collections.abc import Iterator

import numpy as np
from filelock import FileLock

from jobcast import progress
from jobcast.client.jobcast_client import Client, ServiceError
from jobcast.errors import JobcastError
from jobcast.forecast import Forecast, IoForecast
from jobcast.forecasting.bursts import bursts
from jobcast.forecasting.calibration import Calibration, calibrate
from jobcast.forecasting.futures import Futures, sample_futures
from jobcast.forecasting.sizing import capacity, counted_unit
from jobcast.forecasting.snapshot import Situation
from jobcast.forecasting.starts import eligible_rows
from jobcast.forecasting.summary import job_forecasts
from jobcast.home import Home
from jobcast.pipeline.asking import Asker
from jobcast.pipeline.forecast.questions import Questions
from jobcast.pipeline.forecast.scores import score_forecasts
from jobcast.pipeline.forecast.site import Site, forecast_targets, has_io, no_jobs
from jobcast.pipeline.forecast.webhook import announce_bursts
from jobcast.pipeline.forecast.window import recent_site, situation
from jobcast.prediction import LEVELS
from jobcast.remarks import Remark, notes_of
from jobcast.store.database import Database, open_database
from jobcast.store.forecasts import earlier_records, latest_forecast, load_forecast, mark_stale, save_forecast
from jobcast.store.io_series import last_measured
from jobcast.store.jobs import job_counts
from jobcast.store.listings import listed_until
from jobcast.store.sites import site_info
from jobcast.targets import IO_TARGETS, TARGETS, WAIT, lack
from jobcast.units import format_duration, iso

__all__ = ["forecast_moment", "forecast_site", "latest_forecast"]

OLD_DATA_SECONDS = 2 * 3600


def forecast_moment(home: Home, site: str) -> float | None:
    """The moment that is forecast unless one is asked for: None, for now, at a live site."""
    return _default_moment(home, recent_site(home, site)[0])


def forecast_site(home: Home, site: str, url: str, at: float | None = None) -> Forecast:
    """Also scores the earlier forecasts that have run out, and tells the webhook of new bursts."""
    engine = open_database(home)
    info = site_info(engine, site)
    with FileLock(home.folder("locks") / f"forecast-{site}.lock"):
        logs, at, left_out = _site_and_moment(home, site, at)
        now, cut = situation(home, logs, max(time.time() // 1, logs.present) if at is None else at)
        targets = forecast_targets(now.past)
        options = {"as_of": now.moment, "quantiles": LEVELS.tolist(), "past_limit": True}
        untrained = []
        if now.moment <= logs.latest:
            untrained = _ensure_past_models(home, now, site, targets)
            options["models_as_of"] = now.moment
        with progress.stage(f"{site}: forecasting the queue"):
            questions = Questions(Asker(Client(url), site, home.settings.service, options))
            try:
                predictions = questions.predictions(now, targets)
            except ServiceError as error:
                raise _without_service(home, site, error, marks=at is None or not logs.is_live) from None
            futures = sample_futures(now, predictions, logs.settings, questions.waits(now))
            calibration = None
            if now.threshold_bytes_per_second is not None and (len(targets) > 1 or len(now.series)):
                calibration = calibrate(now, futures, earlier_records(engine, site, now.moment))
            timezone = home.settings.site(site).timezone or info.timezone
            forecast = assembled(logs, now, futures, calibration, timezone, at is None, questions.models)
            last_ingest = info.last_ingest if at is None else None
            forecast.notes += _notes(logs, now, forecast.io, questions.models, last_ingest)
            forecast.notes += _series_notes(engine, site, now)
            forecast.notes += untrained + questions.notes + notes_of(left_out + cut + questions.remarks)
            if forecast.live:
                forecast.notes += announce_bursts(engine, forecast, logs.settings)
            save_forecast(engine, forecast, calibration.record if calibration else None)
            score_forecasts(engine, logs)
        return load_forecast(engine, site, now.moment) or forecast


def assembled(
    site: Site,
    now: Situation,
    futures: Futures,
    calibration: Calibration | None,
    timezone: str | None,
    live: bool,
    models: dict[str, str],
) -> Forecast:
    """What the futures add up to, with no notes yet. Without a `calibration` it has no IO."""
    unit = counted_unit(now.cluster, site.unit)
    return Forecast(
        site=site.name,
        moment=now.moment,
        made_at=time.time(),
        live=live,
        generated=site.generated,
        timezone=timezone,
        horizon_hours=site.settings.horizon_hours,
        futures=site.settings.futures,
        policy=site.settings.policy,
        capacity_cpus=now.cluster.cpus,
        unit=unit.name,
        capacity=capacity(now.cluster, unit),
        capacity_source=site.capacity_source,
        models=models,
        notes=[],
        jobs=job_forecasts(now.queue, futures),
        io=_io_forecast(site, now, futures, calibration) if calibration else None,
    )


def _site_and_moment(home: Home, site: str, at: float | None) -> tuple[Site, float | None, list[Remark]]:
    if at is None:
        logs, remarks = recent_site(home, site)
        at = _default_moment(home, logs)
        if at is None or logs.complete_since == -np.inf:
            return logs, at, remarks
    else:
        _check_moment(home, site, at)
    logs, remarks = recent_site(home, site, at)
    return logs, at, remarks


def _default_moment(home: Home, site: Site) -> float | None:
    """A site that was live stays so: if its logs stop, a forecast of some old hour would only hide that."""
    last = latest_forecast(home, site.name, with_jobs=False)
    return None if site.is_live or (last and last.live) else site.busy_moment()


def _check_moment(home: Home, site: str, moment: float) -> None:
    engine = open_database(home)
    _, _, first, latest = job_counts(engine, site)
    if first is None or latest is None:
        raise no_jobs(site)
    if not first <= moment <= max(time.time(), latest + 1, np.ceil(listed_until(engine, site))):
        raise JobcastError(
            f"That time is outside the log of {site}, which runs from {iso(first)} to {iso(latest)}."
        )


def _ensure_past_models(home: Home, now: Situation, site: str, targets: list[str]) -> list[str]:
    """Returns a note if the training of `wait` failed. A forecast can do without that model."""
    # Training takes seconds to import, which the forecast of a live queue need not wait for.
    from jobcast.pipeline.training.train import TrainingError, ensure_past_models

    if reason := lack(TARGETS["runtime"], now.past):
        raise JobcastError(f"A forecast as of {iso(now.moment)} {reason} by then. Choose a later time.")
    if len(eligible_rows(now.queue, now.moment)):
        targets = [*targets, WAIT.name]
    try:
        ensure_past_models(home, site, now.moment, targets)
    except TrainingError as error:
        if list(error.result.failed) != [WAIT.name]:
            raise
        return [
            f"The starts are only simulated. The training of wait failed: {error.result.failed[WAIT.name]}."
        ]
    return []


def _without_service(home: Home, site: str, error: ServiceError, marks: bool) -> JobcastError:
    reason = f"The forecast due at {iso(time.time() // 1)} could not be made. {error}"
    marked = marks and mark_stale(open_database(home), site, reason)
    cure = "" if error.status else " Start it with: jobcast serve"
    stale = ", and the last one is marked stale" if marked else ""
    return JobcastError(f"No forecast for {site}{stale}. {error}{cure}")


def _io_forecast(site: Site, now: Situation, futures: Futures, calibration: Calibration) -> IoForecast:
    threshold, least = calibration.threshold, site.settings.burst_probability
    fitted = "measured series" if len(now.series) else "job log"
    return IoForecast(
        first_minute=futures.minutes.first,
        threshold_bytes_per_second=threshold,
        threshold_source="settings" if site.settings.threshold_bytes_per_second else fitted,
        base_rate=calibration.base_rate,
        read=calibration.read,
        write=calibration.write,
        total=calibration.total,
        burst_probability=calibration.chance(futures.read + futures.write).round(4).tolist(),
        bursts=bursts(now.queue, futures, threshold, least, calibration.chance, calibration.total),
        skill_horizon_hours=calibration.skill_horizon_hours,
        checked_forecasts=calibration.checked_forecasts,
    )


def _series_notes(engine: Database, site: str, now: Situation) -> list[str]:
    last = last_measured(engine, site, now.moment)
    if last is None or now.moment - last <= OLD_DATA_SECONDS:
        return []
    age = f"The file system's traffic was last measured {format_duration(now.moment - last)} earlier"
    return [
        f"{age}, so IO is forecast from the job log alone."
        if now.series.empty and has_io(now.past)
        else f"{age}."
    ]


def _notes(
    site: Site, now: Situation, io: IoForecast | None, models: dict[str, str], last_ingest: float | None
) -> Iterator[str]:
    if last_ingest and now.moment - last_ingest > OLD_DATA_SECONDS:
        yield f"The queue is as it was at the last ingest, {format_duration(now.moment - last_ingest)} earlier."
    if guessed := site.size_note(now.cluster):
        yield guessed
    if io is None and (has_io(now.past) or len(now.series)):
        yield "There is too little IO data to forecast IO."
    if io and len(now.queue) and has_io(now.past) and models.keys().isdisjoint(IO_TARGETS):
        yield "No IO model is trained, so each job's IO is estimated only from its user's latest jobs."
