"""What a model would have said of a site's past jobs, knowing at each moment only what had happened by then."""

from dataclasses import dataclass

import numpy as np

from jobcast.features.history import History, Queries
from jobcast.forecasting.draws import QueuePredictions
from jobcast.jobs import Floats, Rows
from jobcast.models.contract import Model
from jobcast.models.replay import predict_in_order, replay
from jobcast.pipeline.forecast.site import forecast_targets
from jobcast.pipeline.training.contest import new_model
from jobcast.prediction import Prediction
from jobcast.settings.training import TrainingSettings
from jobcast.targets import TARGETS


@dataclass(frozen=True)
class Hindcaster:
    """The model learns of each event `lag_seconds` after it happens."""

    history: History
    family: str
    settings: TrainingSettings
    lag_seconds: float

    @property
    def targets(self) -> list[str]:
        return forecast_targets(self.history.table)

    def at_submission(self, target: str, rows: Rows) -> Prediction:
        model = self._model(target)
        return replay(model, self.history, rows, None, self.lag_seconds, self._stage(model)).prediction

    def predictions(self, rows: Rows, moments: Floats) -> QueuePredictions:
        """Of each job at a moment when it was waiting or running."""
        elapsed, unstarted = np.fmax(moments - self.history.start[rows], 0), np.zeros(len(rows))
        whole = {target: self.at_moments(target, rows, moments, unstarted) for target in self.targets[1:]}
        again = np.concatenate([np.arange(len(rows)), np.flatnonzero(elapsed)])
        both = self.at_moments(
            "runtime", rows[again], moments[again], np.append(unstarted, elapsed[elapsed > 0])
        )
        whole["runtime"] = both.take(slice(len(rows)))
        return QueuePredictions.of(whole, both.take(slice(len(rows), None)), elapsed)

    def at_moments(self, target: str, rows: Rows, moments: Floats, elapsed_seconds: Floats) -> Prediction:
        """For questions that are asked later than the submission, in any order."""
        model, order = self._model(target), np.argsort(moments, kind="stable")
        queries = Queries(self.history.jobs.take(rows), moments - self.lag_seconds, elapsed_seconds).take(
            order
        )
        submitted = np.searchsorted(self.history.jobs.submit, moments[order])
        stage = f"{self._stage(model)}, after submission"
        prediction, _ = predict_in_order(
            model, self.history, queries, submitted, None, self.lag_seconds, stage
        )
        return prediction.take(np.argsort(order))

    def _model(self, target: str) -> Model:
        return new_model(self.family, TARGETS[target], self.settings)

    def _stage(self, model: Model) -> str:
        return f"Replaying {model.name} for {model.target.label}"
