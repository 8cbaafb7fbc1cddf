"""Futures of queues whose IO has been measured: job by job, or as a total."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from jobcast.forecasting.draws import QueuePredictions
from jobcast.forecasting.futures import sample_futures
from jobcast.forecasting.job_io import period_of
from jobcast.jobs import column_array
from support.queues import DAY, HOUR, NOW, between, finished, futures_of, running, site_of, waiting

GB = 1e9
MINUTES = np.arange(NOW - 3 * DAY, NOW, 60)


def series_of(written, minutes=MINUTES):
    return pd.DataFrame({"minute": minutes, "read_bytes_per_second": 0.0, "write_bytes_per_second": written})


def started(job_id, ago_hours, left_hours):
    start = NOW - ago_hours * HOUR
    return running(job_id, submit=start, start=start, requested_seconds=(ago_hours + left_hours) * HOUR)


def watched(reads, writes, predicted=(0.0, 0.0), left_hours=3):
    """Of one job that has run for as many minutes as there are rates. `predicted` are its bytes."""
    course = pd.DataFrame(
        {"at": NOW - 60.0 * np.arange(len(reads), -1, -1), "job": 0}
        | {
            name: np.append(0, 60 * np.cumsum(own))
            for name, own in [("read_bytes", reads), ("write_bytes", writes)]
        }
    )
    site = site_of([started("1", len(reads) / 60, left_hours)])
    now = replace(site, job_io=lambda *_: course).at(NOW)
    request = column_array(now.queue, "requested_seconds")
    io = tuple(between([amount], amount) for amount in predicted)
    return sample_futures(now, QueuePredictions(between(request, request), 0 * request, io), site.settings)


def test_a_job_goes_on_as_it_was_measured_whatever_was_predicted():
    futures = watched(np.zeros(240), np.full(240, 2 * GB), (50 * GB * HOUR, 0))
    assert np.median(futures.write, axis=0)[[0, 170, 190]] == pytest.approx([2 * GB, 2 * GB, 0])
    assert np.quantile(futures.read[:, 0], 0.3) == 0


def test_checkpoints_go_on_in_phase_and_count_for_their_job():
    writes = np.where(np.arange(200) % 45 >= 41, 9 * GB, 0.01 * GB)
    futures = watched(np.zeros(200), writes)
    own = futures.bandwidth_of(np.array([0]))
    chance = (own > GB).mean(axis=0)
    assert chance[[22, 23]].min() > 0.9 and chance[68] > 0.5 and chance[np.r_[:16, 32:56, 180:400]].max() == 0
    np.testing.assert_allclose(own + futures.unsubmitted, futures.write, atol=1e3)
    assert futures.moved(20, 30)[:, 0] == pytest.approx(60 * own[:, 20:30].sum(axis=1))


@pytest.mark.parametrize(("reading", "age"), [(8, 12), (40, 90)])
def test_the_reads_of_a_start_up_do_not_come_again(reading, age):
    reads = np.where(np.arange(age) < reading, 5 * GB, 0)
    futures = watched(reads, np.zeros(age), (60 * reads.sum(), 0))
    assert futures.bandwidth_of(np.array([0])).max() < 0.01 * GB


def test_a_job_that_has_not_reached_its_first_checkpoint_keeps_its_prediction():
    futures = watched(np.zeros(20), np.zeros(20), (0, 3 * GB * HOUR))
    assert np.median(futures.write[:, 60]) == pytest.approx(GB)


def test_a_period_is_found_in_coarse_samples_and_not_in_noise():
    spikes = np.where(np.arange(600) % 47 < 2, 9.0, 0.1)
    assert period_of(spikes.reshape(-1, 5).mean(axis=1).repeat(5)) == pytest.approx(47, abs=1)
    assert period_of(np.random.default_rng(0).lognormal(0, 1, 600)) is None
    assert period_of(np.ones(600)) is None and period_of(np.zeros(600)) is None


@pytest.mark.parametrize("predicted", [{"light": 2 * GB * HOUR, "heavy": GB}, {}])
def test_the_level_falls_when_the_job_that_carries_it_ends(predicted):
    written = 0.1 * GB * (MINUTES >= NOW - 5 * HOUR) + 3 * GB * (MINUTES >= NOW - 2 * HOUR)
    jobs = [finished("old", 3 * DAY), started("light", 5, 4), started("heavy", 2, 1)]
    now, futures = futures_of(site_of(jobs, series=series_of(written)), predicted)
    assert np.median(futures.write, axis=0)[[0, 55, 65]] == pytest.approx(
        [3.1 * GB, 3.1 * GB, 0.1 * GB], rel=0.2
    )
    moved = dict(zip(now.queue["job_id"], futures.moved(0, 60).mean(axis=0), strict=True))
    assert moved["heavy"] == pytest.approx(3 * GB * HOUR, rel=0.05)


def test_a_spike_in_the_last_minutes_is_soon_forgotten_where_spikes_are_usual():
    written = np.where(np.random.default_rng(0).random(len(MINUTES) // 3) < 0.1, 5 * GB, 0.1 * GB).repeat(3)
    written[-3:] = 5 * GB
    _, futures = futures_of(site_of([finished("old", 3 * DAY)], series=series_of(written)))
    assert (futures.write[:, 10:60] > GB).mean() < 0.2


def test_a_step_that_the_lagging_queue_does_not_show_yet_lasts():
    earlier = [finished(str(n), n * 7 * HOUR, hours=3, write_bytes=6 * GB * HOUR) for n in range(1, 11)]
    written = 2 * GB * sum((job["start"] <= MINUTES) & (job["end"] > MINUTES) for job in earlier)
    written[-4:] = 2 * GB
    _, futures = futures_of(site_of(earlier, series=series_of(written)))
    assert (futures.write[:, 20] > GB).mean() > 0.7


@pytest.mark.parametrize("minutes", [MINUTES[:600], MINUTES[-20:]], ids=["old", "short"])
def test_a_series_that_says_too_little_gives_way_to_the_job_log(minutes):
    jobs = [finished(str(n), n * 5 * HOUR, write_bytes=n * GB * HOUR) for n in range(1, 15)] + [
        waiting("new")
    ]
    series = series_of(np.full(len(minutes), 1e3), minutes)
    (now, futures), (plain, expected) = (futures_of(site_of(jobs, **own)) for own in ({"series": series}, {}))
    assert now.series.empty and now.threshold_bytes_per_second == plain.threshold_bytes_per_second > GB
    np.testing.assert_array_equal(futures.write, expected.write)
    assert len(site_of([finished("1", DAY)], series=series).at(NOW).series)


def test_one_borrowed_day_makes_no_burst_likely():
    jobs = [finished("first", 1.5 * DAY), finished("1", DAY - 10 * HOUR, write_bytes=5 * GB * HOUR)]
    _, futures = futures_of(site_of(jobs))
    chance = (futures.write > GB).mean(axis=0)
    assert 0.25 < chance[630] == pytest.approx(chance.max(), abs=0.05) and chance.max() < 0.5
    assert (chance[120:] > 0).all()
