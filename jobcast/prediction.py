"""A model's answer for a batch of jobs: a point and a distribution for each."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, Self

import numpy as np
import numpy.typing as npt

from jobcast.jobs import Floats, Mask, Rows
from jobcast.targets import CLASSES, Target

LEVELS: Floats = np.array([0.001, 0.01, 0.025, *np.round(np.arange(1, 20) * 0.05, 2), 0.975, 0.99, 0.999])
_COLUMN_OF = {level: column for column, level in enumerate(LEVELS.tolist())}
REPORTED_LEVELS = {"p10": 0.1, "p50": 0.5, "p90": 0.9}


@dataclass(frozen=True)
class Prediction:
    """Amounts have `quantiles`, a column for each of `LEVELS`. Classes have `probabilities`, four columns.

    A model that predicts from similar jobs also gives `precedents` (rows of the history, highest weight first,
    padded with -1) and their `weights` when asked to explain. `limits` are the time limits at which runtimes
    were capped, or infinity.

    `outcomes` say how the amount goes with the runtime. Each job has several, of a weight, a runtime and an amount.
    The weights add up to at most 1: the rest is for outcomes that only the quantiles describe.
    """

    estimate: Floats
    quantiles: Floats | None = None
    probabilities: Floats | None = None
    precedents: Rows | None = None
    weights: Floats | None = None
    little_evidence: Mask | None = None
    limits: Floats | None = None
    outcomes: npt.NDArray[np.float32] | None = None

    def __len__(self) -> int:
        return len(self.estimate)

    def quantile(self, level: float | Floats) -> Floats:
        """One level for all jobs or one for each. Levels between those of `LEVELS` are interpolated."""
        if self.quantiles is None:
            raise ValueError("a prediction of classes has no quantiles")
        if isinstance(level, float) and level in _COLUMN_OF:
            return self.quantiles[:, _COLUMN_OF[level]]
        position = np.interp(level, LEVELS, np.arange(len(LEVELS)))
        below = np.minimum(np.asarray(position, dtype=np.int64), len(LEVELS) - 2)
        jobs, share = np.arange(len(self)), position - below
        low, high = self.quantiles[jobs, below], self.quantiles[jobs, below + 1]
        # In this form, rounding cannot put a quantile out of order or past a limit.
        between: Floats = np.minimum(low + (high - low) * share, high)
        return between

    def around_estimate(self) -> Self:
        """Widens the quantiles until p10 to p90 holds the estimate, which stays where it is."""
        if self.quantiles is None:
            return self
        estimate = self.estimate[:, None]
        floors = np.where(REPORTED_LEVELS["p90"] <= LEVELS, estimate, 0)
        ceilings = np.where(REPORTED_LEVELS["p10"] >= LEVELS, estimate, np.inf)
        return replace(self, quantiles=np.clip(self.quantiles, floors, ceilings))

    def capped(self, limits: Floats) -> Self:
        assert self.quantiles is not None
        estimate, quantiles = np.minimum(self.estimate, limits), np.minimum(self.quantiles, limits[:, None])
        return replace(self, estimate=estimate, quantiles=quantiles, limits=limits)

    def share_below(self, amount: float | Floats) -> Floats:
        """Each job's probability of an amount at or under `amount`."""
        if self.quantiles is None:
            raise ValueError("a prediction of classes has no quantiles")
        amounts = np.broadcast_to(amount, len(self))
        passed = (self.quantiles <= amounts[:, None]).sum(axis=1)
        above, jobs = np.clip(passed, 1, len(LEVELS) - 1), np.arange(len(self))
        low, high = self.quantiles[jobs, above - 1], self.quantiles[jobs, above]
        share = (amounts - low) / np.where(high > low, high - low, 1.0)
        level = LEVELS[above - 1] + share * (LEVELS[above] - LEVELS[above - 1])
        return np.where(passed == 0, 0.0, np.where(passed == len(LEVELS), 1.0, level))

    def as_classes(self, target: Target) -> Self:
        """Turns a prediction of the amount behind a class target into one of its classes."""
        below = np.column_stack([self.share_below(edge) for edge in target.edges])
        probabilities = np.diff(below, axis=1, prepend=0.0, append=1.0)
        estimate = target.classes(self.estimate).astype(np.float64)
        return replace(self, estimate=estimate, quantiles=None, probabilities=probabilities)

    def columns(self) -> dict[str, Any]:
        """`predicted`, `p10`, `p50` and `p90`. For classes these are classes, and the probabilities follow."""
        if self.probabilities is None:
            return {"predicted": self.estimate} | {
                name: self.quantile(at) for name, at in REPORTED_LEVELS.items()
            }
        reached = self.probabilities.cumsum(axis=1)
        return (
            {"predicted": self.estimate.astype(np.int64)}
            | {name: (reached < at).sum(axis=1) + 1 for name, at in REPORTED_LEVELS.items()}
            | {f"class_{number}_probability": self.probabilities[:, number - 1] for number in CLASSES}
        )

    def take(self, rows: Rows | Mask | slice) -> Self:
        parts = {name: part[rows] for name, part in vars(self).items() if part is not None}
        return type(self)(**parts)

    @classmethod
    def join(cls, batches: Sequence[Self]) -> Self:
        """Keeps the parts that every batch has."""
        joined: dict[str, Any] = {}
        for field in fields(cls):
            parts = [getattr(batch, field.name) for batch in batches]
            joined[field.name] = None if any(part is None for part in parts) else np.concatenate(parts)
        return cls(**joined)
