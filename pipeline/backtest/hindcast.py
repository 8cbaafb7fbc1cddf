"""What a model would have said of a site's past jobs, knowing at each moment only what had happened by then."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from jobcast.features.history import History, Queries
from jobcast.forecasting.draws import QueuePredictions
from jobcast.forecasting.starts import Waits
from jobcast.jobs import Floats, Mask, Rows
from jobcast.models.contract import Model, RefitSchedule
from jobcast.models.replay import predict_in_order, replay
from jobcast.pipeline.forecast.site import forecast_targets
from jobcast.pipeline.training.contest import new_model
from jobcast.prediction import Prediction
from jobcast.settings.training import TrainingSettings
from jobcast.targets import IO_TARGETS, TARGETS, WAIT


@dataclass(frozen=True)
class Asked:
    """Questions about `rows` of a history, in any order. `elapsed_seconds` is as in `Queries`."""

    rows: Rows
    moments: Floats
    requested_seconds: Floats
    elapsed_seconds: Floats

    @classmethod
    def unstarted(cls, history: History, rows: Rows, moments: Floats) -> Self:
        return cls(rows, moments, history.jobs.requested_seconds[rows], np.zeros(len(rows)))

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        return cls(*map(np.concatenate, zip(*(vars(part).values() for part in parts), strict=True)))

    def take(self, rows: Rows | Mask) -> Self:
        return type(self)(*(part[rows] for part in vars(self).values()))


@dataclass(frozen=True)
class Hindcaster:
    """The models learn of each event `lag_seconds` after it happens. `wait_family` stands for the champion.

    `io_families` replace `family` for some kinds of bytes. Without a `refit_schedule`, each model is refitted at
    its own rhythm.
    """

    history: History
    family: str
    settings: TrainingSettings
    lag_seconds: float
    wait_family: str | None = None
    refit_schedule: RefitSchedule | None = None
    io_families: Mapping[str, str] = field(default_factory=dict)

    @property
    def targets(self) -> list[str]:
        return forecast_targets(self.history.table)

    def at_submission(self, target: str, rows: Rows) -> Prediction:
        model = self._model(target)
        if target in IO_TARGETS:
            return self.at_moments(
                target, Asked.unstarted(self.history, rows, self.history.jobs.submit[rows])
            )
        return replay(
            model, self.history, rows, self.refit_schedule, self.lag_seconds, self._stage(model)
        ).prediction

    def predictions(self, asked: Asked, io_targets: Sequence[str] = ()) -> QueuePredictions:
        """Of each job at a moment when it was waiting or running."""
        size, elapsed = len(asked.rows), asked.elapsed_seconds
        unstarted = replace(asked, elapsed_seconds=np.zeros(size))
        whole = {target: self.at_moments(target, unstarted) for target in io_targets}
        both = self.at_moments("runtime", Asked.join([unstarted, asked.take(elapsed > 0)]))
        whole["runtime"] = both.take(slice(size))
        return QueuePredictions.of(whole, both.take(slice(size, None)), elapsed)

    def waits(self, asked: Asked) -> Waits | None:
        if self.wait_family is None or not len(asked.rows):
            return None
        return Waits(
            self.wait_family, asked.moments - asked.elapsed_seconds, self.at_moments(WAIT.name, asked)
        )

    def at_moments(self, target: str, asked: Asked) -> Prediction:
        """For questions that may be asked later than the submission."""
        model, order = self._model(target), np.argsort(asked.moments, kind="stable")
        asked = asked.take(order)
        jobs = replace(self.history.jobs.take(asked.rows), requested_seconds=asked.requested_seconds)
        if model.target is WAIT:
            jobs = replace(jobs, submit=asked.moments - asked.elapsed_seconds)
        queries = Queries(jobs, asked.moments - self.lag_seconds, asked.elapsed_seconds)
        submitted = np.searchsorted(self.history.jobs.submit, asked.moments)
        stage = f"{self._stage(model)}, after submission"
        prediction, _ = predict_in_order(
            model,
            self.history,
            queries,
            submitted,
            self.refit_schedule,
            self.lag_seconds,
            stage,
            outcomes=True,
        )
        return prediction.take(np.argsort(order))

    def _model(self, target: str) -> Model:
        family = self.wait_family if target == WAIT.name else self.io_families.get(target)
        return new_model(family or self.family, TARGETS[target], self.settings)

    def _stage(self, model: Model) -> str:
        return f"Replaying {model.name} for {model.target.label}"
