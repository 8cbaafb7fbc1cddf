"""Evalix's one-against-one SVM, in the two levels that the paper's conclusion asks for."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from jobcast.errors import JobcastError
from jobcast.features.history import Examples, History, Queries
from jobcast.models.contract import Model, RefitSchedule
from jobcast.models.svm.level import Inputs, Kernel, Level, best_kernel, inputs_of
from jobcast.prediction import Prediction
from jobcast.targets import Target

# The long history changes slowly, so its level is refitted only once this share of it is new.
STALE_SHARE = 0.1


class Svm(Model):
    """The recent level answers for inputs that it has seen, and the long one for the rest.

    `recent_jobs = 0` leaves the paper's single level.
    """

    name = "svm"
    refit_schedule = RefitSchedule(every=100, window=100_000, growth=0.005)
    defaults: ClassVar = {
        "kernel": "polynomial",
        "degree": 3,
        "gamma": 1.0,
        "cost": 2.0,
        "grid_search": False,
        "recent_jobs": 500,
        "max_rows": 2_500,
    }

    _levels: dict[str, Level]
    _recent_inputs: set[Inputs]
    _long_until: float

    def __init__(self, target: Target, seed: int = 0, options: Mapping[str, Any] | None = None) -> None:
        super().__init__(target, seed, options)
        if self.options["kernel"] not in ("polynomial", "rbf"):
            raise JobcastError(f"There is no kernel {self.options['kernel']!r}. Choose polynomial or rbf.")
        if not (self.options["cost"] and self.options["max_rows"]):
            raise JobcastError("The options cost and max_rows of svm must be above 0.")

    def _fit(self, examples: Examples, history: History) -> None:
        options = self.options
        classes = self.target.classes(examples.amounts).tolist()
        pairs = list(zip(inputs_of(examples.queries.jobs), classes, strict=True))
        if self.fitted:
            kernel = self._levels["long"].kernel
        elif options["grid_search"]:
            kernel = best_kernel(pairs, self.seed)
        else:
            kernel = Kernel(options["kernel"], options["degree"], options["gamma"], options["cost"])
        if not self.fitted or (examples.end > self._long_until).mean() >= STALE_SHARE:
            self._levels = {"long": Level.fit(pairs, kernel, options["max_rows"], self.seed)}
            self._long_until = float(examples.end[-1])
        recent = pairs[max(0, len(pairs) - options["recent_jobs"]) :]
        self._recent_inputs = {inputs for inputs, _ in recent}
        if recent:
            self._levels["recent"] = Level.fit(recent, kernel, options["max_rows"], self.seed)

    def _predict(self, queries: Queries, history: History) -> Prediction:
        asked = inputs_of(queries.jobs)
        answers = {
            inputs: self._levels["recent" if inputs in self._recent_inputs else "long"].probabilities(inputs)
            for inputs in set(asked)
        }
        probabilities = np.array([answers[inputs] for inputs in asked])
        return Prediction(probabilities.argmax(axis=1) + 1.0, probabilities=probabilities)

    def _save(self, folder: Path) -> dict[str, Any]:
        return {
            "levels": {name: level.save(folder / f"{name}.libsvm") for name, level in self._levels.items()},
            "recent_inputs": sorted(self._recent_inputs),
            "long_until": self._long_until,
        }

    def _load(self, folder: Path, state: dict[str, Any]) -> None:
        self._levels = {
            name: Level.load(folder / f"{name}.libsvm", own) for name, own in state["levels"].items()
        }
        self._recent_inputs = {Inputs(*inputs) for inputs in state["recent_inputs"]}
        self._long_until = state["long_until"]
