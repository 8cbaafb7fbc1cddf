import numpy as np
import pytest
from sklearn import metrics

from jobcast.models.scores import confusion_matrix, kappa, multiclass_auc, score
from jobcast.prediction import LEVELS, Prediction
from jobcast.scores import relative_accuracy
from jobcast.targets import RUNTIME, WAIT


def test_relative_accuracy_is_the_smaller_over_the_larger():
    found = relative_accuracy(np.array([100.0, 50, 0, 0]), np.array([50.0, 100, 0, 7]))
    assert found == pytest.approx([0.5, 0.5, 1, 0], abs=1e-6)


@pytest.mark.parametrize("seed", range(5))
def test_the_auc_is_hand_and_tills(seed):
    rng = np.random.default_rng(seed)
    actual, probabilities = rng.integers(1, 5, 200).astype(float), rng.multinomial(8, [0.25] * 4, 200) / 8
    expected = metrics.roc_auc_score(actual, probabilities, multi_class="ovo")
    assert multiclass_auc(actual, probabilities) == pytest.approx(expected)


@pytest.mark.filterwarnings("error")
def test_classes_that_do_not_occur():
    actual, same = np.array([2.0, 2, 4]), np.full(3, 2.0)
    assert multiclass_auc(actual, np.eye(4)[[1, 1, 3]]) == 1
    assert np.isnan(multiclass_auc(same, np.eye(4)[[1, 1, 1]]))
    assert kappa(same, same) == 0
    assert kappa(actual, actual, weights=np.array([1.0, 1, 0])) == 0
    assert kappa(actual, actual) == 1
    assert confusion_matrix(same, same)[1].tolist() == [0, 3, 0, 0]


def test_amount_scores():
    estimate = np.array([100.0, 100])
    found = score(RUNTIME, np.array([100.0, 300]), Prediction(estimate, estimate[:, None] * 2 * LEVELS))
    assert found["mean_accuracy"] == pytest.approx(2 / 3)
    assert found["weighted_accuracy"] == pytest.approx(0.5)
    assert (found["mean_absolute_error"], found["under_predicted"], found["p90_coverage"]) == (100, 0.5, 0.5)


def test_a_wait_is_scored_with_slack_and_on_the_long_waits_too():
    """Of 20 jobs, the two predicted to wait longest wait 2 h and 8 h, and one that is predicted at 0 waits 90 min."""
    actual, estimate = np.zeros(20), np.zeros(20)
    actual[:4], estimate[:4] = [7_200, 28_800, 5_400, 180], [7_200, 14_100, 0, 60]
    found = score(WAIT, actual, Prediction(estimate, np.repeat(estimate[:, None], len(LEVELS), axis=1)))
    assert found["mean_accuracy"] == pytest.approx((17 + 0.5 + 0.1 + 660 / 780) / 20)
    assert found["long_wait_accuracy"] == pytest.approx((1 + 0.5 + 0.1) / 3)
    assert found["p90_coverage_longest_tenth"] == 0.5
    assert "long_wait_accuracy" not in score(
        WAIT, np.zeros(1), Prediction(np.zeros(1), np.zeros((1, len(LEVELS))))
    )
