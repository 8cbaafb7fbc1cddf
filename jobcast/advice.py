"""A time limit or memory request that a job is unlikely to exceed, and when that is worth saying."""

from dataclasses import dataclass

import numpy as np

from jobcast.jobs import Floats, Mask
from jobcast.prediction import Prediction
from jobcast.targets import MIB

# A smaller gain is not worth an edit to a script, or any risk to the job.
LEAST_SAVED_SHARE = 0.2


@dataclass(frozen=True)
class Limit:
    """Advice comes in whole `step`s, since that is how people write limits. `column` holds the request."""

    column: str
    step: float

    def above(self, amounts: Floats) -> Floats:
        steps: Floats = np.floor(amounts / self.step) + 1
        return steps * self.step

    def saves_enough(self, advised: Floats | float, requested: Floats | float) -> Mask:
        """The one rule for lowering a request. Any limit saves enough for a job that has none."""
        asked = np.where(np.greater(requested, 0), requested, np.inf)
        enough: Mask = (advised <= (1 - LEAST_SAVED_SHARE) * asked) & (advised <= asked - self.step)
        return enough

    def lowered(self, needed: Floats, requested: Floats) -> Floats:
        """The next step above what is needed, or NaN where that saves little."""
        advised = self.above(needed)
        return np.where(np.isfinite(advised) & self.saves_enough(advised, requested), advised, np.nan)

    def advise(self, prediction: Prediction, requested: Floats, risk: float) -> Floats:
        """The next step above the 1 - `risk` quantile. NaN is no advice, as on little evidence."""
        return with_evidence(prediction, self.lowered(prediction.quantile(1 - risk), requested))


LIMITS = {
    "runtime": Limit("requested_seconds", step=300),
    "mem_max_node": Limit("requested_memory_bytes", step=128 * MIB),
}


def with_evidence(prediction: Prediction, advised: Floats) -> Floats:
    if prediction.little_evidence is None:
        return advised
    return np.where(prediction.little_evidence, np.nan, advised)


@dataclass(frozen=True)
class Outcome:
    """What following the advice would have done. Totals are of the amount times each job's weight."""

    jobs: int
    requested: float
    freed: float
    killed_share: float


def outcome(actual: Floats, requested: Floats, advised: Floats, weights: Floats) -> Outcome | None:
    """Over the jobs that made a request. A job counts as killed if only the advice would have stopped it.

    A job with no advice keeps its request.
    """
    advised = np.where(np.isnan(advised), requested, advised)
    asked = (requested > 0) & np.isfinite(weights)
    if not asked.any():
        return None
    actual, requested, advised, weights = (column[asked] for column in (actual, requested, advised, weights))
    killed = (actual > advised) & (advised < requested)
    # A killed job frees nothing: it has to run again.
    freed = np.where(killed, 0, requested - advised)
    return Outcome(len(actual), float(requested @ weights), float(freed @ weights), float(killed.mean()))
