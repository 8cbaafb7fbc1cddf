"""How near simulated waits come to the logged ones: in their mean, in their distribution, and job by job."""

from dataclasses import asdict, dataclass
from typing import Any, Literal, Self

import numpy as np

from jobcast.jobs import Floats
from jobcast.targets import WAIT
from jobcast.units import format_duration

Verdict = Literal["near", "far", "unknown"]

NEAR_MEAN_FACTOR, NEAR_P90_FACTOR = 1.5, 2.0
NEAR_CORRELATION, NEAR_ACCURACY = 0.5, 0.9
# Added to both means, so that one second against ten is no tenfold miss.
_MEAN_SLACK_SECONDS = 60
# Below this share of the logged mean wait, the simulation lacks most of what makes jobs wait.
HARDLY_QUEUES = 0.1


@dataclass(frozen=True)
class Waits:
    mean_seconds: float
    median_seconds: float
    p90_seconds: float
    p99_seconds: float

    @classmethod
    def of(cls, waits: Floats) -> Self:
        return cls(float(waits.mean()), *np.quantile(waits, [0.5, 0.9, 0.99]).tolist())


@dataclass(frozen=True)
class Nearness:
    """Over the `jobs` that start in the simulation. The last three figures are of log(wait + 600 s).

    `accuracy` is the mean relative accuracy of a job's wait. `distribution_gap` is the Wasserstein distance.
    """

    jobs: int
    logged: Waits
    simulated: Waits
    accuracy: float
    correlation: float
    distribution_gap: float

    @classmethod
    def of(cls, simulated: Floats, logged: Floats) -> Self | None:
        started = np.isfinite(simulated)
        if not started.any():
            return None
        simulated, logged = simulated[started], logged[started]
        ours, theirs = np.log(simulated + WAIT.slack), np.log(logged + WAIT.slack)
        both_vary = np.ptp(ours) > 0 and np.ptp(theirs) > 0
        return cls(
            len(logged),
            Waits.of(logged),
            Waits.of(simulated),
            accuracy=float(np.exp(-np.abs(ours - theirs)).mean()),
            correlation=float(np.corrcoef(ours, theirs)[0, 1]) if both_vary else 0.0,
            distribution_gap=float(np.abs(np.sort(ours) - np.sort(theirs)).mean()),
        )

    @property
    def distance(self) -> float:
        """What a fit lowers. Agreement job by job counts most, since any wrong cap can mend the mean."""
        return 1 - self.correlation + (self.distribution_gap + float(np.log(self._mean_factor))) / 4

    @property
    def verdict(self) -> Verdict:
        if not self.logged.mean_seconds:
            return "unknown"
        p90_factor = _factor(self.simulated.p90_seconds, self.logged.p90_seconds, WAIT.slack)
        same_jobs_wait = self.correlation >= NEAR_CORRELATION or self.accuracy >= NEAR_ACCURACY
        is_near = self._mean_factor <= NEAR_MEAN_FACTOR and p90_factor <= NEAR_P90_FACTOR and same_jobs_wait
        return "near" if is_near else "far"

    @property
    def hardly_queues(self) -> bool:
        return (
            self.verdict == "far" and self.simulated.mean_seconds < HARDLY_QUEUES * self.logged.mean_seconds
        )

    @property
    def _mean_factor(self) -> float:
        return _factor(self.simulated.mean_seconds, self.logged.mean_seconds, _MEAN_SLACK_SECONDS)

    def sentence(self) -> str:
        if self.verdict == "unknown":
            return (
                "The log has no waits, so the simulation cannot be checked against it. Its jobs may arrive when "
                "they really started, which makes a queue look shorter than it was."
            )
        simulated, logged = (format_duration(each.mean_seconds) for each in (self.simulated, self.logged))
        figures = (
            f"over {self.jobs:,} jobs its mean wait is {simulated}, against {logged} logged, "
            f"and job by job the correlation is {self.correlation:.2f}"
        )
        if self.verdict == "near":
            return f"The simulation is near the log: {figures}."
        trust = (
            "It hardly queues, so even the relative changes say little about this site."
            if self.hardly_queues
            else "So compare simulations only with each other, and never with the logged waits."
        )
        return f"The simulation is far from the log: {figures}. {trust}"

    def to_json(self) -> dict[str, Any]:
        return {"verdict": self.verdict} | asdict(self)


def _factor(one: float, other: float, slack: float) -> float:
    return (max(one, other) + slack) / (min(one, other) + slack)
