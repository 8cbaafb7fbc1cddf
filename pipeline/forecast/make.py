"""Makes a site's forecast: takes the queue, asks the service about its jobs, samples futures, and stores it."""

import json
import time
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
from filelock import FileLock

from jobcast import progress
from jobcast.client.jobcast_client import Client, ServiceError
from jobcast.errors import JobcastError
from jobcast.forecast import Forecast, IoForecast
from jobcast.forecasting.draws import QueuePredictions
from jobcast.forecasting.futures import Futures, sample_futures
from jobcast.forecasting.limits import as_asked, within_lowered_limits
from jobcast.forecasting.snapshot import Situation
from jobcast.forecasting.summary import band, bursts, job_forecasts
from jobcast.home import Home
from jobcast.jobs import FLAG_COLUMNS, SUBMISSION_COLUMNS, column_array
from jobcast.pipeline.forecast.scores import score_forecasts
from jobcast.pipeline.forecast.site import Site, forecast_targets, has_io
from jobcast.pipeline.forecast.webhook import announce_bursts
from jobcast.pipeline.training.train import ensure_past_models
from jobcast.prediction import LEVELS, Prediction
from jobcast.simulation.bandwidth import share_over
from jobcast.store.database import open_database
from jobcast.store.forecasts import latest_forecast, load_forecast, mark_stale, save_forecast
from jobcast.store.sites import site_info
from jobcast.targets import IO_TARGETS, TARGETS, lack
from jobcast.units import format_duration, iso

__all__ = ["forecast_moment", "forecast_site", "latest_forecast"]

OLD_DATA_SECONDS = 2 * 3600


def forecast_moment(home: Home, site: str) -> float | None:
    """The moment that is forecast unless one is asked for: None, for now, at a live site."""
    return _default_moment(home, Site.load(home, site))


def forecast_site(home: Home, site: str, url: str, at: float | None = None) -> Forecast:
    """Also scores the earlier forecasts that have run out, and tells the webhook of new bursts."""
    engine = open_database(home)
    info = site_info(engine, site)
    with FileLock(home.folder("locks") / f"forecast-{site}.lock"):
        logs = Site.load(home, site)
        at = _default_moment(home, logs) if at is None else _checked_moment(logs, at)
        now = logs.at(max(time.time() // 1, logs.present) if at is None else at)
        targets = forecast_targets(now.past)
        options = {"as_of": now.moment, "quantiles": LEVELS.tolist(), "past_limit": True}
        if now.moment <= logs.latest:
            if reason := lack(TARGETS["runtime"], now.past):
                raise JobcastError(
                    f"A forecast as of {iso(now.moment)} {reason} by then. Choose a later time."
                )
            ensure_past_models(home, site, now.moment, targets)
            options["models_as_of"] = now.moment
        with progress.stage(f"{site}: forecasting the queue"):
            questions = _Questions(home, Client(url), site, options)
            try:
                predictions = questions.predictions(now, targets)
            except ServiceError as error:
                raise _without_service(home, site, error, marks=at is None or not logs.is_live) from None
            futures = sample_futures(now, predictions, logs.settings)
            io = _io_forecast(logs, now, futures) if len(targets) > 1 or len(now.series) else None
            forecast = Forecast(
                site=site,
                moment=now.moment,
                made_at=time.time(),
                live=at is None,
                generated=logs.generated,
                timezone=home.settings.site(site).timezone or info.timezone,
                horizon_hours=logs.settings.horizon_hours,
                futures=logs.settings.futures,
                policy=logs.settings.policy,
                capacity_cpus=now.cluster.cpus,
                capacity_source=logs.capacity_source,
                models=questions.models,
                notes=list(_notes(logs, now, io, questions.models, info.last_ingest if at is None else None)),
                jobs=job_forecasts(now.queue, futures),
                io=io,
            )
            if forecast.live:
                forecast.notes += announce_bursts(engine, forecast, logs.settings.webhook_url)
            save_forecast(engine, forecast)
            score_forecasts(engine, logs)
        return load_forecast(engine, site, now.moment) or forecast


class _Questions:
    """Asks the service, in batches within its limits, and notes which models answer."""

    def __init__(self, home: Home, client: Client, site: str, options: dict[str, Any]) -> None:
        self._client, self._site, self._options, self._limits = client, site, options, home.settings.service
        self.models: dict[str, str] = {}

    def predictions(self, now: Situation, targets: Sequence[str]) -> QueuePredictions:
        asked = as_asked(now.queue, now.moment)
        elapsed = column_array(asked, "elapsed_seconds")
        whole = self._ask(asked.drop(columns="elapsed_seconds"), targets)
        running = self._ask(asked[elapsed > 0], ["runtime"])
        return within_lowered_limits(
            QueuePredictions.of(whole, running["runtime"], elapsed), now.queue, now.moment
        )

    def _ask(self, jobs: pd.DataFrame, targets: Sequence[str]) -> dict[str, Prediction]:
        answers = []
        for batch in self._batches(jobs):
            answers += self._client.predict(self._site, batch, targets=targets, **self._options)
        predictions = {}
        for target in targets:
            own = [answer[target] for answer in answers if target in answer]
            if len(own) == len(jobs):
                quantiles = np.array([each["quantiles"] for each in own]).reshape(-1, len(LEVELS))
                predictions[target] = Prediction(np.array([each["estimate"] for each in own]), quantiles)
            for first in own[:1]:
                version = "a fallback" if first["version"] is None else f"version {first['version']}"
                self.models[target] = f"{first['model']} ({version})"
        return predictions

    def _batches(self, jobs: pd.DataFrame) -> Iterator[list[dict[str, Any]]]:
        """There is always one, so that a service that is down is noticed with an empty queue too."""
        batch: list[dict[str, Any]] = []
        size = 0
        for row in jobs.filter([*SUBMISSION_COLUMNS, "elapsed_seconds"]).to_dict("records"):
            job = {str(k): bool(v) if k in FLAG_COLUMNS else v for k, v in row.items() if not pd.isna(v)}
            length = len(json.dumps(job))
            full = len(batch) == self._limits.max_jobs_per_request
            if batch and (full or size + length > self._limits.max_body_bytes // 2):
                yield batch
                batch, size = [], 0
            batch.append(job)
            size += length
        yield batch


def _default_moment(home: Home, site: Site) -> float | None:
    """A site that was live stays so: if its logs stop, a forecast of some old hour would only hide that."""
    last = latest_forecast(home, site.name, job_id="")
    return None if site.is_live or (last and last.live) else site.busy_moment()


def _checked_moment(site: Site, moment: float) -> float:
    first = site.jobs["submit"].min()
    if not first <= moment <= max(time.time(), site.latest + 1, site.present):
        raise JobcastError(
            f"That time is outside the log of {site.name}, which runs from {iso(first)} to {iso(site.latest)}."
        )
    return moment


def _without_service(home: Home, site: str, error: ServiceError, marks: bool) -> JobcastError:
    reason = f"The forecast due at {iso(time.time() // 1)} could not be made. {error}"
    marked = marks and mark_stale(open_database(home), site, reason)
    cure = "" if error.status else " Start it with: jobcast serve"
    stale = ", and the last one is marked stale" if marked else ""
    return JobcastError(f"No forecast for {site}{stale}. {error}{cure}")


def _io_forecast(site: Site, now: Situation, futures: Futures) -> IoForecast | None:
    threshold, total = now.threshold_bytes_per_second, futures.read + futures.write
    if threshold is None:
        return None
    fitted = "measured series" if len(now.series) else "job log"
    return IoForecast(
        first_minute=futures.minutes.first,
        threshold_bytes_per_second=threshold,
        threshold_source="settings" if site.settings.threshold_bytes_per_second else fitted,
        base_rate=share_over(now.bandwidth, threshold),
        read=band(futures.read),
        write=band(futures.write),
        total=band(total),
        burst_probability=(total > threshold).mean(axis=0).round(4).tolist(),
        bursts=bursts(now.queue, futures, threshold, site.settings.burst_probability),
    )


def _notes(
    site: Site, now: Situation, io: IoForecast | None, models: dict[str, str], last_ingest: float | None
) -> Iterator[str]:
    if last_ingest and now.moment - last_ingest > OLD_DATA_SECONDS:
        yield f"The queue is as it was at the last ingest, {format_duration(now.moment - last_ingest)} earlier."
    if not site.described.partitions:
        yield "The CPU count is the highest use seen in the log. Set capacity_cpus if the cluster is larger."
    if io is None and (has_io(now.past) or len(now.series)):
        yield "There is too little IO data to forecast IO."
    if io and len(now.queue) and has_io(now.past) and models.keys().isdisjoint(IO_TARGETS):
        yield "No IO model is trained, so each job's IO is estimated only from similar jobs."
