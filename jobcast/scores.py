"""Relative accuracy, the score of an amount. `models/scores.py` has all the scores of a model's predictions."""

import numpy as np

from jobcast.jobs import Floats


def relative_accuracy(actual: Floats, predicted: Floats) -> Floats:
    accuracy: Floats = 1 - np.abs(actual - predicted) / (np.maximum(actual, predicted) + 1e-9)
    return accuracy
