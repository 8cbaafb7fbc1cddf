"""How a finished job's amount carries over to a run of another length."""

import numpy as np

from jobcast.jobs import Floats

# How many of them a model gives for each job.
OUTCOMES = 48
# Runs whose lengths differ by less than about this share count as equally long.
SAME_LENGTH = 0.04


def nearness(theirs_seconds: Floats, own_seconds: Floats) -> Floats:
    """How much more a finished job counts, the nearer its runtime is."""
    apart = np.abs(np.log(theirs_seconds) - np.log(own_seconds)) + SAME_LENGTH
    weights: Floats = 1 / (apart * np.sqrt(apart))
    return weights


def stretched(amounts: Floats, theirs_seconds: Floats, own_seconds: Floats) -> Floats:
    """A shorter run keeps the finished job's bandwidth. A longer one moves more bytes, but slower."""
    ratio = own_seconds / theirs_seconds
    moved: Floats = amounts * np.minimum(ratio, np.sqrt(ratio))
    return moved
