from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jobcast.forecasting.draws import QueuePredictions, draw, fastest
from jobcast.forecasting.scores import MinuteForecasts
from jobcast.forecasting.summary import job_forecasts
from jobcast.jobs import Submissions, job_table
from jobcast.simulation.bandwidth import Minutes, fit_threshold, timeline
from support.queues import DAY, HOUR, NOW, between, bursts_of, finished, futures_of, running, site_of, waiting

GB = 1e9


@given(st.lists(st.tuples(st.integers(-300, 900), st.integers(1, 900), st.floats(0, 1e13)), max_size=20))
def test_the_timeline_equals_a_sum_over_each_minute(jobs):
    starts, runtimes, amounts = np.reshape(jobs, (-1, 3)).T
    edges = 60.0 * np.arange(11)[:, None]
    done = (np.clip((edges - starts) / runtimes, 0, 1) * amounts).sum(axis=1)
    rates = timeline(starts, starts + runtimes, amounts, Minutes(0, 10))
    np.testing.assert_allclose(rates, np.diff(done) / 60, atol=1e-2)
    idle = ~((starts < edges[1:]) & (starts + runtimes > edges[:-1])).any(axis=1)
    assert not rates[idle].any()


def test_the_threshold_is_one_deviation_above_the_mean_of_the_busy_minutes():
    busy = np.random.default_rng(0).lognormal(20, 1.5, 50_000)
    assert fit_threshold(np.append(busy, [0, np.nan] * 9_000)) == pytest.approx(np.exp(21.5), rel=0.03)
    assert fit_threshold(busy[:10]) is None


def drawn_for(jobs, predictions, past=()):
    asked, most = Submissions.of_table(job_table(jobs)), fastest(job_table(past), NOW)
    return draw(predictions, asked, np.random.default_rng(0), 4000, most_bytes_per_second=most)


def test_a_sweep_moves_together_and_bytes_go_with_runtime():
    owners = [("ada", "a"), ("ada", "a"), ("bob", "a")]
    jobs = [waiting(str(n), user=user, name=name) for n, (user, name) in enumerate(owners)]
    predictions = QueuePredictions(between([1] * 3, 1000), np.zeros(3), (between([0] * 3, GB), None))
    drawn = drawn_for(jobs, predictions)
    correlation = np.corrcoef(drawn.runtime.T)
    assert correlation[0, 1] > 0.6 and abs(correlation[0, 2]) < 0.06
    assert np.corrcoef(drawn.runtime[:, 0], drawn.io[0, :, 0])[0, 1] > 0.5
    assert np.quantile(drawn.runtime, [0.1, 0.9]) == pytest.approx([100, 900], abs=20)
    assert np.quantile(drawn.io[0], [0.1, 0.9]) == pytest.approx([0.1 * GB, 0.9 * GB], abs=0.02 * GB)
    assert not drawn.io[1].any()


def test_a_job_that_has_run_long_gets_the_runtimes_and_bytes_of_long_runs():
    whole = {"runtime": between([0, 0], 1000), "write_bytes": between([0, 0], GB)}
    predictions = QueuePredictions.of(whole, between([800], 1000), np.array([0, 800]))
    drawn = drawn_for([waiting("1"), running("2")], predictions)
    assert drawn.runtime[:, 0].min() < 50 and drawn.runtime[:, 1].min() >= 800
    assert np.median(drawn.io[1], axis=0) == pytest.approx([0.5 * GB, 0.8 * GB], abs=0.06 * GB)


def test_outcomes_tell_how_bytes_go_with_runtime_and_no_draw_is_faster_than_any_job_has_been():
    """This code writes when it runs long. The quantiles, which know no such thing, expect far too much."""
    past = [finished("other", 2 * HOUR, write_bytes=2 * GB * HOUR)]
    past += [finished("later", 0.5 * HOUR, write_bytes=900 * GB * HOUR)]
    outcomes = np.array([[(0.45, 36, 0), (0.45, HOUR, GB * HOUR), (0, 0, 0)]])
    written = replace(between([0], 500 * GB * HOUR), outcomes=outcomes)
    drawn = drawn_for(
        [waiting("1")], QueuePredictions(between([1], HOUR), np.zeros(1), (None, written)), past
    )
    runtime, rate = drawn.runtime[:, 0], drawn.io[1, :, 0] / drawn.runtime[:, 0]
    assert np.median(rate[runtime < 100]) == 0
    assert np.median(rate[runtime > 1800]) == pytest.approx(GB, rel=0.1)
    assert rate.max() == pytest.approx(2 * GB)
    assert (rate > 1.99 * GB).mean() == pytest.approx(0.11, abs=0.02)


def test_a_job_that_is_already_queued_is_borrowed_with_its_drawn_bytes():
    """Yesterday's job is not the first row of the log, and still runs."""
    day_long = running(
        "2", hours=1, submit=NOW - 20 * HOUR, start=NOW - 20 * HOUR, requested_seconds=21 * HOUR
    )
    _, futures = futures_of(site_of([finished("1", 30 * HOUR), day_long]), {"2": GB * 21 * HOUR})
    assert np.median(futures.unsubmitted, axis=0)[[30, 23 * 60]] == pytest.approx([0, GB])


def test_a_start_is_a_range_that_follows_the_job_ahead():
    now, futures = futures_of(
        site_of([running("1", 4, hours=9), waiting("2", 4)], futures=2000), shortest_share=0.5
    )
    ahead, behind = job_forecasts(now.queue, futures)
    assert behind.start == ahead.end
    hours = [(moment - NOW) / HOUR for _, moment in behind.start]
    assert hours == pytest.approx([4.5, 6.5, 8.5], abs=0.2)


def test_a_job_that_is_not_yet_submitted_waits_as_long_as_it_did_on_the_borrowed_day():
    """The machine was idle, yet the site kept these jobs until the evening."""
    kept = [
        finished(str(day), day * DAY - 7 * HOUR, submit=NOW - day * DAY + HOUR, write_bytes=GB * HOUR)
        for day in range(1, 16)
    ]
    _, futures = futures_of(site_of([finished("first", 15.5 * DAY), *kept], futures=10))
    assert np.median(futures.unsubmitted, axis=0)[[90, 7 * 60 + 30]] == pytest.approx([0, GB])


def test_a_job_that_comes_every_weekday_is_expected_before_it_is_submitted():
    weekdays = [day for day in range(1, 16) if day % 7 not in (3, 4)]
    nightly = [finished(str(day), day * DAY - 10 * HOUR, write_bytes=3 * GB * HOUR) for day in weekdays]
    now, futures = futures_of(site_of(nightly))
    (burst,) = bursts_of(now, futures, GB)
    assert (burst.start, burst.unsubmitted_share) == (NOW + 10 * HOUR, 1)
    assert 0.75 < burst.probability < 0.95
    assert burst.causes == []


def test_io_aware_keeps_two_heavy_jobs_apart_in_a_forecast():
    jobs, written = [waiting("1"), waiting("2")], dict.fromkeys("12", 0.7 * GB * HOUR)
    for policy, peak in ("easy", 1.4 * GB), ("io-aware", 0.7 * GB):
        _, futures = futures_of(site_of(jobs, policy=policy, threshold_bytes_per_second=GB), written)
        assert futures.bandwidth_of(np.arange(2)).max() == pytest.approx(peak)


def backups(last_hour_rate=0.1 * GB):
    """Two days of a file system with a backup at 14:00, then a later day that no forecast may see."""
    minutes = np.arange(NOW - 2 * DAY, NOW + DAY, 60)
    rates = np.where((minutes - NOW) % DAY // HOUR == 14, 5 * GB, 0.1 * GB)
    rates[(minutes >= NOW - HOUR) & (minutes < NOW)] = last_hour_rate
    rates[minutes >= NOW] = 900 * GB
    return pd.DataFrame({"minute": minutes, "read_bytes_per_second": rates, "write_bytes_per_second": 0.0})


def test_a_measured_series_sets_the_threshold_and_the_background():
    now, futures = futures_of(site_of([finished("1", 2 * DAY)], series=backups()))
    assert 0.1 * GB < now.threshold_bytes_per_second < GB
    (burst,) = bursts_of(now, futures, now.threshold_bytes_per_second)
    assert (burst.start, burst.end, burst.background_share) == (NOW + 14 * HOUR, NOW + 15 * HOUR, 1)


def test_a_forecast_opens_at_the_bandwidth_last_measured_and_lets_go_of_it():
    _, futures = futures_of(site_of([finished("1", 2 * DAY)], series=backups(3 * GB)))
    assert np.quantile(futures.read[:, 0], [0.1, 0.9]) == pytest.approx(3 * GB, rel=0.1)
    assert np.quantile(futures.read[:, 22 * 60], [0.1, 0.9]) == pytest.approx(0.1 * GB, rel=0.3)


def test_burst_scores_worked_by_hand():
    actual = np.array([0, 5, 5, 1, 1, 1, 1, np.nan])
    called = np.array([0, 0, 1, 0, 0, 1, 0, 1.0])
    same = np.ones(8)
    minutes = MinuteForecasts(actual, 2 * same, same, same, 2 * same, called, 5 * same, 0.5 * same)
    figures = minutes.figures(0.5)
    assert figures["minutes"] == 7 and figures["burst_minutes"] == 2
    assert (figures["sensitivity"], figures["precision"], figures["brier"]) == (0.5, 0.5, 2 / 7)
    assert (figures["unchanged_sensitivity"], figures["unchanged_precision"]) == (1, 2 / 7)
    assert figures["base_rate_brier"] == 0.25
    assert (figures["mean_accuracy"], figures["coverage"]) == pytest.approx((4.4 / 6, 4 / 6))
    assert [minutes.detection(0.5, window)["sensitivity"] for window in (1, 3)] == [0.5, 1]
    assert [minutes.detection(0.5, window)["precision"] for window in (5, 7)] == [0.5, 1]
