"""How forecasts of times and of bandwidth are scored, in a backtest and when a stored one has run out."""

from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np
from scipy.ndimage import maximum_filter1d

from jobcast.forecast import NO_IO
from jobcast.jobs import Floats, Mask
from jobcast.scores import relative_accuracy
from jobcast.targets import WAIT

if TYPE_CHECKING:
    from jobcast.forecasting.burst_scores import HourlyForecasts

WINDOWS_MINUTES = (1, 3, 5, 10, 15, 20, 30, 40, 50, 60)
# A scheduler takes a moment to start even a job that need not wait, so a time this near its range is in it.
SLACK_SECONDS = 60
TOO_LITTLE_IO = (
    "The forecast of bursts cannot be judged, since too little traffic is known for the time in which the jobs "
    "ran. Ingest jobs and traffic of the same days."
)

Figures = dict[str, float]
Part = Literal["turnaround", "bursts"]


def finite(figures: dict[str, Any], prefix: str = "") -> Figures:
    """A figure that had nothing to be measured on is left out."""
    return {prefix + name: np.asarray(value).item() for name, value in figures.items() if np.isfinite(value)}


def mean(values: Floats | Mask) -> float:
    return float(np.mean(values)) if np.size(values) else np.nan


def median(values: Floats) -> float:
    return float(np.median(values)) if np.size(values) else np.nan


def accuracy_figures(actual: Floats, predicted: Floats, prefix: str = "") -> Figures:
    accuracy = relative_accuracy(actual, predicted)
    return finite({"mean_accuracy": mean(accuracy), "median_accuracy": median(accuracy)}, prefix)


def coverage(actual: Floats, low: Floats, high: Floats, slack: float = SLACK_SECONDS) -> float:
    return mean((low - slack <= actual) & (actual <= high + slack))


@dataclass(frozen=True)
class Turnarounds:
    """Seconds from each job's submission. `waits` and `turnarounds` have the columns p10, p50 and p90.

    `unchanged` supposes that the job waits as long as the last one to start, and `by_request` that every job runs
    for its request. In both, the job then runs for its own: one of `requests`.
    """

    actual_wait: Floats
    actual: Floats
    unchanged: Floats
    by_request: Floats
    requests: Floats
    waits: Floats
    turnarounds: Floats

    def figures(self) -> Figures:
        waits = {
            "wait_accuracy": self.waits[:, 1],
            "request_wait_accuracy": self.by_request - self.requests,
            "unchanged_wait_accuracy": self.unchanged - self.requests,
        }
        return finite(
            {
                "jobs": len(self.actual),
                **accuracy_figures(self.actual, self.turnarounds[:, 1]),
                **accuracy_figures(self.actual, self.by_request, "request_"),
                **accuracy_figures(self.actual, self.unchanged, "unchanged_"),
                "coverage": coverage(self.actual, self.turnarounds[:, 0], self.turnarounds[:, 2]),
                "wait_coverage": coverage(self.actual_wait, self.waits[:, 0], self.waits[:, 2]),
                **{name: mean(WAIT.accuracy(self.actual_wait, own)) for name, own in waits.items()},
                "wait_mean_error_seconds": mean(np.abs(self.actual_wait - self.waits[:, 1])),
            }
        )

    @property
    def winner(self) -> str:
        """By mean accuracy."""
        figures, prefixes = self.figures(), {"forecast": "", "request": "request_", "unchanged": "unchanged_"}
        return max(prefixes, key=lambda method: figures[f"{prefixes[method]}mean_accuracy"])

    def verdict(self) -> str:
        figures = self.figures()
        ours, requests, unchanged = (
            f"{100 * figures[f'{prefix}mean_accuracy']:.0f} %" for prefix in ("", "request_", "unchanged_")
        )
        outcome = "beat both simple rules" if self.winner == "forecast" else "lost to a simple rule"
        return (
            f"The turnaround forecast {outcome}. On {figures['jobs']:,} jobs it was {ours} accurate, against "
            f'{requests} for the users\' requests and {unchanged} for "nothing changes".'
        )


@dataclass(frozen=True)
class MinuteForecasts:
    """Forecasts of bandwidth beside what happened, NaN if that is not known. Minutes run along the last axis.

    `unchanged` is the bandwidth when the forecast was made, and `base_rate` the past's share of bursts.
    """

    actual: Floats
    threshold: Floats
    p10: Floats
    p50: Floats
    p90: Floats
    probability: Floats
    unchanged: Floats
    base_rate: Floats
    scored_minutes: int | None = None

    def first(self, minutes: int) -> Self:
        """Scores only the first minutes of each forecast, though a window may still reach past them."""
        return replace(self, scored_minutes=minutes)

    @property
    def scored(self) -> Mask:
        return np.isfinite(self.actual) & (np.arange(self.actual.shape[-1]) < (self.scored_minutes or np.inf))

    @property
    def busy(self) -> Mask:
        """Accuracy and coverage leave out the idle minutes, which are easy to get right."""
        return self.scored & (self.actual > 0)

    def figures(self, least_probability: float) -> Figures:
        scored, busy, bursting = self.scored, self.busy, self.actual > self.threshold

        def brier(probability: Floats | Mask) -> float:
            return mean(((probability - bursting.astype(np.float64)) ** 2)[scored])

        return finite(
            {
                "minutes": scored.sum(),
                "burst_minutes": (bursting & scored).sum(),
                **accuracy_figures(self.actual[busy], self.p50[busy]),
                **accuracy_figures(self.actual[busy], self.unchanged[busy], "unchanged_"),
                **self.detection(least_probability, 1),
                "coverage": coverage(self.actual[busy], self.p10[busy], self.p90[busy], slack=1),
                "brier": brier(self.probability),
                "unchanged_brier": brier(self.unchanged > self.threshold),
                "base_rate_brier": brier(self.base_rate),
            }
        )

    @property
    def winner(self) -> str:
        """By Brier score."""
        figures, prefixes = (
            self.figures(1),
            {"forecast": "", "unchanged": "unchanged_", "base_rate": "base_rate_"},
        )
        return min(prefixes, key=lambda method: figures[f"{prefixes[method]}brier"])

    def detection(self, least_probability: float, window_minutes: int) -> Figures:
        """A burst minute is caught, and a called one is right, if the other is within half the window of it."""

        def near(minutes: Mask) -> Mask:
            return np.asarray(
                maximum_filter1d(minutes, window_minutes // 2 * 2 + 1, axis=-1, mode="constant")
            )

        bursting, scored = self.actual > self.threshold, self.scored
        figures: Figures = {}
        calls = {"": self.probability >= least_probability, "unchanged_": self.unchanged > self.threshold}
        for prefix, called in calls.items():
            caught, right = near(called)[bursting & scored], near(bursting)[called & scored]
            figures |= finite({"sensitivity": mean(caught), "precision": mean(right)}, prefix)
        return figures


@dataclass(frozen=True)
class Backtest:
    """`turnarounds` go by where the truth comes from, and `io` by how much the forecast was told.

    `hourly` has the served forecasts of `io` again, with what is needed to score them by lead. `io_models` are
    the families for bytes, by target. A site that `has_traffic` may still have too little of it to be scored.
    """

    site: str
    model: str
    burst_probability: float
    turnarounds: dict[str, Turnarounds]
    io: dict[str, MinuteForecasts]
    wait_model: str | None = None
    hourly: "HourlyForecasts | None" = None
    only: Part | None = None
    io_models: dict[str, str] = field(default_factory=dict)
    has_traffic: bool = False

    def verdict(self) -> list[str]:
        """It is of the forecasts that are served. The tests with a simulated system or true times do not count."""
        lines = [self.turnarounds["logged"].verdict()] if "logged" in self.turnarounds else []
        if self.only == "turnaround":
            return lines
        if self.hourly:
            return lines + self.hourly.verdict()
        return [*lines, TOO_LITTLE_IO if self.has_traffic else NO_IO]

    def to_json(self) -> dict[str, Any]:
        least = self.burst_probability
        return {
            "site": self.site,
            "model": self.model,
            "wait_model": self.wait_model,
            "io_models": self.io_models,
            "burst_probability": least,
            "turnaround": {
                truth: test.figures() | {"winner": test.winner} for truth, test in self.turnarounds.items()
            },
            "io": {
                name: test.figures(least)
                | {"windows": [{"minutes": size} | test.detection(least, size) for size in WINDOWS_MINUTES]}
                | {"winner": test.winner}
                for name, test in self.io.items()
            },
            "bursts": self.hourly.to_json() if self.hourly else None,
            "verdict": self.verdict(),
        }
