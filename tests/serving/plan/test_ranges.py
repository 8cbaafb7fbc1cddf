from statistics import NormalDist

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jobcast.prediction import LEVELS
from jobcast.serving.plan.ranges import chance_shorter, gain_seconds, reported, total
from support.queues import HOUR

NORMAL = np.array([NormalDist().inv_cdf(level) for level in LEVELS])
distributions = st.lists(st.floats(0, 1e7), min_size=len(LEVELS), max_size=len(LEVELS)).map(np.sort)


def around(median, spread):
    return median * np.exp(spread * NORMAL)


def test_the_sum_of_two_times_is_that_of_their_distributions_and_not_of_their_quantiles():
    found = reported(total(1000 + 30 * NORMAL, 2000 + 40 * NORMAL))
    assert list(found.values()) == pytest.approx([3000 - 64, 3000, 3000 + 64], abs=2)


@given(distributions, distributions)
def test_a_sum_is_ordered_and_never_under_either_part(first, second):
    both = total(first, second)
    assert (np.diff(both) >= 0).all()
    assert (both >= np.maximum(first, second)).all()


@given(distributions, distributions)
def test_of_two_waits_at_most_one_gains_over_the_other(first, second):
    assert chance_shorter(first, second) + chance_shorter(second, first) == pytest.approx(1)
    assert gain_seconds(first, second) is None or gain_seconds(second, first) is None


@pytest.mark.parametrize(
    ("new", "old", "gain"),
    [
        (around(HOUR, 1), around(4 * HOUR, 1), 3 * HOUR),
        (around(3 * HOUR, 0.05), around(4 * HOUR, 0.05), HOUR),
        pytest.param(around(3 * HOUR, 1), around(4 * HOUR, 1), None, id="the same gain within a wide range"),
        pytest.param(around(10, 0), around(500, 0), None, id="sure, and not worth it"),
        pytest.param(around(HOUR, 2), around(4 * HOUR, 0.1), None, id="a gamble"),
    ],
)
def test_a_gain_must_stand_out_from_both_ranges(new, old, gain):
    assert gain_seconds(new, old) == (gain and pytest.approx(gain))
