"""Forecasts of system IO and of bursts, as in section 6.3 of the PRIONN paper.

With true start and end times, only the bytes are predicted, and nothing is calibrated. The hourly forecast is
the one that is served: it predicts the times too, and the jobs that have yet to be submitted.
"""

from dataclasses import replace

import numpy as np

from jobcast.forecasting.burst_scores import HourlyForecasts
from jobcast.forecasting.draws import QueuePredictions, draw, fastest
from jobcast.forecasting.futures import DAY
from jobcast.forecasting.scores import MinuteForecasts
from jobcast.jobs import Floats, runtime_seconds
from jobcast.pipeline.backtest.hindcast import Asked, Hindcaster
from jobcast.pipeline.backtest.hourly import HourlyTest
from jobcast.pipeline.backtest.moments import numbered
from jobcast.pipeline.backtest.truth import DAY_MINUTES, Truth
from jobcast.pipeline.forecast.site import Site, past_bandwidth
from jobcast.prediction import REPORTED_LEVELS
from jobcast.simulation.bandwidth import (
    Minutes,
    fit_threshold,
    logged_timeline,
    share_over,
    timeline,
    true_bandwidth,
)

_LEVELS = list(REPORTED_LEVELS.values())


class IoTest:
    """It covers the minutes in which the latest `count` jobs ran, as far as their traffic is known."""

    def __init__(self, site: Site, hindcaster: Hindcaster, count: int) -> None:
        self._truth, self._hindcaster, history = Truth.of(site, count), hindcaster, hindcaster.history
        self._site = numbered(site if self._truth.is_measured else replace(site, series=site.series[:0]))
        self._minutes, self._actual = self._truth.scored, self._truth.actual
        self._rows = np.flatnonzero(
            (runtime_seconds(history.table) > 0) & (history.end > self._minutes.first)
        )
        self._start, self._end = history.start[self._rows], history.end[self._rows]

    def run(self, forecasts: int) -> tuple[dict[str, MinuteForecasts], HourlyForecasts | None]:
        """Up to `forecasts` hourly ones are made, evenly spread over the log."""
        history, targets, ran = self._hindcaster.history, self._hindcaster.targets[1:], len(self._rows)
        test = HourlyTest(self._site, self._truth, self._hindcaster.lag_seconds, forecasts)
        known_at = {"at_start": self._start, "at_submission": history.jobs.submit[self._rows]}
        if not targets:
            known_at = {}
        # All questions go in one replay, since fitting is most of its cost.
        asked = [Asked.unstarted(history, self._rows, times) for times in known_at.values()]
        predictions = self._hindcaster.predictions(Asked.join([*asked, test.questions.jobs]), targets)
        found = {
            name: self._with_true_times(predictions.take(slice(n * ran, (n + 1) * ran)), times)
            for n, (name, times) in enumerate(known_at.items())
        }
        waits = self._hindcaster.waits(test.questions.waits)
        if hourly := test.run(predictions.take(slice(len(asked) * ran, None)), waits):
            found |= {"next_hour": hourly.minutes.first(60), "whole_horizon": hourly.minutes}
        return {name: minutes for name, minutes in found.items() if minutes.scored.any()}, hourly

    def _with_true_times(self, predictions: QueuePredictions, as_of: Floats) -> MinuteForecasts:
        history, rows, settings = self._hindcaster.history, self._rows, self._site.settings
        rng = np.random.default_rng(settings.seed)
        jobs = history.jobs.take(rows)
        runtimes = runtime_seconds(history.table)[rows]
        most = fastest(history.table, as_of - self._hindcaster.lag_seconds)
        amounts = draw(predictions, jobs, rng, settings.futures, runtimes, most).io.sum(axis=0)
        background = self._background()
        parts = np.full((7, self._minutes.count), np.nan)
        for first in range(0, self._minutes.count, DAY_MINUTES):
            day = slice(first, min(first + DAY_MINUTES, self._minutes.count))
            minutes = Minutes(self._minutes.first + 60 * first, day.stop - first)
            if np.isnan(self._actual[day]).all():
                continue
            past = self._past(minutes.first)
            if (threshold := settings.threshold_bytes_per_second or fit_threshold(past)) is None:
                continue
            own = (self._start < minutes.end) & (self._end > minutes.first)
            starts, ends = (np.tile(times[own], (settings.futures, 1)) for times in (self._start, self._end))
            total = timeline(starts, ends, amounts[:, own], minutes) + background[day]
            hours = minutes.first + 3600 * (np.arange(minutes.count, dtype=np.float64) // 60)
            parts[:, day] = _summed_up(
                total, threshold, self._truth.before(hours), share_over(past, threshold)
            )
        return MinuteForecasts(np.where(np.isnan(parts[0]), np.nan, self._actual), *parts)

    def _past(self, moment: float) -> Floats:
        site = self._site
        return past_bandwidth(site.jobs[site.jobs["end"] < moment], site.series, moment)

    def _background(self) -> Floats:
        """What the measured series had, beyond the jobs' own IO, at the same minute of the day before."""
        if not len(self._site.series):
            return np.zeros(self._minutes.count)
        site, earlier = self._site, Minutes(self._minutes.first - DAY, self._minutes.count)
        logged = logged_timeline(site.jobs, earlier).sum(axis=0)
        background: Floats = np.fmax(true_bandwidth(site.jobs, site.series, earlier) - logged, 0)
        return background


def _summed_up(total: Floats, threshold: float, unchanged: Floats, base_rate: float) -> list[Floats]:
    """The fields of `MinuteForecasts` that follow `actual`."""
    parts = (
        threshold,
        *np.quantile(total, _LEVELS, axis=0),
        (total > threshold).mean(axis=0),
        unchanged,
        base_rate,
    )
    return [np.broadcast_to(part, total.shape[1]) for part in parts]
