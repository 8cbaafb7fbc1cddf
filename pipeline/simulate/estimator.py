"""The runtimes and bandwidths that a simulated scheduler expects of a log's jobs."""

from collections.abc import Collection
from pathlib import Path

import numpy as np

from jobcast.errors import JobcastError
from jobcast.features.history import History
from jobcast.forecasting.draws import QueuePredictions, draw, fastest
from jobcast.jobs import Floats, runtime_seconds
from jobcast.models.backfill import as_soft_limits, limits_set, soft_limits
from jobcast.models.contract import DEFAULT_RUNTIME_SECONDS, requested
from jobcast.models.families import families_of
from jobcast.pipeline.backtest.estimates import read_estimates
from jobcast.pipeline.backtest.hindcast import Hindcaster
from jobcast.pipeline.forecast.site import Site, forecast_targets
from jobcast.prediction import Prediction
from jobcast.settings.training import TrainingSettings
from jobcast.simulation.cluster import needs_of
from jobcast.simulation.schedules import scheduling_estimate
from jobcast.simulation.workload import Policy
from jobcast.targets import IO_TARGETS, RUNTIME

# With a request or a file for the runtimes, bandwidth still has to be guessed somehow.
PLAIN_IO_MODEL = "last2"
BANDWIDTH_DRAWS = 25
RUNTIME_MODELS = tuple(families_of(RUNTIME))


class Estimator:
    """An estimate is named `request`, `actual`, or after a model or a file. `ran` has the jobs that ran."""

    def __init__(self, site: Site, training: TrainingSettings, soft_partitions: Collection[str] = ()) -> None:
        self._history, self._training, self._soft_partitions = History(site.jobs), training, soft_partitions
        self._rows = np.flatnonzero(self._history.end >= self._history.start)
        if not len(self._rows):
            raise JobcastError(
                f"No job of {site.name} has both a start and an end, so none can be scheduled."
            )
        self.ran = self._history.table.take(self._rows).reset_index(drop=True)
        self.cluster = site.cluster(site.jobs)
        cpus = needs_of(self._history.jobs, self.cluster).cpus[self._rows]
        self._machine_share = cpus / self.cluster.cpus
        self.requests = requested(RUNTIME, self._history.jobs, DEFAULT_RUNTIME_SECONDS)[self._rows]
        self._files: dict[str, Floats] = {}
        self.notes: list[str] = []
        self._replayed: dict[tuple[str, str], Prediction] = {}

    def check(self, name: str) -> None:
        if name not in ("actual", *RUNTIME_MODELS) and not Path(name).exists():
            raise JobcastError(
                f"{name!r} is neither a file of job_id,predicted nor one of: actual, {', '.join(RUNTIME_MODELS)}."
            )

    def runtimes(self, name: str, policy: Policy) -> Floats:
        if name == "request":
            return self.requests
        if policy.soft_limits:
            soft = self._soft_limits(name)
            return limits_set(soft, self.ran, self.requests, policy.poll_seconds, self._soft_partitions)
        if name == "actual":
            return runtime_seconds(self.ran)
        if name in RUNTIME_MODELS:
            return scheduling_estimate(self._predict(name, "runtime"), self._machine_share)
        return self._from_file(name)

    def bandwidth(self, name: str) -> Floats:
        if name == "actual":
            moved: Floats = self.ran[list(IO_TARGETS)].sum(axis=1).to_numpy()
            return moved / np.maximum(runtime_seconds(self.ran), 1)
        family = name if name in RUNTIME_MODELS and name != "request" else PLAIN_IO_MODEL
        history, jobs = self._history, self._history.jobs.take(self._rows)
        whole = {target: self._predict(family, target) for target in forecast_targets(self.ran)}
        predictions = QueuePredictions.of(whole, whole["runtime"].take(slice(0)), np.zeros(len(jobs)))
        rng = np.random.default_rng(self._training.seed)
        drawn = draw(predictions, jobs, rng, BANDWIDTH_DRAWS, None, fastest(history.table, jobs.submit))
        rates: Floats = np.median(drawn.io.sum(axis=0) / drawn.runtime, axis=0)
        return rates

    def _soft_limits(self, name: str) -> Floats:
        """The true runtimes go through the same rule as a model's. A file gives the limits themselves."""
        jobs = self._history.jobs.take(self._rows)
        if name == "actual":
            return soft_limits(Prediction(runtime_seconds(self.ran)), jobs, self.cluster)
        if name in RUNTIME_MODELS:
            return soft_limits(self._predict(name, "runtime"), jobs, self.cluster)
        return as_soft_limits(self._from_file(name), jobs.requested_seconds)

    def _from_file(self, name: str) -> Floats:
        if name not in self._files:
            given = read_estimates(Path(name), self._history.jobs.job_id[self._rows])
            if missing := int(np.isnan(given).sum()):
                self.notes.append(f"{name} has no estimate for {missing:,} jobs, which keep their request.")
            self._files[name] = np.where(np.isnan(given), self.requests, given)
        return self._files[name]

    def _predict(self, family: str, target: str) -> Prediction:
        if (family, target) not in self._replayed:
            # As in the published comparisons of schedules, the scheduler knows at once how its jobs ended.
            hindcaster = Hindcaster(self._history, family, self._training, lag_seconds=0)
            self._replayed[family, target] = hindcaster.at_submission(target, self._rows)
        return self._replayed[family, target]
