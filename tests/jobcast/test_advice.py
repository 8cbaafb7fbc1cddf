from dataclasses import replace

import numpy as np
import pytest

from jobcast.advice import LIMITS, outcome
from support.queues import HOUR, between


@pytest.mark.parametrize(
    ("needed", "requested", "advised"),
    [
        (1000, 7200, 1200),
        (1000, np.nan, 1200),
        (1000, 0, 1200),
        (1000, 600, np.nan),
        (23 * HOUR, 24 * HOUR, np.nan),
        (19 * HOUR, 24 * HOUR, 19 * HOUR + 300),
        (10, 420, np.nan),
        (10, 600, 300),
    ],
)
def test_advice_rounds_up_and_is_given_only_where_it_saves_enough(needed, requested, advised):
    found = LIMITS["runtime"].advise(between(needed, [needed]), np.array([requested]), 0.05)
    assert found == pytest.approx([advised], nan_ok=True)


def test_there_is_no_advice_on_little_evidence():
    prediction = replace(between(0, [1000, 1000]), little_evidence=np.array([True, False]))
    found = LIMITS["runtime"].advise(prediction, np.full(2, 7200), 0.05)
    assert found == pytest.approx([np.nan, 1200], nan_ok=True)


def test_a_job_is_killed_only_by_advice_below_its_request_and_then_frees_nothing():
    actual, requested, advised = np.array(
        [[50.0, 200, 1010, 9], [1000, 1000, 1000, np.nan], [100, 100, np.nan, 5]]
    )
    found = outcome(actual, requested, advised, np.full(4, 2.0))
    assert (found.jobs, found.requested, found.freed, found.killed_share) == (3, 6000, 1800, 1 / 3)
