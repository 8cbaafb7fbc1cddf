"""The answers that a site has without jobcast. Every score stands beside theirs."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from jobcast.features.history import Examples, History, Queries
from jobcast.jobs import Floats
from jobcast.models.contract import RefitSchedule, requested, typical
from jobcast.models.point import PointModel
from jobcast.prediction import LEVELS, Prediction
from jobcast.targets import MIN_JOBS, RUNTIME

WAIT_EDGES = (60, 600, 3_600, 6 * 3_600)


class Baseline(PointModel):
    """A fit learns only the site's median and the spread of the errors."""

    is_baseline = True
    refit_schedule = RefitSchedule(every=100, window=5_000, growth=0.02)
    _learned_typical: float

    @property
    def _typical(self) -> float:
        return self._learned_typical if self.fitted else typical(self.target)

    def _fit(self, examples: Examples, history: History) -> None:
        self._learned_typical, self.fitted = typical(self.target, examples), True
        self._learn_spread(self._errors(examples, self._points(self._asked(examples, history), history)))

    def _asked(self, examples: Examples, history: History) -> Queries:
        """The questions whose errors give the spread."""
        return examples.queries

    def _save(self, folder: Path) -> dict[str, Any]:
        return super()._save(folder) | {"typical": self._learned_typical}

    def _load(self, folder: Path, state: dict[str, Any]) -> None:
        super()._load(folder, state)
        self._learned_typical = state["typical"]


class Request(Baseline):
    """What the user asked for. Where nothing was asked: 600 s, or the site's median of other amounts."""

    name = "request"

    def _points(self, queries: Queries, history: History) -> Floats:
        return requested(self.target, queries.jobs, self._typical)


class LastTwo(Baseline):
    """The mean of the user's last two finished jobs; a runtime is capped at the request."""

    name = "last2"

    def _asked(self, examples: Examples, history: History) -> Queries:
        """A job that was submitted before any of its user's had ended is asked about as it ends.

        At submission its answer was the request, whose error says nothing of a mean of two jobs. At a new
        site, that can be every job.
        """
        queries = examples.queries
        first = np.isnan(history.latest_of_user(queries, self.target, 1)[:, 0])
        return replace(queries, as_of=np.where(first, examples.end, queries.as_of))

    def _points(self, queries: Queries, history: History) -> Floats:
        latest = history.latest_of_user(queries, self.target, 2)
        known = np.isfinite(latest).sum(axis=1)
        mean = np.nansum(latest, axis=1) / np.maximum(known, 1)
        if self.target is not RUNTIME:
            return np.where(known > 0, mean, self._typical)
        capped = np.minimum(mean, requested(RUNTIME, queries.jobs, np.inf))
        return np.where(known > 0, capped, requested(RUNTIME, queries.jobs, self._typical))


class WaitBaseline(Baseline):
    """A point of an hour is not wrong by the same factor as one of a second, so each range has its own spread."""

    # Waits come in waves, and a few thousand jobs may hold only one.
    refit_schedule = replace(Baseline.refit_schedule, window=50_000)
    _spreads: Floats = np.zeros((len(WAIT_EDGES) + 1, len(LEVELS)))

    def _fit(self, examples: Examples, history: History) -> None:
        points, slack = self._points(examples.queries, history), self.target.slack
        ratios, ranges = (examples.amounts + slack) / (points + slack), np.searchsorted(WAIT_EDGES, points)
        own = [ratios[ranges == number] for number in range(len(WAIT_EDGES) + 1)]
        self._spreads = np.array(
            [np.quantile(part if len(part) >= MIN_JOBS else ratios, LEVELS) - 1 for part in own]
        )

    def _predict(self, queries: Queries, history: History) -> Prediction:
        points = self._points(queries, history)
        spreads = (points + self.target.slack)[:, None] * self._spreads[np.searchsorted(WAIT_EDGES, points)]
        return Prediction(points, np.maximum(points[:, None] + spreads, 0))

    def _save(self, folder: Path) -> dict[str, Any]:
        return {"spreads": self._spreads.tolist()}

    def _load(self, folder: Path, state: dict[str, Any]) -> None:
        self._spreads = np.array(state["spreads"])


class NoWait(WaitBaseline):
    """The job starts at once."""

    name = "no_wait"

    def _points(self, queries: Queries, history: History) -> Floats:
        return np.zeros(len(queries))


class LastWait(WaitBaseline):
    """The wait of the user's last job to start; none for a user's first."""

    name = "last_wait"

    def _points(self, queries: Queries, history: History) -> Floats:
        return np.nan_to_num(history.latest_of_user(queries, self.target, 1)[:, 0])
