from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jobcast.jobs import Submissions, job_table
from jobcast.models.backfill import as_soft_limits, backfill_seconds, limits_set, soft_limits
from jobcast.pipeline.simulate.estimator import Estimator
from jobcast.prediction import LEVELS, Prediction
from jobcast.settings.forecast import Cluster
from jobcast.settings.training import TrainingSettings
from jobcast.simulation.workload import POLICIES
from support.queues import DAY, HOUR, between, finished, site_of

CLUSTER = Cluster.model_validate(
    {"partitions": {"cpu": {"cpus": 10_000}, "small": {"cpus": 100}, "gpu": {"cpus": 1000, "gpus": 20}}}
)


def table_of(*jobs):
    usual = {"submit": 0, "requested_seconds": 5 * DAY}
    return job_table([usual | {"job_id": str(number)} | job for number, job in enumerate(jobs)])


@given(st.floats(60, DAY), st.floats(2, 50), st.floats(0.05, 0.45))
def test_the_expected_overrun_is_the_allowed_one(low, times, allowed_share):
    """Of a uniform runtime, the expected overrun of a time `short` under the top is short ** 2 / (2 * span)."""
    span = low * (times - 1)
    (seconds,) = backfill_seconds(between([low], low + span), np.array([allowed_share * span]))
    assert (low + span - seconds) ** 2 / (2 * span) == pytest.approx(allowed_share * span, rel=0.01)


def test_a_job_that_may_be_long_gets_far_more_than_its_median():
    runtime = Prediction(np.array([60.0]), np.where(LEVELS <= 0.5, 60.0, 10 * HOUR)[None])
    assert backfill_seconds(runtime, np.array([HOUR])) == pytest.approx(8 * HOUR, rel=0.02)


def test_a_sure_runtime_is_treated_alike_with_or_without_quantiles():
    true, allowed = np.array([60.0, 3 * HOUR]), np.full(2, HOUR)
    assert backfill_seconds(Prediction(true), allowed).tolist() == [0, 2 * HOUR]
    assert backfill_seconds(between(true, true), allowed) == pytest.approx([0, 2 * HOUR])


def test_a_job_may_overrun_by_more_the_less_of_its_own_partition_it_takes():
    jobs = table_of(
        {"queue": "cpu", "cpus": 500},
        {"queue": "small", "cpus": 5},
        {"queue": "gpu", "cpus": 1, "gpus": 1},
        {"queue": "small", "cpus": 80},
        {"queue": "cpu", "cpus": 1},
    )
    limits = soft_limits(Prediction(np.full(5, 30 * HOUR - 1)), Submissions.of_table(jobs), CLUSTER)
    assert ((30 * HOUR - limits) / 60).tolist() == [90, 90, 90, 22, 720]


def test_limits_are_whole_minutes_and_only_where_they_save_enough():
    limits = as_soft_limits(np.array([0, 61, 3000, 60, 60]), np.array([HOUR, HOUR, HOUR, 300, np.nan]))
    np.testing.assert_array_equal(limits, [60, 120, np.nan, np.nan, np.nan])


def test_there_is_none_on_little_evidence():
    runtime = replace(between([60, 60], 60), little_evidence=np.array([False, True]))
    limits = soft_limits(runtime, Submissions.of_table(table_of({}, {})), CLUSTER)
    np.testing.assert_array_equal(limits, [60, np.nan])


def test_a_poll_keeps_its_floor_and_leaves_special_jobs_alone():
    jobs = table_of({}, {}, {}, {}, {"interactive": True}, {"reservation": "class"}, {"job_id": "7+1"})
    soft, requests = (
        np.array([60, 600, np.nan, 60, 60, 60, 60]),
        np.array([900, 900, 900, 360, 900, 900, 900]),
    )
    assert limits_set(soft, jobs, requests, 300).tolist() == [420, 600, 900, 360, 900, 900, 900]


def test_under_other_policies_a_baseline_gets_the_formula_that_other_models_get():
    jobs = [
        finished(str(n), (40 - n) * DAY, hours=0.75, requested_seconds=DAY, user="ada") for n in range(30)
    ]
    estimates = Estimator(site_of(jobs), TrainingSettings()).runtimes("last2", POLICIES["sjbf"])
    assert estimates[-1] < 0.6 * 0.75 * HOUR
