import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from jobcast.forecasting import futures, outliers, snapshot
from jobcast.forecasting.outliers import cut_down, without_excess_tasks, without_future
from jobcast.forecasting.summary import job_forecasts
from jobcast.jobs import job_table
from jobcast.remarks import notes_of
from jobcast.simulation.cluster import peak_cpus
from support.queues import DAY, HOUR, NOW, finished, futures_of, odd_columns, site_of, waiting

CLUSTER = {"partitions": {"main": {"cpus": 4}, "other": {"cpus": 4}}, "sizes": {"other": {"cpus": 2}}}


def forecasts_of(jobs):
    now, sampled = futures_of(site_of(jobs, CLUSTER, futures=10))
    return {job.job_id: job for job in job_forecasts(now.queue, sampled)}


@pytest.mark.stack
@settings(max_examples=12)
@given(st.lists(odd_columns, min_size=1, max_size=4))
def test_odd_jobs_leave_a_job_in_another_partition_its_time(oddities):
    odd = [waiting(str(n), queue="other") | columns for n, columns in enumerate(oddities)]
    jobs, _ = without_future(job_table([*odd, waiting("plain", 4, queue="main")]), NOW)
    found = forecasts_of(cut_down(jobs)[0])
    assert found["plain"].start.p90 == NOW
    for job in found.values():
        assert job.start or job.reason
        assert len(job.model_dump_json()) < 20_000


def test_each_job_that_is_cut_down_is_named():
    jobs = [waiting("1", name="x" * 5_000), waiting("2", hours=1e8), waiting("3", limit_seconds=1e300)]
    jobs += [waiting("4", limit_seconds=np.inf), finished("5", DAY, name="x" * 5_000)]
    assert notes_of(cut_down(job_table(jobs))[1]) == [
        "Job 1: the name was cut to 4,096 characters.",
        "Jobs 2, 3: the time limit was cut to 10 years.",
    ]


@pytest.mark.parametrize(
    ("days_ahead", "left_out"), [([-1, 0.5], []), ([-1, 0.9, 1.8, 900], ["3"]), ([800, 900], [])]
)
def test_only_a_time_far_from_all_others_is_taken_for_a_mistake(days_ahead, left_out):
    jobs = job_table([waiting(str(n), submit=NOW + days * DAY) for n, days in enumerate(days_ahead)])
    kept, remarks = without_future(jobs, NOW)
    assert [job_id for job_id, _ in remarks] == left_out
    assert len(kept) == len(jobs) - len(left_out)


def test_an_enormous_array_is_forecast_in_part_and_its_followers_get_no_false_time(monkeypatch):
    for module in outliers, snapshot, futures:
        monkeypatch.setattr(module, "ARRAY_TASKS", 4)
    tasks = [waiting(f"1_{n}", array_id="1") for n in range(9)]
    jobs, remarks = without_excess_tasks(
        job_table([*tasks, waiting("2", dependency="afterok:1"), waiting("3")])
    )
    assert notes_of(remarks) == ["Job 1: only the first 4 waiting tasks are forecast."]
    found = forecasts_of(jobs)
    assert [job_id for job_id, job in found.items() if job.start] == ["1_0", "1_1", "1_2", "1_3", "3"]
    assert found["2"].reason == "It waits for job 1_4, which cannot start."


def test_an_absurd_request_is_not_taken_for_the_size_of_the_cluster():
    jobs = [finished(str(n), (2 + n) * HOUR, cpus=8) for n in range(100)]
    assert peak_cpus(job_table([*jobs, waiting("large", 16), waiting("absurd", 1e9)])) == 16
