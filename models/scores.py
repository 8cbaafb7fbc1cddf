"""How a model's predictions are scored. Reports, benchmarks and the promotion gate all use these."""

from itertools import combinations

import numpy as np
from sklearn import metrics

from jobcast.jobs import Floats
from jobcast.models.wait_scores import wait_scores
from jobcast.prediction import REPORTED_LEVELS, Prediction
from jobcast.scores import coverage_within_limit
from jobcast.targets import CLASSES, WAIT, Target


def score(target: Target, actual: Floats, prediction: Prediction) -> dict[str, float]:
    """Every score that applies to `target`. `actual` is `target.truth` of the jobs' amounts."""
    scores = (
        _class_scores(actual, prediction) if target.is_class else _amount_scores(target, actual, prediction)
    )
    return {"jobs": len(actual)} | {
        name: float(value) for name, value in scores.items() if np.isfinite(value)
    }


def confusion_matrix(actual: Floats, predicted: Floats) -> Floats:
    """Rows are actual classes, columns predicted ones."""
    return np.asarray(metrics.confusion_matrix(actual, predicted, labels=CLASSES), dtype=np.float64)


def kappa(actual: Floats, predicted: Floats, weights: Floats | None = None) -> float:
    """Cohen's kappa; 0 where chance alone would agree on every job."""
    counted = slice(None) if weights is None else weights > 0
    if np.ptp(np.append(actual[counted], predicted[counted])) == 0:
        return 0.0
    return float(metrics.cohen_kappa_score(actual, predicted, sample_weight=weights))


def multiclass_auc(actual: Floats, probabilities: Floats) -> float:
    """Hand and Till's mean over the pairs of classes that occur; NaN if only one does.

    scikit-learn's own `multi_class="ovo"` needs every class that has a probability to occur.
    """
    areas = []
    for pair in combinations(np.unique(actual).astype(int), 2):
        rows = np.isin(actual, pair)
        areas += [metrics.roc_auc_score(actual[rows] == own, probabilities[rows, own - 1]) for own in pair]
    return float(np.mean(areas)) if areas else np.nan


def pinball_loss(actual: Floats, quantiles: Floats) -> float:
    """The mean over `REPORTED_LEVELS`, for each of which `quantiles` has a row."""
    pairs = zip(quantiles, REPORTED_LEVELS.values(), strict=True)
    return float(np.mean([metrics.mean_pinball_loss(actual, row, alpha=level) for row, level in pairs]))


def _class_scores(actual: Floats, prediction: Prediction) -> dict[str, float]:
    assert prediction.probabilities is not None
    return {
        "accuracy": metrics.accuracy_score(actual, prediction.estimate),
        "kappa": kappa(actual, prediction.estimate),
        "auc": multiclass_auc(actual, prediction.probabilities),
    }


def _amount_scores(target: Target, actual: Floats, prediction: Prediction) -> dict[str, float]:
    accuracy = target.accuracy(actual, prediction.estimate)
    quantiles = {name: prediction.quantile(level) for name, level in REPORTED_LEVELS.items()}
    found = {
        "mean_accuracy": accuracy.mean(),
        "median_accuracy": float(np.median(accuracy)),
        "weighted_accuracy": np.average(accuracy, weights=actual) if actual.sum() > 0 else np.nan,
        "mean_absolute_error": metrics.mean_absolute_error(actual, prediction.estimate),
        "p50_absolute_error": metrics.mean_absolute_error(actual, quantiles["p50"]),
        "under_predicted": (prediction.estimate < actual).mean(),
        "pinball_loss": pinball_loss(actual, np.array(list(quantiles.values()))),
    } | {f"{name}_coverage": (actual <= quantile).mean() for name, quantile in quantiles.items()}
    if prediction.limits is not None:
        found["p90_coverage_within_limit"] = coverage_within_limit(
            actual, quantiles["p90"], prediction.limits
        )
    if target is WAIT:
        found |= wait_scores(actual, prediction.estimate, quantiles["p90"])
    return found
