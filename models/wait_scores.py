"""The scores that only a wait has. Most jobs start soon, so a mean over all of them hides the long waits.

They are apart from `scores.py`, so that the health check need not import scikit-learn.
"""

import numpy as np

from jobcast.jobs import Floats
from jobcast.targets import WAIT

LONG_WAIT_SECONDS = 3_600
# A wait is scored as it was predicted when the job became eligible. Live, that means within this time.
NEWLY_ELIGIBLE_SECONDS = 900


def wait_scores(actual: Floats, estimate: Floats, p90: Floats) -> dict[str, float]:
    """A score for which there is no job is left out. Jobs that tie at the edge of the longest tenth all count."""
    found = {}
    if (long := actual > LONG_WAIT_SECONDS).any():
        found["long_wait_accuracy"] = float(WAIT.accuracy(actual[long], estimate[long]).mean())
    if len(actual):
        longest = estimate >= np.quantile(estimate, 0.9)
        found["p90_coverage_longest_tenth"] = float((actual <= p90)[longest].mean())
    return found
