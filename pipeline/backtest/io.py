"""Forecasts of system IO and of bursts, as in section 6.3 of the PRIONN paper.

With true start and end times, only the bytes are predicted. The hourly forecast is the one that is served:
it predicts the times too, and the jobs that have yet to be submitted.
"""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from jobcast import progress
from jobcast.forecasting.draws import QueuePredictions, draw
from jobcast.forecasting.futures import DAY, Futures
from jobcast.forecasting.scores import MinuteForecasts
from jobcast.forecasting.similar_io import SimilarJobs
from jobcast.forecasting.snapshot import Situation
from jobcast.jobs import Floats, runtime_seconds
from jobcast.pipeline.backtest.hindcast import Asked, Hindcaster
from jobcast.pipeline.backtest.moments import PastQuestions, lagging, numbered, past_futures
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
from jobcast.targets import IO_TARGETS, TARGETS

_LEVELS = list(REPORTED_LEVELS.values())
_DAY_MINUTES = DAY // 60


class IoTest:
    """It covers the minutes in which the latest `count` jobs with IO data ran."""

    def __init__(self, site: Site, hindcaster: Hindcaster, count: int) -> None:
        self._site, self._hindcaster, history = numbered(site), hindcaster, hindcaster.history
        moved = [np.isfinite(history.amounts(TARGETS[name])) for name in IO_TARGETS]
        starts = np.sort(history.start[np.any(moved, axis=0)])
        opens, closes = starts[-count:][0], history.end[np.any(moved, axis=0)].max()
        self._rows = np.flatnonzero((runtime_seconds(history.table) > 0) & (history.end > opens))
        self._start, self._end = history.start[self._rows], history.end[self._rows]
        self._minutes = Minutes.between(opens, closes)
        whole = Minutes.between(starts[0], closes)
        self._known = true_bandwidth(site.jobs, site.series, whole)
        self._lead = whole.count - self._minutes.count
        occupied = timeline(self._start, self._end, self._end - self._start, self._minutes) > 0
        # A day on which nothing ran is a gap in the log, not a day without IO.
        days = np.arange(self._minutes.count) // _DAY_MINUTES
        self._actual = np.where(np.isin(days, days[occupied]), self._known[self._lead :], np.nan)

    def run(self, forecasts: int) -> dict[str, MinuteForecasts]:
        """Up to `forecasts` hourly ones are made, evenly spread over the log."""
        history, hours = self._hindcaster.history, 60 * np.flatnonzero(np.isfinite(self._actual[::60]))
        moments = self._minutes.first + 60.0 * hours[:: max(1, int(np.ceil(len(hours) / forecasts)))]
        queues, ran = [now.queue for now in self._situations(moments)], len(self._rows)
        questions = PastQuestions.of(pd.concat(queues), np.repeat(moments, [len(queue) for queue in queues]))
        known_at = {"at_start": self._start, "at_submission": history.jobs.submit[self._rows]}
        # All questions go in one replay, since fitting is most of its cost.
        asked = [
            *(Asked.unstarted(history, self._rows, times) for times in known_at.values()),
            questions.jobs,
        ]
        predictions = self._hindcaster.predictions(Asked.join(asked), self._hindcaster.targets[1:])
        found = {
            name: self._with_true_times(predictions.take(slice(n * ran, (n + 1) * ran)), times)
            for n, (name, times) in enumerate(known_at.items())
        }
        parts: list[list[Floats]] = []
        answers = predictions.take(slice(2 * ran, None)), self._hindcaster.waits(questions.waits)
        for done, made in enumerate(past_futures(self._situations(moments), *answers, self._site.settings)):
            parts += self._hourly(*made)
            progress.report("Forecasting hour by hour", done + 1, len(moments))
        if parts:
            hourly = MinuteForecasts(*np.array(parts).transpose(1, 0, 2))
            found |= {"next_hour": hourly.first(60), "whole_horizon": hourly}
        return {name: minutes for name, minutes in found.items() if minutes.scored.any()}

    def _with_true_times(self, predictions: QueuePredictions, as_of: Floats) -> MinuteForecasts:
        history, rows, settings = self._hindcaster.history, self._rows, self._site.settings
        rng = np.random.default_rng(settings.seed)
        jobs, similar_jobs = history.jobs.take(rows), SimilarJobs(history.table)
        runtimes = runtime_seconds(history.table)[rows]
        known_until = as_of - self._hindcaster.lag_seconds
        amounts = draw(predictions, jobs, known_until, similar_jobs, rng, settings.futures, runtimes).io.sum(
            axis=0
        )
        background = self._background()
        parts = np.full((7, self._minutes.count), np.nan)
        for first in range(0, self._minutes.count, _DAY_MINUTES):
            day = slice(first, min(first + _DAY_MINUTES, self._minutes.count))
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
            parts[:, day] = _summed_up(total, threshold, self._before(hours), share_over(past, threshold))
        return MinuteForecasts(np.where(np.isnan(parts[0]), np.nan, self._actual), *parts)

    def _situations(self, moments: Floats) -> Iterator[Situation]:
        return (lagging(self._site, moment, self._hindcaster.lag_seconds) for moment in moments)

    def _hourly(self, now: Situation, futures: Futures) -> Iterator[list[Floats]]:
        """The fields of `MinuteForecasts` for one forecast, unless it is too early for a threshold."""
        moment, threshold = now.moment, now.threshold_bytes_per_second
        if threshold is None:
            return
        later = np.append(self._actual, np.full(futures.minutes.count, np.nan))
        actual = later[round((moment - self._minutes.first) / 60) :][: futures.minutes.count].copy()
        naive = self._before(np.array([moment])), share_over(now.bandwidth, threshold)
        yield [actual, *_summed_up(futures.read + futures.write, threshold, *naive)]

    def _past(self, moment: float) -> Floats:
        site = self._site
        return past_bandwidth(site.jobs[site.jobs["end"] < moment], site.series, moment)

    def _before(self, moments: Floats) -> Floats:
        """The true bandwidth of the minute before each moment."""
        places = self._lead + ((moments - self._minutes.first) // 60).astype(np.int64)
        before: Floats = np.nan_to_num(np.append(0, self._known)[places])
        return before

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
