from dataclasses import replace

import numpy as np
import pytest

from jobcast.targets import TARGETS
from support.queues import between


def test_quantiles_and_shares_are_inverse():
    prediction = between(0, [1000, 2000])
    assert prediction.quantile(0.33) == pytest.approx([330, 660])
    assert prediction.share_below(660.0) == pytest.approx([0.66, 0.33])
    assert prediction.share_below(np.array([0.0, 5000])).tolist() == [0, 1]


@pytest.mark.parametrize(
    ("estimate", "expected"), [(5, [5, 500, 900]), (400, [100, 500, 900]), (2000, [100, 500, 2000])]
)
def test_quantiles_widen_to_hold_the_estimate_which_stays(estimate, expected):
    columns = replace(between(0, [1000]), estimate=np.array([estimate])).around_estimate().columns()
    assert np.concatenate(list(columns.values())) == pytest.approx([estimate, *expected])


def test_amounts_become_classes():
    classes = between(0, [1.0]).as_classes(TARGETS["cpu_class"])
    assert classes.probabilities[0] == pytest.approx([0.25] * 4)
    assert classes.estimate.tolist() == [2]
