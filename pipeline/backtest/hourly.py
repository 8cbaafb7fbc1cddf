"""The hourly forecast of IO at past hours. Each is calibrated by those before it, as the served one is."""

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from jobcast import progress
from jobcast.forecasting.burst_scores import HourlyForecasts
from jobcast.forecasting.calibration import Calibration, calibrate
from jobcast.forecasting.draws import QueuePredictions
from jobcast.forecasting.futures import DAY, Futures
from jobcast.forecasting.scores import MinuteForecasts
from jobcast.forecasting.snapshot import Situation
from jobcast.forecasting.starts import Waits
from jobcast.jobs import Floats
from jobcast.pipeline.backtest.moments import PastQuestions, past_futures
from jobcast.pipeline.backtest.truth import Truth
from jobcast.pipeline.forecast.site import Site
from jobcast.pipeline.forecast.window import SERIES_DAYS
from jobcast.store.forecasts import MOST_RECORDS
from jobcast.units import iso

MINUTE_COLUMNS = ("made_at", "minute", "burst_probability", "p10", "p50", "p90")
_EARLY_HOURS = 168

PastForecast = tuple[Situation, Futures, Calibration]


class HourlyTest:
    """Up to `count` forecasts, evenly spread over the hours that can be judged. `site` is `numbered`."""

    def __init__(self, site: Site, truth: Truth, lag_seconds: float, count: int) -> None:
        self._site, self._truth, self._lag_seconds = site, truth, lag_seconds
        # The jobs' measurements are slow to read, and only the forecasts themselves need them.
        hours, unwatched = truth.hours, replace(site, job_io=None)
        # The first hours may be too early to fit a threshold.
        first = self._situations(unwatched, hours[:_EARLY_HOURS])
        early = (now.threshold_bytes_per_second is None for now in first)
        hours = hours[next((place for place, is_early in enumerate(early) if not is_early), 0) :]
        self._moments = hours[np.linspace(0, len(hours), min(count, len(hours)), endpoint=False, dtype=int)]
        queues = [now.queue for now in self._situations(unwatched, self._moments)]
        moments = np.repeat(self._moments, [len(queue) for queue in queues])
        self.questions = PastQuestions.of(pd.concat(queues or [site.jobs[:0]]), moments)

    def run(self, jobs: QueuePredictions, waits: Waits | None) -> HourlyForecasts | None:
        """`jobs` and `waits` answer the `questions`."""
        return self.scored(self.forecasts(jobs, waits))

    def forecasts(self, jobs: QueuePredictions, waits: Waits | None) -> Iterator[PastForecast]:
        records: deque[bytes] = deque(maxlen=MOST_RECORDS)
        made = past_futures(self._situations(self._site, self._moments), jobs, waits, self._site.settings)
        for done, (now, futures) in enumerate(made, 1):
            progress.report("Forecasting hour by hour", done, len(self._moments))
            if now.threshold_bytes_per_second is not None:
                calibration = calibrate(now, futures, records)
                records.append(calibration.record)
                yield now, futures, calibration

    def scored(self, made: Iterable[PastForecast]) -> HourlyForecasts | None:
        moments, thresholds, base_rates, forecasts = [], [], [], []
        for now, futures, calibration in made:
            band, chance = calibration.total, calibration.chance(futures.read + futures.write)
            moments.append(now.moment)
            thresholds.append(calibration.threshold)
            base_rates.append(calibration.base_rate)
            forecasts.append(np.array([band.p10, band.p50, band.p90, chance.round(4)]))
        if not moments:
            return None
        made_at, leads = np.array(moments), np.arange(0, 60 * forecasts[0].shape[1], 60, dtype=np.float64)
        actual = self._truth.at(made_at[:, None] + leads)
        threshold, unchanged, base_rate = (
            np.broadcast_to(np.reshape(part, (-1, 1)), actual.shape)
            for part in (thresholds, self._truth.before(made_at), base_rates)
        )
        p10, p50, p90, probability = np.stack(forecasts, axis=1)
        minutes = MinuteForecasts(actual, threshold, p10, p50, p90, probability, unchanged, base_rate)
        fading = self._fading(made_at, threshold[:, 0], leads)
        return HourlyForecasts(made_at, minutes, fading, self._truth.is_measured)

    def _situations(self, site: Site, moments: Floats) -> Iterator[Situation]:
        series = site.series if site.known_series is None else site.known_series
        for moment in moments:
            recent = series[series["minute"] >= moment - SERIES_DAYS * DAY]
            yield replace(site, known_series=recent).at(moment, self._lag_seconds)

    def _fading(self, made_at: Floats, thresholds: Floats, leads: Floats) -> Floats:
        """The share of bursts at each lead, given whether there is one now. It is fitted to every scored hour."""
        truth, hours = self._truth, self._truth.hours
        hours = hours[hours >= made_at[0]]
        limits = np.interp(hours, made_at, thresholds)
        states = (truth.before(hours) > limits).astype(np.int64)
        shares = np.zeros((2, len(leads)))
        for first in range(0, len(leads), 60):
            later = truth.at(hours[:, None] + leads[first : first + 60])
            for state in (0, 1):
                bursts, known = (
                    each[states == state].sum(axis=0) for each in (later > limits[:, None], later >= 0)
                )
                shares[state, first : first + 60] = bursts / np.maximum(known, 1)
        fading: Floats = shares[states[np.searchsorted(hours, made_at)]]
        return fading


def write_minutes(hourly: HourlyForecasts | None, path: Path) -> None:
    """A row for each minute of each forecast. Bandwidths are in bytes a second."""
    with path.open("w", encoding="utf-8", newline="") as file:
        file.write(",".join(MINUTE_COLUMNS) + "\n")
        if hourly is None:
            return
        own = hourly.minutes
        for made_at, *columns in zip(hourly.made_at, own.probability, own.p10, own.p50, own.p90, strict=True):
            times = (made_at + 60 * np.arange(len(columns[0]))).astype(np.int64).astype("datetime64[s]")
            rows = zip(
                np.datetime_as_string(times).tolist(), *(each.tolist() for each in columns), strict=True
            )
            file.writelines(map(f"{iso(made_at)},%sZ,%g,%.0f,%.0f,%.0f\n".__mod__, rows))
