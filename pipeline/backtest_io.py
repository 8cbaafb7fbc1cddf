"""Forecasts of system IO and of bursts, as in section 6.3 of the PRIONN paper.

With true start and end times, only the bytes are predicted. The hourly forecast is the one that is served:
it predicts the times too, and the jobs that have yet to be submitted.
"""

import numpy as np

from jobcast import progress
from jobcast.jobs import Floats, Rows, as_it_stood, column_array
from jobcast.pipeline.backtest_models import Hindcaster
from jobcast.pipeline.forecast_site import Site, past_bandwidth
from jobcast.prediction import REPORTED_LEVELS, Prediction
from jobcast.simulation.bandwidth import (
    Minutes,
    fit_threshold,
    logged_timeline,
    share_over,
    timeline,
    true_bandwidth,
)
from jobcast.simulation.draws import Beliefs, draw_bytes, sweeps_of
from jobcast.simulation.evaluation import MinuteForecasts
from jobcast.simulation.futures import DAY, sample_futures
from jobcast.simulation.snapshot import queue_of
from jobcast.targets import IO_TARGETS, TARGETS

_LEVELS = list(REPORTED_LEVELS.values())
_DAY_MINUTES = DAY // 60


class IoTest:
    """It covers the minutes in which the latest `count` jobs with IO data ran."""

    def __init__(self, site: Site, hindcaster: Hindcaster, count: int) -> None:
        self._site, self._hindcaster, history = site, hindcaster, hindcaster.history
        moved = [np.isfinite(history.amounts(TARGETS[name])) for name in IO_TARGETS]
        starts = np.sort(history.start[np.any(moved, axis=0)])
        opens, closes = starts[-count:][0], history.end[np.any(moved, axis=0)].max()
        self._rows = np.flatnonzero((history.end > history.start) & (history.end > opens))
        self._start, self._end = history.start[self._rows], history.end[self._rows]
        self._minutes = Minutes.between(opens, closes)
        whole = Minutes.between(starts[0], closes)
        self._known = true_bandwidth(site.jobs, site.series, whole)
        self._lead = whole.count - self._minutes.count
        occupied = timeline(self._start, self._end, self._end - self._start, self._minutes) > 0
        # A day on which nothing ran is a gap in the log, not a day without IO.
        days = np.arange(self._minutes.count) // _DAY_MINUTES
        self._actual = np.where(np.isin(days, days[occupied]), self._known[self._lead :], np.nan)

    def with_true_times(self, when: str) -> MinuteForecasts:
        """Each job is predicted once, at its `submit` or its `start`."""
        history, rows, settings = self._hindcaster.history, self._rows, self._site.settings
        moments = column_array(history.table, when)[rows]
        whole = self._predict(rows, moments)
        beliefs = Beliefs.of(whole, whole["runtime"].take(slice(0)), np.zeros(len(rows)))
        rng = np.random.default_rng(settings.seed)
        levels = np.tile(_middle_level(whole["runtime"], self._end - self._start), (settings.futures, 1))
        amounts = draw_bytes(beliefs, levels, sweeps_of(history.jobs.take(rows)), rng).sum(axis=0)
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
            hours = minutes.first + 3600 * (np.arange(minutes.count) // 60)
            parts[:, day] = _summed_up(total, threshold, self._before(hours), share_over(past, threshold))
        return MinuteForecasts(np.where(np.isnan(parts[0]), np.nan, self._actual), *parts)

    def hourly(self, count: int) -> MinuteForecasts | None:
        """A row for each of up to `count` forecasts, evenly spread over the hours of the log."""
        site, history = self._site, self._hindcaster.history
        places = np.flatnonzero(np.isfinite(self._actual[::60])) * 60
        places = places[self._minutes.first + 60 * places >= history.jobs.submit[0]]
        moments = self._minutes.first + 60.0 * places[:: max(1, int(np.ceil(len(places) / count)))]
        queues = [queue_of(as_it_stood(site.jobs, moment)).index.to_numpy() for moment in moments]
        sizes = [len(queue) for queue in queues]
        rows, as_of = np.concatenate([*queues, np.zeros(0, np.int64)]), np.repeat(moments, sizes)
        elapsed = np.fmax(as_of - history.start[rows], 0)
        whole, started = self._predict(rows, as_of), elapsed > 0
        running = self._hindcaster.at_moments("runtime", rows[started], as_of[started], elapsed[started])
        beliefs = Beliefs.of(whole, running, elapsed)
        found = []
        for done, (moment, size, stop) in enumerate(zip(moments, sizes, np.cumsum(sizes), strict=True), 1):
            now = site.at(moment)
            if (threshold := now.threshold_bytes_per_second) is not None:
                futures = sample_futures(now, beliefs.take(slice(stop - size, stop)), site.settings)
                actual = np.full(futures.minutes.count, np.nan)
                known = self._actual[round((moment - self._minutes.first) / 60) :][: len(actual)]
                actual[: len(known)] = known
                naive = self._before(np.array([moment])), share_over(now.bandwidth, threshold)
                found.append([actual, *_summed_up(futures.read + futures.write, threshold, *naive)])
            progress.report("Forecasting hour by hour", done, len(moments))
        return MinuteForecasts(*np.array(found).transpose(1, 0, 2)) if found else None

    def _predict(self, rows: Rows, moments: Floats) -> dict[str, Prediction]:
        ask, unstarted = self._hindcaster.at_moments, np.zeros(len(rows))
        return {target: ask(target, rows, moments, unstarted) for target in self._hindcaster.families}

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
        earlier = Minutes(self._minutes.first - DAY, self._minutes.count)
        site = self._site
        rest = true_bandwidth(site.jobs, site.series, earlier) - logged_timeline(site.jobs, earlier).sum(
            axis=0
        )
        return np.fmax(rest, 0)


def _middle_level(runtime: Prediction, actual_seconds: Floats) -> Floats:
    """Where each runtime lies in its distribution; the middle of a stretch of like ones, such as timeouts."""
    return (runtime.share_below(0.98 * actual_seconds) + runtime.share_below(1.02 * actual_seconds)) / 2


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
