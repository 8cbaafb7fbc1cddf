import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from jobcast.forecasting.attribution import Rates, attribute

GB = 1e9
MINUTES = np.arange(900)
OPENS, CLOSES = np.array([100.3, 307.5, 611.2, 200.0]), np.array([np.inf, np.inf, np.inf, 500.0])
TRUE = np.array([0.2, 4, 0.5, 1]) * GB
# The models took the first job for the heavy one.
PRIOR = Rates(np.array([2, 0.01, 0.01, 0.01]) * GB, np.array([2, 0.05, 0.05, 0.05]) * GB)


def total_of(rates=TRUE):
    return (np.minimum(MINUTES[:, None] + 1, CLOSES) - np.maximum(MINUTES[:, None], OPENS)).clip(0) @ rates


def test_each_job_gets_the_step_at_its_start_whatever_was_predicted():
    found = attribute(total_of(), OPENS, CLOSES, PRIOR, 0)
    assert found.mean == pytest.approx(TRUE, abs=0.03 * GB)
    assert (found.deviation < 0.05 * GB).all()


@pytest.mark.parametrize("sampled_minutes", [1, 5, 15])
@pytest.mark.parametrize("seed", range(3))
def test_noise_spikes_gaps_and_traffic_of_no_job_do_not_hide_the_heavy_job(sampled_minutes, seed):
    rng = np.random.default_rng(seed)
    total = total_of() * rng.lognormal(-0.02, 0.2, 900) + 0.2 * GB * (1 + np.sin(MINUTES / 100))
    total[rng.integers(900, size=6)] += 20 * GB
    total = total.reshape(-1, sampled_minutes).mean(axis=1).repeat(sampled_minutes)
    total[285:345] = total[700:730] = np.nan
    found = attribute(total, OPENS, CLOSES, PRIOR, 0.2 * GB)
    assert found.mean[1] == pytest.approx(TRUE[1], rel=0.15)
    assert found.mean[[0, 2, 3]].max() < 1.5 * GB


def test_a_backup_that_began_when_no_job_did_is_no_jobs():
    found = attribute(total_of() + 5 * GB * (MINUTES > 880), OPENS, CLOSES, PRIOR, 0)
    assert found.mean == pytest.approx(TRUE, abs=0.1 * GB)


def test_jobs_that_started_before_the_series_share_its_level_as_predicted():
    prior = Rates(np.array([0.9, 0.1]) * GB, np.array([0.9, 0.1]) * GB)
    found = attribute(np.full(90, 3 * GB), np.array([-50.0, -9]), np.full(2, np.inf), prior, 0)
    assert found.mean.sum() == pytest.approx(3 * GB, rel=0.02) and found.mean[0] > 2.5 * GB


@settings(max_examples=40, derandomize=True, deadline=None)
@given(
    st.lists(st.sampled_from([0, 1e-3, 1, 1e9, -1e9, 1e15, np.nan]), max_size=60),
    st.lists(st.tuples(st.floats(-99, 99), st.floats(0, 99), st.sampled_from([0, 1, 1e15])), min_size=1),
)
def test_any_series_gives_possible_rates(values, jobs):
    opens, lengths, rates = np.array(jobs).T
    found = attribute(np.array([*values, 0.0]), opens, opens + lengths, Rates(rates, rates), 0)
    assert np.isfinite(found).all() and (np.array(found) >= 0).all()
