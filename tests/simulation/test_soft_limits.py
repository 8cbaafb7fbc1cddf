from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jobcast.simulation.engine import simulate
from jobcast.simulation.workload import POLICIES, Limits, Workload, job_records, partition_records

SOFT = POLICIES["soft-limits"]


def pool(capacity, **columns):
    jobs = job_records(len(columns["runtime"]), **columns)
    return Workload(jobs, partition_records([(capacity, 0, np.inf)]), Limits.none(len(jobs)))


def test_a_job_is_backfilled_from_the_next_poll_and_then_counts_at_its_request():
    """The last job fits before the wide one only because the third is now due at 5,300."""
    workload = pool(
        4,
        cpus=[2, 4, 1, 1],
        request=[1000, 100, 5000, 4000],
        estimate=[1000, 100, 420, 4000],
        runtime=[1000, 100, 2000, 50],
        release=[0, 1, 2, 3],
    )
    assert simulate(workload, SOFT).tolist() == [0, 2300, 300, 300]
    assert simulate(workload, replace(SOFT, poll_seconds=600)).tolist() == [0, 1000, 1100, 1100]


@pytest.mark.parametrize(("max_delay_seconds", "wide_start"), [(np.inf, 21_800), (3000, 4700), (0, 2000)])
def test_a_stream_of_jobs_that_overrun_delays_a_wide_job_only_up_to_the_bound(max_delay_seconds, wide_start):
    stream = 900.0 * np.arange(1, 23)
    workload = pool(
        4,
        cpus=[1, 4, *[1] * 22],
        request=2000,
        estimate=[2000, 2000, *[420] * 22],
        runtime=np.full(24, 2000),
        release=[0, 1, *stream],
    )
    start = simulate(workload, replace(SOFT, max_delay_seconds=max_delay_seconds))[1]
    assert start == wide_start


def random_pool(seed):
    rng = np.random.default_rng(seed)
    request = 60.0 * rng.integers(1, 60, 150)
    return pool(
        8,
        cpus=rng.choice([1, 1, 1, 2, 8], 150),
        request=request,
        estimate=60,
        runtime=np.ceil(request * rng.random(150) ** 0.2),
        release=np.sort(rng.integers(0, 60_000, 150)),
    )


@given(st.integers(0, 2**32), st.sampled_from([0, 600, 3000]))
def test_no_job_stays_first_for_longer_than_the_bound_two_polls_and_the_longest_request(seed, bound):
    workload = random_pool(seed)
    jobs, starts = workload.jobs, simulate(workload, replace(SOFT, max_delay_seconds=bound))
    first_since = np.maximum(jobs["release"], np.append(0, np.maximum.accumulate(starts)[:-1]))
    assert (starts - first_since).max() <= bound + 2 * SOFT.poll_seconds + jobs["request"].max()


@given(st.integers(0, 2**32))
def test_with_no_limit_lowered_it_is_easy(seed):
    workload = random_pool(seed)
    workload.jobs["estimate"] = workload.jobs["request"]
    np.testing.assert_array_equal(simulate(workload, SOFT), simulate(workload, POLICIES["easy"]))
