import math
from dataclasses import replace

import numpy as np
import pytest

from jobcast.forecasting.draws import QueuePredictions
from jobcast.forecasting.limits import as_asked, within_lowered_limits
from jobcast.jobs import job_table
from support.queues import HOUR, NOW, between, finished, running, site_of, waiting


@pytest.mark.parametrize(
    ("job", "request_hours", "elapsed_hours"),
    [
        (running("1", hours=1), 2, 1),
        (running("1", hours=1, suspended_seconds=HOUR / 4), 2, 0.75),
        (running("1", hours=1, limit_seconds=10 * HOUR), 10, 2),
        (running("1", requested_seconds=HOUR / 2, limit_seconds=10 * HOUR), 10, 1),
        (waiting("1", limit_seconds=math.inf), math.nan, 1),
        (waiting("1", limit_seconds=HOUR + 30), 1, 0),
        (waiting("1", hours=9, limit_seconds=HOUR), 9, 0),
    ],
)
def test_what_the_service_is_asked(job, request_hours, elapsed_hours):
    asked = as_asked(job_table([job]), NOW).iloc[0]
    np.testing.assert_equal(asked["requested_seconds"] / HOUR, request_hours)
    assert asked["elapsed_seconds"] / HOUR == elapsed_hours


def test_only_a_lowered_limit_cuts_the_runtime_and_never_below_what_has_run():
    jobs = [
        waiting("1", hours=4, limit_seconds=4 * HOUR),
        waiting("2", hours=4, limit_seconds=2 * HOUR),
        waiting("3", requested_seconds=None, limit_seconds=3 * HOUR),
        running("4", hours=4, limit_seconds=60),
    ]
    predictions = QueuePredictions(between([5 * HOUR] * 4, 5 * HOUR), np.zeros(4))
    cut = within_lowered_limits(predictions, job_table(jobs), NOW).runtime
    assert (cut.quantile(0.9) / HOUR).tolist() == [5, 2, 3, 1]


def test_a_moment_before_the_last_listing_knows_nothing_that_it_changed():
    jobs = [finished("0", 3 * HOUR), waiting("1", limit_seconds=9 * HOUR, allocated_queue="other")]
    site = replace(site_of(jobs), listed_until=NOW)
    assert site.busy_moment() == NOW
    assert site.at(NOW).queue["limit_seconds"].tolist() == [9 * HOUR]
    assert site.at(NOW - 1).queue[["limit_seconds", "allocated_queue"]].isna().all(axis=None)
    assert replace(site_of([jobs[0], waiting("1")]), listed_until=NOW).busy_moment() == NOW - 59
