import numpy as np
import pandas as pd
import pytest

from jobcast.forecasting import similar_io
from jobcast.forecasting.draws import QueuePredictions
from jobcast.forecasting.futures import sample_futures
from jobcast.jobs import column_array, job_table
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
    return sample_futures(now, QueuePredictions(between(request / 2, request), 0 * request), settings)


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
    monkeypatch.setattr(similar_io, "LOOKED_BACK", 3)
    moment = NOW - days_back * DAY
    site, _ = recent_site(home, "steady", moment if days_back else None)
    now, _ = situation(home, site, moment)
    assert now.past["end"].count() == hours
    assert now.past["script"].count() == 4
    assert "long" in set(now.queue["job_id"])
    assert site.latest == NOW - 1
    assert pd.Series(now.bandwidth[:-1]).between(0.99e6, 1.01e6).all()
    assert now.threshold_bytes_per_second == pytest.approx(1e6, rel=0.01)
    assert (futures_in(now, site.settings).unsubmitted[:, 90:] > 0.99e6).all()
