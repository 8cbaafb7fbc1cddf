import numpy as np
import pandas as pd
import pytest

from jobcast.forecasting.draws import QueuePredictions
from jobcast.forecasting.futures import sample_futures
from jobcast.forecasting.summary import job_forecasts
from jobcast.jobs import USAGE_COLUMNS, column_array, job_table
from jobcast.pipeline.forecast import window
from jobcast.pipeline.forecast.site import Site
from jobcast.pipeline.forecast.window import recent_site, situation
from support.queues import DAY, HOUR, NOW, between, finished, running, waiting
from support.sites import store

SETTINGS = "[defaults.forecast]\nfutures = 20\nhorizon_hours = 6\n"


@pytest.fixture(scope="module")
def home(new_home, site_jobs):
    """At the site `steady`, one job after another writes 1 MB/s for 30 days, beside a long job."""
    home = new_home(SETTINGS)
    hours = [finished(str(n), n * HOUR + 1, write_bytes=1e6 * HOUR, script=f"run {n}") for n in range(1, 721)]
    queue = [running("long", submit=NOW - 25 * DAY, start=NOW - 25 * DAY), waiting("new", script="new")]
    store(home, "steady", job_table([*hours, *queue]))
    store(home, "generated", site_jobs)
    return home


def futures_in(now, settings):
    request = np.nan_to_num(column_array(now.queue, "requested_seconds"), nan=HOUR)
    io = None, between(0 * request, 1e6 * request)
    return sample_futures(now, QueuePredictions(between(request / 2, request), 0 * request, io), settings)


def test_a_log_that_fits_in_the_window_gives_the_futures_of_the_whole_log(home):
    whole = Site.load(home, "generated")
    moment = whole.busy_moment()
    expected = futures_in(whole.at(moment), whole.settings)
    found = futures_in(situation(home, recent_site(home, "generated", moment)[0], moment)[0], whole.settings)
    assert expected.write.any()
    for name in ("starts", "ends", "bytes", "read", "write"):
        np.testing.assert_array_equal(getattr(found, name), getattr(expected, name))


@pytest.mark.parametrize(("most", "days_back", "hours"), [(100, 0, 100), (100, 10, 100), (5, 0, 49)])
def test_a_window_holds_whole_days_and_no_missing_job_counts_as_idleness(
    home, monkeypatch, most, days_back, hours
):
    monkeypatch.setattr(window, "WINDOW_JOBS", most)
    moment = NOW - days_back * DAY
    site, _ = recent_site(home, "steady", moment if days_back else None)
    now, _ = situation(home, site, moment)
    assert now.past["end"].count() == hours
    assert now.past["script"].count() == 1
    assert "long" in set(now.queue["job_id"])
    assert site.latest == NOW - 1
    assert pd.Series(now.bandwidth[:-1]).between(0.99e6, 1.01e6).all()
    assert now.threshold_bytes_per_second == pytest.approx(1e6, rel=0.01)
    assert (np.median(futures_in(now, site.settings).unsubmitted, axis=0)[90:] > 0.99e6).all()


def test_a_job_never_starts_if_it_needs_one_that_failed_before_the_window(home, monkeypatch):
    monkeypatch.setattr(window, "WINDOW_JOBS", 5)
    jobs = [finished(str(100 + n), (2 + 10 * n) * HOUR) for n in range(8)]
    jobs += [finished("1", 9 * DAY) | {"state": "failed"}, finished("2", 9 * DAY)]
    jobs += [finished("3", -HOUR) | {"state": "failed"}]
    jobs += [waiting(f"after{n}", dependency=f"afterok:{n}") for n in (1, 2, 3)]
    store(home, "failed", job_table(jobs))
    site, _ = recent_site(home, "failed", NOW)
    now, _ = situation(home, site, NOW)
    assert not now.past["job_id"].isin(["1", "2", "3"]).any()
    found = job_forecasts(now.queue, futures_in(now, site.settings))
    assert [job.status for job in found] == ["never", "waiting", "waiting"]


def test_nothing_later_than_the_moment_decides_what_a_full_window_holds(home, site_jobs, monkeypatch):
    monkeypatch.setattr(window, "WINDOW_JOBS", 100)
    moment, altered = site_jobs["submit"].iloc[-100] + 1, site_jobs.copy()
    unfinished = altered["end"] >= moment
    altered.loc[altered["start"] > moment, "start"] += 5 * HOUR
    altered.loc[unfinished, "end"] += 6 * HOUR
    altered.loc[unfinished, list(USAGE_COLUMNS)] /= 7
    altered.loc[unfinished, "state"] = "failed"
    store(home, "altered", altered[(altered["submit"] <= moment) | (altered.index % 2 == 0)])
    real, other = (
        situation(home, recent_site(home, name, moment)[0], moment)[0] for name in ("generated", "altered")
    )
    assert real.complete_since == other.complete_since > -np.inf
    assert len(real.queue) and real.cluster == other.cluster
    pd.testing.assert_frame_equal(real.past.drop(columns="id"), other.past.drop(columns="id"))
    np.testing.assert_array_equal(real.bandwidth, other.bandwidth)
