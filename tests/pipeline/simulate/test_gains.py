import numpy as np
import pytest

from jobcast.pipeline.simulate.gains import gain_of, perturbed, perturbed_waits, widest
from jobcast.simulation.workload import POLICIES
from support.logs import submitted, workload_of


def test_runs_differ_by_at_most_three_per_cent_and_never_shorten_a_request():
    workload = workload_of(submitted(200))
    workload.jobs["estimate"][::2] = 1000
    runs = [perturbed(workload, run, 10).jobs for run in range(10)]
    predicted = [jobs["estimate"][0] for jobs in runs]
    assert predicted[0] == 1000
    assert len(set(predicted)) == 10
    assert 970 <= min(predicted) < 1000 < max(predicted) <= 1030
    for jobs in runs:
        assert (jobs["request"] >= workload.jobs["request"]).all()
        assert (jobs["estimate"][1::2] == jobs["request"][1::2]).all()


def test_a_schedule_gains_nothing_over_itself_though_its_runs_differ():
    workload = workload_of(submitted())
    waits = perturbed_waits(workload, POLICIES["easy"])
    mean = gain_of(waits, waits, workload).mean_wait_seconds
    assert mean.value.sd > 0
    assert (mean.change.low, mean.change.high) == (0, 0)


def test_a_gain_is_over_the_jobs_that_start_in_both():
    workload = workload_of(submitted(3).assign(cpus=[1.0, 8.0, 1.0]))
    gain = gain_of(
        np.array([[50, 300, np.nan], [10, 200, np.nan]]), np.array([[100, 100, 9e9]] * 2), workload
    )
    assert gain.jobs == 2
    assert gain.mean_wait_seconds.change.mean == pytest.approx(0.4)
    assert gain.widest_mean_wait_seconds.change.high == 2
    assert gain_of(np.ones((1, 3)), np.zeros((1, 3)), workload).mean_wait_seconds.change is None


@pytest.mark.parametrize(
    ("cpus", "count"), [(range(1, 101), 5), ([1] * 90 + [8] * 10, 10), ([1] * 99 + [8], 1), ([4] * 100, 100)]
)
def test_the_widest_jobs(cpus, count):
    assert widest(np.array(cpus, dtype=float)).sum() == count
