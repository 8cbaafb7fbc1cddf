import numpy as np
import pytest
from numba import njit

from jobcast.simulation import first_start as fast
from jobcast.simulation.plain import simulate_plainly
from jobcast.simulation.workload import POLICIES, Limits, Workload, job_records, partition_records

first_start = njit(lambda capacity, slots, running: fast.first_start(capacity[0], slots, running, len(slots)))


@pytest.mark.parametrize("second", fast.RESOURCES[1:])
def test_the_last_job_starts_when_the_plain_simulator_starts_it(second):
    """Whichever resource stands for the plain one's GPUs."""
    waited = 0
    for seed in range(150):
        rng = np.random.default_rng(seed)
        slots, capacity = np.zeros(rng.integers(1, 25), fast.SLOT), np.zeros(1, fast.AMOUNTS)
        slots["cpus"], slots[second] = rng.integers(1, 13, len(slots)), rng.choice([0, 0, 1, 3], len(slots))
        slots["estimate"] = 60 * rng.integers(1, 8, len(slots))
        slots["runtime"] = slots["estimate"] * rng.random(len(slots))
        capacity["cpus"], capacity[second] = 16, 4
        running = int(((slots["cpus"].cumsum() <= 16) & (slots[second].cumsum() <= 4))[:-1].sum())
        times = {name: slots[name] for name in ("estimate", "runtime")}
        started = np.where(np.arange(len(slots)) < running, 0, np.nan)
        jobs = job_records(len(slots), cpus=slots["cpus"], gpus=slots[second], start=started, **times)
        workload = Workload(jobs, partition_records([(16, 4, np.inf)]), Limits.none(len(jobs)), begin=0.0)
        expected = simulate_plainly(workload, POLICIES["easy"])[-1]
        assert first_start(capacity, slots, running) == pytest.approx(expected), seed
        waited += expected > 0
    assert 100 < waited < 150
