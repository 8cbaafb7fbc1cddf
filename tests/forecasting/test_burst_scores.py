import json

import numpy as np
import pytest

from jobcast.forecasting.burst_scores import HourlyForecasts
from jobcast.forecasting.scores import MinuteForecasts
from jobcast.reports.backtest import _burst_table
from support.queues import DAY, NOW

# Every other forecast is of a day-long burst.
BURSTS = np.repeat(np.arange(10)[:, None] % 2, 1440, axis=1).astype(float)


def hourly(probability, actual=2 * BURSTS, is_measured=True, fading=0.2 + 0.6 * BURSTS, p90=2):
    """The threshold is 1, and there is never a burst when a forecast is made."""
    parts = np.broadcast_arrays(actual, 1.0, 0.0, 1.0, p90, probability, 0.0, 0.5)
    return HourlyForecasts(NOW + DAY * np.arange(10), MinuteForecasts(*parts), fading, is_measured)


def test_each_lead_has_its_own_scores_and_winner():
    error = np.where(np.arange(1440) < 360, 0.1, 0.3)
    found = hourly(np.abs(BURSTS - error))
    assert [lead.minutes for lead in found.leads] == [600, 3000, 10_800]
    assert [lead.winner for lead in found.leads] == ["forecast", "forecast", "fading"]
    expected = {"forecast": 0.01, "base_rate": 0.25, "unchanged": 0.5, "fading": 0.04}
    assert found.leads[0].brier == pytest.approx(expected)
    assert [lead.gain for lead in found.leads] == pytest.approx([0.75, 0.75, -1.25])
    assert [row.index(next(c for c in row if c[0] == "*")) for row in _burst_table(found).rows] == [3, 3, 6]
    verdict = " ".join(found.verdict())
    assert "beat every simple rule up to 6 h ahead" in verdict
    assert "125 % worse" in verdict
    assert "Of the 1,800 minutes given 80 % or more, in 5 forecasts, 100 % were bursts." in verdict


def test_without_a_series_the_rival_is_the_base_rate_and_the_winner_is_still_named():
    found = hourly(np.abs(BURSTS - 0.3), is_measured=False)
    assert {(lead.rival, lead.winner) for lead in found.leads} == {("base_rate", "fading")}
    assert "beat the base rate up to 24 h ahead" in found.verdict()[0]


def test_a_bad_forecast_is_called_bad():
    verdict = " ".join(hourly(0.9, p90=1).verdict())
    assert "did not beat" in verdict
    assert "50 % were bursts. That is too few" in verdict
    assert "held 50 % of the minutes, so it is too narrow" in verdict


def test_a_gain_that_rests_on_one_day_may_be_luck():
    error = np.append(0.01, np.full(9, 0.205))[:, None]
    assert "better" in hourly(np.abs(BURSTS - error)).verdict()[1]
    assert "may be luck" in hourly(np.abs(BURSTS - error)).verdict()[1]


def test_no_bursts_give_no_verdict_and_unknown_minutes_are_not_scored():
    found = hourly(0.1, np.where(np.arange(1440) < 100, 0 * BURSTS, np.nan), fading=0 * BURSTS)
    assert [lead.minutes for lead in found.leads] == [600, 400]
    assert "cannot be judged" in found.verdict()[0]
    assert json.loads(json.dumps(found.to_json(), allow_nan=False))["leads"][0]["gain"] is None
