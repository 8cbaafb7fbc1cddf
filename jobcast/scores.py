"""The scores of one predicted amount. `models/scores.py` has all the scores of a model's predictions."""

import numpy as np

from jobcast.jobs import Floats

# The longest that a scheduler is taken to need to stop a job at its time limit.
LONGEST_GRACE_SECONDS = 600


def relative_accuracy(actual: Floats, predicted: Floats) -> Floats:
    accuracy: Floats = 1 - np.abs(actual - predicted) / (np.maximum(actual, predicted) + 1e-9)
    return accuracy


def coverage_within_limit(runtimes: Floats, quantile: Floats, limits: Floats) -> float:
    """The coverage when a job that was stopped at its limit counts as ending there.

    No served runtime passes the job's limit, but the log of such a job shows some seconds more. Plain coverage
    therefore counts every one of them as a miss.
    """
    stopped = (runtimes > limits) & (runtimes <= limits + LONGEST_GRACE_SECONDS)
    return float((np.where(stopped, limits, runtimes) <= quantile).mean())
