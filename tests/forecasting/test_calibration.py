from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from jobcast.forecasting import ensemble
from jobcast.forecasting.calibration import calibrate
from jobcast.forecasting.past_traffic import PastTraffic
from jobcast.simulation.bandwidth import Minutes
from support.queues import DAY, HOUR, NOW, finished, running, site_of

THRESHOLD, QUIET, HEAVY = 1e9, 1e7, 8e9
FIRST, MINUTES, HORIZON = NOW - 20 * DAY, 21 * 1440, 360
START = site_of([finished("1", 30 * DAY)], threshold_bytes_per_second=THRESHOLD).at(NOW)


def traffic(seed=0):
    """A quarter of the hours are bursts, and no hour says anything of the next."""
    rng = np.random.default_rng(seed)
    hours = np.where(rng.random(MINUTES // 60) < 0.25, HEAVY, QUIET) * rng.lognormal(0, 0.2, MINUTES // 60)
    return np.repeat(hours, 60)


def calibrated(rates, moment, total, earlier=(), threshold=THRESHOLD):
    """The situation is given all of `rates`, the later ones too."""
    series = {"minute": FIRST + 60.0 * np.arange(len(rates)), "write_bytes_per_second": rates}
    series = pd.DataFrame(series).assign(read_bytes_per_second=0.0)
    now = replace(START, moment=moment, series=series, threshold_bytes_per_second=threshold)
    futures = SimpleNamespace(read=total / 4, write=3 * total / 4, minutes=Minutes(moment, total.shape[1]))
    return calibrate(now, futures, earlier)


def ahead(rates, moment):
    return rates[int(moment - FIRST) // 60 :][:HORIZON]


def track(rates, futures_at):
    """Six-hourly forecasts up to now: their records, and whether each minute was in its band."""
    records, inside = [], []
    for moment in np.arange(FIRST + DAY, NOW, 6 * HOUR):
        made = calibrated(rates, moment, futures_at(moment), records)
        records.append(made.record)
        inside.append((made.total.p10 <= ahead(rates, moment)) & (ahead(rates, moment) <= made.total.p90))
    return records, np.array(inside)


def sure_of(rates):
    return np.tile(rates, (10, 1))


ALL_BURST = sure_of(np.full(HORIZON, HEAVY))


@pytest.fixture(scope="module")
def right():
    return track(traffic(), lambda moment: sure_of(ahead(traffic(), moment)))[0]


@pytest.fixture(scope="module")
def wrong():
    return track(traffic(), lambda moment: sure_of(ahead(traffic(1), moment)))


def test_futures_are_believed_as_far_as_they_have_been_right(right, wrong):
    good, new, bad = (calibrated(traffic(), NOW, ALL_BURST, earlier) for earlier in (right, [], wrong[0]))
    chances = [made.chance(ALL_BURST)[180] for made in (good, new, bad)]
    assert chances[0] > 0.8 > chances[1] > chances[2]
    assert chances[2] == pytest.approx(bad.base_rate, abs=0.2)
    assert bad.base_rate == pytest.approx(0.25, abs=0.05)
    assert good.skill_horizon_hours == 6
    assert good.checked_forecasts == len(right)
    assert new.skill_horizon_hours is None
    assert bad.skill_horizon_hours <= 1


def test_the_band_of_sure_and_wrong_futures_holds_four_minutes_in_five(wrong):
    assert 0.72 < wrong[1][20:].mean() < 0.88


def test_what_was_learned_holds_for_a_new_threshold_but_the_skill_is_not_claimed(right):
    made = calibrated(traffic(), NOW, ALL_BURST, right, threshold=THRESHOLD / 5)
    assert made.chance(ALL_BURST)[180] > 0.8
    assert made.skill_horizon_hours is None


def test_outcomes_after_the_moment_teach_nothing(right):
    moment = NOW - 5 * DAY - HOUR
    altered = np.where(FIRST + 60 * np.arange(MINUTES) < moment, traffic(), traffic(2))
    first, second = (calibrated(rates, moment, ALL_BURST, right) for rates in (traffic(), altered))
    assert first.record == second.record
    assert first.total == second.total
    assert first.checked_forecasts == second.checked_forecasts < len(right)


def test_a_record_of_another_layout_is_passed_over(right):
    made = calibrated(traffic(), NOW, ALL_BURST, [b"", right[0][:-4], *right])
    assert made.record == calibrated(traffic(), NOW, ALL_BURST, right).record


def test_an_old_measurement_is_not_taken_for_the_present():
    rates, quiet = np.append(np.full(19 * 1440, QUIET), np.full(1440, HEAVY)), sure_of(np.zeros(HORIZON))
    fresh, old = (calibrated(rates, NOW + age, quiet).chance(quiet)[0] for age in (0, 3 * HOUR))
    assert fresh > 0.4 > 0.2 > old


def test_a_peak_is_carried_on_for_as_long_as_the_sites_peaks_last():
    minutes, quiet = np.arange(3 * 1440 + 2), sure_of(np.zeros(HORIZON))
    checkpoints, steps = (
        np.where(minutes % period < length, HEAVY, QUIET) for period, length in ((60, 4), (720, 180))
    )
    brief, lasting = (
        calibrated(rates, FIRST + 60 * len(rates), quiet).chance(quiet) for rates in (checkpoints, steps)
    )
    assert brief[8] < 0.1 < 0.2 < lasting[8]


@settings(max_examples=25, deadline=None, derandomize=True)
@given(
    st.sampled_from([0, 1, 100, 3000]),
    st.sampled_from([0, QUIET, THRESHOLD, HEAVY]),
    st.sampled_from([1, 7, 60]),
    st.floats(0, 1),
    st.sampled_from([1, 0.37 * THRESHOLD + 0.5, THRESHOLD]),
)
def test_nothing_is_certain_and_the_band_agrees_with_the_chance(known, level, futures, share, threshold):
    total = HEAVY * (np.random.default_rng(0).random((futures, 60)) < share)
    made = calibrated(np.full(known, float(level)), FIRST + 60 * known, total, threshold=threshold)
    chance, (low, middle, high) = made.chance(total), np.array(list(made.total.model_dump().values()))
    assert ((chance >= 0.001) & (chance <= 0.99)).all()
    assert ((low >= 0) & (low <= middle) & (middle <= high)).all()
    for band, least in (low, 0.9), (middle, 0.5), (high, 0.1):
        decided = np.abs(chance - least) > 1e-9
        assert np.array_equal((band > threshold)[decided], (chance > least)[decided])
    assert np.add(made.read.p50, made.write.p50) == pytest.approx(middle, abs=2)
    assert (made.chance(total / 100) <= chance).all()


def test_the_pooled_quantiles_are_those_of_the_mixed_samples():
    rng = np.random.default_rng(0)
    quantiles, copies = np.sort(rng.random((1, 3, ensemble.QUANTILES))), np.array([1, 0, 3])
    levels = np.array([0.101, 0.501, 0.901])
    expected = np.quantile(np.repeat(quantiles[0], copies, axis=0), levels, method="inverted_cdf")
    assert (
        ensemble.pooled_quantiles(quantiles, copies[None] / 4, levels[None])[0].tolist() == expected.tolist()
    )


def test_with_no_series_a_minute_is_known_once_its_jobs_have_ended():
    ended = [finished(str(n), n * HOUR + 60, write_bytes=HOUR * 5.0) for n in range(1, 9)]
    past = PastTraffic.of(site_of([*ended, running("9")]).at(NOW))
    rates = past.at(NOW - HOUR * np.array([9, 5, 1.5, 0.5, -1]))
    np.testing.assert_allclose(rates, [np.nan, 5, 5, np.nan, np.nan])


def test_days_without_any_traffic_are_a_gap_and_hours_are_not():
    rates = traffic()
    rates[1440 : 10 * 1440] = rates[12 * 1440 : 13 * 1440] = 0
    with_gap, measured = (np.delete(rates, slice(1440, 10 * 1440)) > THRESHOLD)[:-1440], rates
    assert calibrated(measured, NOW, ALL_BURST).base_rate == pytest.approx(with_gap.mean(), abs=0.02)
