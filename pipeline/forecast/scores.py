"""Scores each stored forecast against what happened, once the logs have caught up with it."""

import time
from dataclasses import replace

import numpy as np
import pandas as pd

from jobcast.forecast import Forecast, IoForecast, Score
from jobcast.forecasting.futures import DAY
from jobcast.forecasting.scores import MinuteForecasts, accuracy_figures, coverage, finite, mean, median
from jobcast.jobs import Floats, column_array, is_queued
from jobcast.pipeline.forecast.site import Site
from jobcast.simulation.bandwidth import Minutes, measured_timeline, true_bandwidth
from jobcast.store.database import Database
from jobcast.store.forecasts import load_forecast, save_score, unscored
from jobcast.store.io_series import load_io_series
from jobcast.store.jobs import load_jobs, queued_jobs
from jobcast.targets import IO_TARGETS, WAIT

# A job's bytes are logged when it ends, so a forecast waits this long for the jobs that ran under it.
PATIENCE_SECONDS = 7 * DAY


_SCORED = ["job_id", "submit", "start", "end", "state", *IO_TARGETS]


def score_forecasts(engine: Database, site: Site) -> None:
    """Each is scored on the jobs and the measured series of its own hours, whichever of them `site` holds."""
    # One job with a wrong date must not make it seem that the logs have caught up.
    latest = min(site.latest, time.time())
    due = unscored(engine, site.name, latest)
    unfinished = queued_jobs(engine, site.name, ["start"])["start"].min() if due else np.nan
    for moment, horizon_end in due:
        if unfinished < horizon_end and latest < horizon_end + PATIENCE_SECONDS:
            continue
        if forecast := load_forecast(engine, site.name, moment):
            since, until = moment - 180, horizon_end + 60
            jobs = load_jobs(engine, site.name, columns=_SCORED, since=since, until=until)
            series = load_io_series(engine, site.name, since, until)
            hours = replace(site, jobs=jobs, series=series, logged_until=latest)
            save_score(engine, site.name, score_of(forecast, hours))


def score_of(forecast: Forecast, site: Site) -> Score:
    score = Score(moment=forecast.moment, figures=_time_figures(forecast, site))
    if io := forecast.io:
        minutes = Minutes(io.first_minute - 120, len(io.burst_probability) + 2)
        if (
            io.threshold_source == "measured series"
        ):  # If the measuring has stopped, the jobs cannot stand in.
            bandwidth = measured_timeline(site.series, minutes).sum(axis=0)
        else:
            bandwidth = true_bandwidth(site.jobs, site.series, minutes)
        actual = bandwidth[2:]
        judged = _minute_forecasts(io, actual, np.nan_to_num(bandwidth[0]))
        score.figures |= finite(judged.figures(site.settings.burst_probability), "io_")
        score.actual_bytes_per_second = [None if np.isnan(rate) else round(rate) for rate in actual]
    return score


def _minute_forecasts(io: IoForecast, actual: Floats, unchanged: float) -> MinuteForecasts:
    parts = (
        *(io.threshold_bytes_per_second, io.total.p10, io.total.p50, io.total.p90),
        *(io.burst_probability, unchanged, io.base_rate),
    )
    return MinuteForecasts(*np.array(np.broadcast_arrays(actual, *parts)))


def _time_figures(forecast: Forecast, site: Site) -> dict[str, float]:
    """Times count from the forecast's moment. A job that is overdue by the log's end is outside its range."""
    jobs = [job for job in forecast.jobs if job.start and job.end]
    keys = pd.MultiIndex.from_arrays([[job.job_id for job in jobs], [job.submit for job in jobs]])
    recent = site.jobs[~(site.jobs["end"] < forecast.moment)]
    outcomes = recent.set_index(["job_id", "submit"]).reindex(keys)
    queued = is_queued(outcomes)
    ran = outcomes["start"].notna().to_numpy()
    figures: dict[str, float] = {}
    for event, asked in (("start", [job.status == "waiting" for job in jobs]), ("end", [True] * len(jobs))):
        ranges = [list(vars(getattr(job, event)).values()) for job in jobs]
        low, middle, high = np.maximum(np.reshape(ranges, (-1, 3)).T - forecast.moment, 0)
        actual = np.maximum(column_array(outcomes, event) - forecast.moment, 0)
        known = np.isfinite(actual) & ran & np.array(asked, dtype=bool)
        overdue = queued & np.isnan(actual) & (high + forecast.moment < site.latest)
        judged = known | overdue
        own = accuracy_figures(actual[known], middle[known]) | {
            "jobs": judged.sum(),
            "coverage": coverage(actual[judged], low[judged], high[judged]),
            "median_error_seconds": median(np.abs(actual - middle)[known]),
        }
        if event == "start":
            own["wait_accuracy"] = mean(WAIT.accuracy(actual[known], middle[known]))
        figures |= finite(own, f"{event}_")
    return figures
