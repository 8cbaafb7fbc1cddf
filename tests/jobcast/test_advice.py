import numpy as np

from jobcast.advice import LIMITS, outcome
from support.queues import between


def test_advice_rounds_up_and_never_exceeds_the_request():
    advised = LIMITS["runtime"].advise(between(0, [1000] * 3), np.array([7200, 600, np.nan]), 0.05)
    assert advised.tolist() == [1200, 600, 1200]


def test_a_job_is_killed_only_by_advice_below_its_request_and_then_frees_nothing():
    actual, requested, advised = np.array(
        [[50.0, 200, 1010, 9], [1000, 1000, 1000, np.nan], [100, 100, 1000, 5]]
    )
    found = outcome(actual, requested, advised, np.full(4, 2.0))
    assert (found.jobs, found.requested, found.freed, found.killed_share) == (3, 6000, 1800, 1 / 3)
