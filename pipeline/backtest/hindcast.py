"""What a model would have said of a site's past jobs, knowing at each moment only what had happened by then."""

from dataclasses import dataclass

import numpy as np

from jobcast import progress
from jobcast.features.history import History, Queries
from jobcast.forecasting.draws import QueuePredictions
from jobcast.jobs import Floats, Rows
from jobcast.models.contract import Model
from jobcast.models.replay import BATCH_JOBS, replay
from jobcast.pipeline.forecast.site import forecast_targets
from jobcast.pipeline.training.contest import new_model
from jobcast.prediction import Prediction
from jobcast.settings.training import TrainingSettings
from jobcast.targets import TARGETS


@dataclass(frozen=True)
class Hindcaster:
    history: History
    family: str
    settings: TrainingSettings

    @property
    def targets(self) -> list[str]:
        return forecast_targets(self.history.table)

    def at_submission(self, target: str, rows: Rows) -> Prediction:
        model = self._model(target)
        return replay(model, self.history, rows, stage=self._stage(model)).prediction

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
        """The replay's schedule of refits, for questions that are asked later than the submission."""
        model, order = self._model(target), np.argsort(moments, kind="stable")
        queries = Queries(self.history.jobs.take(rows), moments, elapsed_seconds).take(order)
        submitted = np.searchsorted(self.history.jobs.submit, queries.as_of)
        batches, done = [model.predict(queries.take(slice(0)), self.history)], 0
        while done < len(queries):
            gap = max(model.refit_schedule.every, int(model.refit_schedule.growth * submitted[done]))
            stop = int(np.searchsorted(submitted, submitted[done] + gap))
            examples = self.history.examples(model.target, queries.as_of[done], model.refit_schedule.window)
            model.fit(examples, self.history)
            for first in range(done, stop, BATCH_JOBS):
                batch = queries.take(slice(first, min(first + BATCH_JOBS, stop)))
                batches.append(model.predict(batch, self.history))
            done = stop
            progress.report(f"{self._stage(model)}, later on", done, len(queries))
        return Prediction.join(batches).take(np.argsort(order))

    def _model(self, target: str) -> Model:
        return new_model(self.family, TARGETS[target], self.settings)

    def _stage(self, model: Model) -> str:
        return f"Replaying {model.name} for {model.target.label}"
