"""What a model would have said of a site's past jobs, knowing at each moment only what had happened by then."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from jobcast import progress
from jobcast.features.history import History, Queries
from jobcast.jobs import Floats, Rows
from jobcast.models.contract import Model
from jobcast.models.families import family_named
from jobcast.models.replay import BATCH_JOBS, replay
from jobcast.pipeline.contest import new_model
from jobcast.prediction import Prediction
from jobcast.settings.training import TrainingSettings
from jobcast.targets import IO_TARGETS, TARGETS, lack


@dataclass(frozen=True)
class Hindcaster:
    """`families` names the model of each target that the site supports."""

    history: History
    families: dict[str, str]
    settings: TrainingSettings

    @classmethod
    def of(cls, history: History, family: str, settings: TrainingSettings) -> Self:
        family_named(family)
        targets = ["runtime", *(name for name in IO_TARGETS if not lack(TARGETS[name], history.table))]
        return cls(history, dict.fromkeys(targets, family), settings)

    def at_submission(self, target: str, rows: Rows) -> Prediction:
        model = self._model(target)
        return replay(model, self.history, rows, stage=self._stage(model)).prediction

    def at_moments(self, target: str, rows: Rows, moments: Floats, elapsed_seconds: Floats) -> Prediction:
        """The replay's rhythm of refits, for questions that are asked later than the submission."""
        model, order = self._model(target), np.argsort(moments, kind="stable")
        queries = Queries(self.history.jobs.take(rows), moments, elapsed_seconds).take(order)
        submitted = np.searchsorted(self.history.jobs.submit, queries.as_of)
        batches, done = [model.predict(queries.take(slice(0)), self.history)], 0
        while done < len(queries):
            gap = max(model.rhythm.every, int(model.rhythm.growth * submitted[done]))
            stop = int(np.searchsorted(submitted, submitted[done] + gap))
            examples = self.history.examples(model.target, queries.as_of[done], model.rhythm.window)
            model.fit(examples, self.history)
            for first in range(done, stop, BATCH_JOBS):
                batch = queries.take(slice(first, min(first + BATCH_JOBS, stop)))
                batches.append(model.predict(batch, self.history))
            done = stop
            progress.report(f"{self._stage(model)}, later on", done, len(queries))
        return Prediction.join(batches).take(np.argsort(order))

    def _model(self, target: str) -> Model:
        return new_model(self.families[target], TARGETS[target], self.settings)

    def _stage(self, model: Model) -> str:
        return f"Replaying {model.name} for {model.target.label}"
