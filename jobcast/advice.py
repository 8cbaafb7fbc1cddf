"""A time limit or memory request that a job is unlikely to exceed."""

from dataclasses import dataclass

import numpy as np

from jobcast.jobs import Floats
from jobcast.prediction import Prediction
from jobcast.targets import MIB


@dataclass(frozen=True)
class Limit:
    """Advice comes in whole `step`s, since that is how people write limits."""

    column: str
    step: float

    def advise(self, prediction: Prediction, requested: Floats, risk: float) -> Floats:
        """The next step above the 1 - `risk` quantile, and never more than the user asked for."""
        enough: Floats = (np.floor(prediction.quantile(1 - risk) / self.step) + 1) * self.step
        return np.where(requested > 0, np.minimum(enough, requested), enough)


LIMITS = {
    "runtime": Limit("requested_seconds", step=300),
    "mem_max": Limit("requested_memory_bytes", step=128 * MIB),
}


@dataclass(frozen=True)
class Outcome:
    """What following the advice would have done. Totals are of the amount times each job's weight."""

    jobs: int
    requested: float
    freed: float
    killed_share: float


def outcome(actual: Floats, requested: Floats, advised: Floats, weights: Floats) -> Outcome | None:
    """Over the jobs that made a request. A job counts as killed if only the advice would have stopped it."""
    asked = (requested > 0) & np.isfinite(weights)
    if not asked.any():
        return None
    actual, requested, advised, weights = (column[asked] for column in (actual, requested, advised, weights))
    killed = (actual > advised) & (advised < requested)
    # A killed job frees nothing: it has to run again.
    freed = np.where(killed, 0, requested - advised)
    return Outcome(len(actual), float(requested @ weights), float(freed @ weights), float(killed.mean()))
