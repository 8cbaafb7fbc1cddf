"""The scores of one predicted amount. `models/scores.py` has all the scores of a model's predictions."""

import numpy as np

from jobcast.jobs import Floats, Mask

# The longest that a scheduler is taken to need to stop a job at its time limit.
LONGEST_GRACE_SECONDS = 600


def relative_accuracy(actual: Floats, predicted: Floats) -> Floats:
    accuracy: Floats = 1 - np.abs(actual - predicted) / (np.maximum(actual, predicted) + 1e-9)
    return accuracy


def is_covered(actual: Floats, quantile: Floats, limits: Floats | None) -> Mask:
    """Whether each amount is at or under its quantile.

    No predicted runtime passes the job's limit, but the log of a job that is stopped there shows some seconds
    more. Such a job counts as ending at its limit.
    """
    if limits is None:
        return actual <= quantile
    stopped = (actual > limits) & (actual <= limits + LONGEST_GRACE_SECONDS)
    return np.where(stopped, limits, actual) <= quantile
