"""Amounts as log-spaced bins, so that a classifier can learn a distribution with many peaks."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from jobcast.jobs import Floats
from jobcast.prediction import LEVELS, Prediction
from jobcast.scores import relative_accuracy
from jobcast.targets import Target

BINS = 256
# The top of the last bin. The range is fixed so that a bin means the same in every warm-started fit.
_LARGEST = {"seconds": 1e7, "bytes": 1e15, "bytes/s": 1e11, "share": 8.0, "watts": 1e8}
_SMOOTHING_BINS = 0.6


def _width(target: Target) -> float:
    return float(target.to_log(np.array(_LARGEST[target.unit]))) / (BINS - 1)


def _positions(target: Target, amounts: Floats) -> Floats:
    return np.minimum(target.to_log(amounts) / _width(target), BINS - 1)


def soft_labels(target: Target, amounts: Floats) -> Floats:
    """Each amount spread a little over its neighbouring bins, since a near miss is nearly right."""
    distance = np.arange(BINS) - _positions(target, amounts)[:, None]
    weights: Floats = np.exp(-0.5 * np.minimum(np.abs(distance) / _SMOOTHING_BINS, 8) ** 2)
    weights /= weights.sum(axis=1, keepdims=True)
    return weights


@dataclass(frozen=True)
class Bins:
    """`values` stand for the bins: the median of the examples in each, so a repeated amount is hit exactly."""

    values: Floats
    accuracy: Floats

    @classmethod
    def of_values(cls, values: Floats) -> Self:
        return cls(values, relative_accuracy(values[:, None], values))

    @classmethod
    def fit(cls, target: Target, amounts: Floats) -> Self:
        values = target.from_log(np.arange(BINS, dtype=np.float64) * _width(target))
        bins = np.rint(_positions(target, amounts)).astype(np.int64)
        for number in np.unique(bins):
            values[number] = np.median(amounts[bins == number])
        return cls.of_values(values)

    def prediction(self, probabilities: Floats) -> Prediction:
        """The estimate is the bin with the best expected relative accuracy, which the mean is not."""
        estimate = self.values[(probabilities @ self.accuracy).argmax(axis=1)]
        reached = probabilities.cumsum(axis=1)
        bins = np.array([np.searchsorted(row, LEVELS) for row in reached])
        return Prediction(estimate, self.values[np.minimum(bins, BINS - 1)])
