import numpy as np
import pytest
from sklearn import metrics

from jobcast.prediction import LEVELS, Prediction
from jobcast.scores import confusion_matrix, kappa, multiclass_auc, pinball_loss, relative_accuracy, score
from jobcast.targets import RUNTIME


def test_relative_accuracy_is_the_smaller_over_the_larger():
    found = relative_accuracy(np.array([100.0, 50, 0, 0]), np.array([50.0, 100, 0, 7]))
    assert found == pytest.approx([0.5, 0.5, 1, 0], abs=1e-6)


@pytest.mark.parametrize("seed", range(5))
def test_scores_equal_scikit_learns(seed):
    rng = np.random.default_rng(seed)
    actual, probabilities = rng.integers(1, 5, 200).astype(float), rng.multinomial(8, [0.25] * 4, 200) / 8
    predicted = probabilities.argmax(axis=1) + 1.0
    assert kappa(confusion_matrix(actual, predicted)) == pytest.approx(
        metrics.cohen_kappa_score(actual, predicted)
    )
    assert multiclass_auc(actual, probabilities) == pytest.approx(
        metrics.roc_auc_score(actual, probabilities, multi_class="ovo")
    )
    assert pinball_loss(actual, predicted, 0.9) == pytest.approx(
        metrics.mean_pinball_loss(actual, predicted, alpha=0.9)
    )


def test_amount_scores():
    estimate = np.array([100.0, 100])
    found = score(RUNTIME, np.array([100.0, 300]), Prediction(estimate, estimate[:, None] * 2 * LEVELS))
    assert found["mean_accuracy"] == pytest.approx(2 / 3)
    assert found["weighted_accuracy"] == pytest.approx(0.5)
    assert (found["mean_absolute_error"], found["under_predicted"], found["p90_coverage"]) == (100, 0.5, 0.5)
