"""How a prediction is scored. Reports, benchmarks and the promotion gate all use these."""

from itertools import combinations

import numpy as np
import pandas as pd

from jobcast.jobs import Floats, Rows
from jobcast.prediction import REPORTED_LEVELS, Prediction
from jobcast.targets import CLASSES, Target


def relative_accuracy(actual: Floats, predicted: Floats) -> Floats:
    accuracy: Floats = 1 - np.abs(actual - predicted) / (np.maximum(actual, predicted) + 1e-9)
    return accuracy


def pinball_loss(actual: Floats, quantile: Floats, level: float) -> float:
    error = actual - quantile
    return float(np.maximum(level * error, (level - 1) * error).mean())


def confusion_matrix(actual: Floats, predicted: Floats, weights: Floats | None = None) -> Floats:
    """Rows are actual classes, columns predicted ones."""
    size = len(CLASSES)
    cells: Rows = ((actual - 1) * size + predicted - 1).astype(np.int64)
    return np.bincount(cells, weights, minlength=size * size).reshape(size, size).astype(np.float64)


def kappa(confusion: Floats) -> float:
    """Cohen's kappa; 0 where chance alone would agree on every job."""
    total = confusion.sum()
    chance = confusion.sum(axis=0) @ confusion.sum(axis=1) / total**2
    return float((np.trace(confusion) / total - chance) / (1 - chance)) if chance < 1 else 0.0


def multiclass_auc(actual: Floats, probabilities: Floats) -> float:
    """Hand and Till's mean over the pairs of classes that occur; NaN if only one does."""

    def separation(own: int, other: int) -> float:
        ours, theirs = probabilities[actual == own, own - 1], probabilities[actual == other, own - 1]
        ranks = pd.Series(np.concatenate([ours, theirs])).rank().to_numpy()
        return float(ranks[: len(ours)].sum() - len(ours) * (len(ours) + 1) / 2) / (len(ours) * len(theirs))

    pairs = list(combinations([number for number in CLASSES if (actual == number).any()], 2))
    return float(np.mean([(separation(a, b) + separation(b, a)) / 2 for a, b in pairs])) if pairs else np.nan


def score(target: Target, actual: Floats, prediction: Prediction) -> dict[str, float]:
    """Every score that applies to `target`. `actual` is `target.truth` of the jobs' amounts."""
    scores = _class_scores(actual, prediction) if target.is_class else _amount_scores(actual, prediction)
    return {"jobs": len(actual)} | {
        name: float(value) for name, value in scores.items() if np.isfinite(value)
    }


def _class_scores(actual: Floats, prediction: Prediction) -> dict[str, float]:
    assert prediction.probabilities is not None
    return {
        "accuracy": float((actual == prediction.estimate).mean()),
        "kappa": kappa(confusion_matrix(actual, prediction.estimate)),
        "auc": multiclass_auc(actual, prediction.probabilities),
    }


def _amount_scores(actual: Floats, prediction: Prediction) -> dict[str, float]:
    accuracy = relative_accuracy(actual, prediction.estimate)
    quantiles = {name: prediction.quantile(level) for name, level in REPORTED_LEVELS.items()}
    losses = [pinball_loss(actual, quantiles[name], level) for name, level in REPORTED_LEVELS.items()]
    return {
        "mean_accuracy": accuracy.mean(),
        "median_accuracy": float(np.median(accuracy)),
        "weighted_accuracy": np.average(accuracy, weights=actual) if actual.sum() > 0 else np.nan,
        "mean_absolute_error": np.abs(actual - prediction.estimate).mean(),
        "p50_absolute_error": np.abs(actual - quantiles["p50"]).mean(),
        "under_predicted": (prediction.estimate < actual).mean(),
        "pinball_loss": float(np.mean(losses)),
    } | {f"{name}_coverage": (actual <= quantile).mean() for name, quantile in quantiles.items()}
