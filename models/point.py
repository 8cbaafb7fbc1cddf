"""Quantiles for a model that gives only a point: they come from its past errors."""

from abc import abstractmethod
from pathlib import Path
from typing import Any

import numpy as np

from jobcast.features.history import Examples, History, Queries
from jobcast.jobs import Floats
from jobcast.models.contract import Model
from jobcast.prediction import LEVELS, Prediction
from jobcast.targets import RUNTIME


class PointModel(Model):
    _error_quantiles: Floats = np.zeros(len(LEVELS))

    @abstractmethod
    def _points(self, queries: Queries, history: History) -> Floats: ...

    def _errors(self, examples: Examples, points: Floats) -> Floats:
        return self.target.to_log(examples.amounts) - self.target.to_log(points)

    def _learn_spread(self, errors: Floats) -> None:
        """`errors` are of jobs that the model had not learned from when it predicted them."""
        self._error_quantiles = np.quantile(errors, LEVELS)

    def _predict(self, queries: Queries, history: History) -> Prediction:
        points = self._points(queries, history)
        shifted = self.target.from_log(self.target.to_log(points)[:, None] + self._error_quantiles)
        # No error must mean the point itself, which the round trip through logarithms does not promise.
        quantiles = np.where(self._error_quantiles == 0, points[:, None], shifted)
        if self.target is RUNTIME:
            limit = queries.jobs.requested_seconds
            quantiles = np.fmin(quantiles, np.where(limit > 0, np.maximum(limit, points), np.nan)[:, None])
        return Prediction(points, np.maximum.accumulate(quantiles, axis=1))

    def _save(self, folder: Path) -> dict[str, Any]:
        return {"error_quantiles": self._error_quantiles.tolist()}

    def _load(self, folder: Path, state: dict[str, Any]) -> None:
        self._error_quantiles = np.array(state["error_quantiles"])
