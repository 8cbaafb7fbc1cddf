"""Adds and compares distributions of times. Each is given by its quantiles at `LEVELS`."""

import numpy as np

from jobcast.jobs import Floats
from jobcast.prediction import LEVELS, REPORTED_LEVELS
from jobcast.targets import WAIT

# A smaller gain is not worth an edit to a script.
LEAST_GAIN_SECONDS = WAIT.slack
LEAST_CHANCE = 2 / 3

_SHARES = (np.arange(100) + 0.5) / 100


def reported(quantiles: Floats) -> dict[str, float]:
    return {name: float(np.interp(level, LEVELS, quantiles)) for name, level in REPORTED_LEVELS.items()}


def total(first: Floats, second: Floats) -> Floats:
    """The sum of two independent times. Its range is narrower than the sum of their ranges."""
    sums = np.sort(np.add.outer(_outcomes(first), _outcomes(second)), axis=None)
    # The outcomes leave out the far tails, where a sum is still no less than either part.
    least = np.maximum(first + second[0], second + first[0])
    quantiles: Floats = np.maximum(sums[(LEVELS * len(sums)).astype(np.int64)], least)
    return quantiles


def chance_shorter(wait: Floats, than: Floats) -> float:
    """The probability that a draw of one is under an independent draw of the other. A tie counts half."""
    return float(np.sign(np.subtract.outer(_outcomes(than), _outcomes(wait))).mean() + 1) / 2


def gain_seconds(wait: Floats, than: Floats) -> float | None:
    """How much shorter the median of `wait` is, or None if that is within the noise.

    A model's answers to two similar questions differ a little for no reason, and more so where it is unsure. So
    the difference is judged against the width of both distributions, and the p90 may not lose more than it.
    """
    new, old = reported(wait), reported(than)
    gain = old["p50"] - new["p50"]
    if gain < LEAST_GAIN_SECONDS or new["p90"] - old["p90"] > gain:
        return None
    return gain if chance_shorter(wait, than) >= LEAST_CHANCE else None


def _outcomes(quantiles: Floats) -> Floats:
    """A hundred that are equally likely."""
    outcomes: Floats = np.interp(_SHARES, LEVELS, quantiles)
    return outcomes
