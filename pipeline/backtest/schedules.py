"""What a site would gain: its logged jobs, rescheduled under other policies and other estimates."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from jobcast import progress
from jobcast.errors import JobcastError
from jobcast.features.history import History
from jobcast.files import replacing
from jobcast.forecasting.draws import QueuePredictions, draw, fastest
from jobcast.ingest.writing import write_csv
from jobcast.jobs import Floats, runtime_seconds
from jobcast.models.contract import DEFAULT_RUNTIME_SECONDS, requested
from jobcast.models.families import families_of, family_named
from jobcast.pipeline.backtest.estimates import read_estimates
from jobcast.pipeline.backtest.hindcast import Hindcaster
from jobcast.pipeline.forecast.site import Site, forecast_targets, has_io
from jobcast.prediction import Prediction
from jobcast.settings.training import TrainingSettings
from jobcast.simulation.bandwidth import Minutes, fit_threshold, true_bandwidth
from jobcast.simulation.cluster import needs_of
from jobcast.simulation.engine import simulate
from jobcast.simulation.schedules import io_shares, logged_workload, measure_schedule, scheduling_estimate
from jobcast.simulation.workload import POLICIES, policy_named
from jobcast.targets import IO_TARGETS, RUNTIME

# With a request or a file for the runtimes, bandwidth still has to be guessed somehow.
PLAIN_IO_MODEL = "last2"
BANDWIDTH_DRAWS = 25
RUNTIME_MODELS = tuple(families_of(RUNTIME))


@dataclass(frozen=True)
class Schedule:
    policy: str
    estimates: str
    figures: dict[str, float]
    jobs: pd.DataFrame


@dataclass(frozen=True)
class Comparison:
    """`logged` is what the site's own scheduler did with the same jobs."""

    capacity_cpus: int
    io_limit_bytes_per_second: float | None
    logged: dict[str, float]
    schedules: list[Schedule]
    notes: list[str]

    def to_json(self) -> dict[str, Any]:
        schedules = [{"policy": s.policy, "estimates": s.estimates} | s.figures for s in self.schedules]
        return vars(self) | {"schedules": schedules}


def compare_schedules(
    site: Site, policies: Sequence[str], estimates: Sequence[str], training: TrainingSettings
) -> Comparison:
    """With no `policies`, all that apply. An estimate is `request`, `actual`, a model, or a file."""
    estimator = _Estimator(site, training)
    ran, cluster, limit = estimator.ran, estimator.cluster, _io_limit(site)
    chosen = [*map(policy_named, policies)] or [p for p in POLICIES.values() if limit or not p.counts_io]
    if limit is None and any(policy.counts_io for policy in chosen):
        raise JobcastError(f"io-aware needs the bytes that jobs read or wrote, and {site.name} has too few.")
    for name in estimates:
        if name not in ("actual", *RUNTIME_MODELS) and not Path(name).exists():
            raise JobcastError(
                f"{name!r} is neither a file of job_id,predicted nor one of: actual, {', '.join(RUNTIME_MODELS)}."
            )
    schedules = []
    for name in estimates:
        rates = (
            estimator.bandwidth(name) if any(policy.counts_io for policy in chosen) else np.zeros(len(ran))
        )
        shares = io_shares(rates, limit, site.settings.isolate_heavy_jobs)
        workload = logged_workload(ran, cluster, estimator.runtimes(name), shares)
        for policy in chosen:
            with progress.stage(f"Scheduling under {policy.name} with {name}"):
                starts = simulate(workload, policy)
            columns = {
                "job_id": ran["job_id"],
                "wait_seconds": starts - workload.jobs["release"],
                "policy": policy.name,
                "estimates": name,
                "submit": ran["submit"],
                "eligible": workload.jobs["release"],
                "start": starts,
                "end": starts + workload.jobs["runtime"],
                "cpus": workload.jobs["cpus"],
                "estimate_seconds": workload.jobs["estimate"],
            }
            figures = measure_schedule(ran, workload, starts, limit)
            schedules.append(Schedule(policy.name, name, figures, pd.DataFrame(columns)))
    logged = measure_schedule(ran, workload, ran["start"].to_numpy(), limit)
    if never := max(schedule.figures["never_started"] for schedule in schedules):
        estimator.notes.append(
            f"{never:,} jobs never start, because they are too large or too long for the cluster's description."
        )
    return Comparison(cluster.cpus, limit, logged, schedules, estimator.notes)


def write_schedules(schedules: Sequence[Schedule], path: Path) -> None:
    table = pd.concat([schedule.jobs for schedule in schedules], ignore_index=True)
    with replacing(path) as draft, draft.open("w", encoding="utf-8", newline="") as file:
        write_csv(table, file)


class _Estimator:
    def __init__(self, site: Site, training: TrainingSettings) -> None:
        self._history, self._training = History(site.jobs), training
        self._rows = np.flatnonzero(self._history.end >= self._history.start)
        if not len(self._rows):
            raise JobcastError(
                f"No job of {site.name} has both a start and an end, so none can be scheduled."
            )
        self.ran = self._history.table.take(self._rows).reset_index(drop=True)
        self.cluster = site.cluster(site.jobs)
        cpus = needs_of(self._history.jobs, self.cluster).cpus[self._rows]
        self._machine_share = cpus / self.cluster.cpus
        self.notes: list[str] = []
        self._replayed: dict[tuple[str, str], Prediction] = {}

    def runtimes(self, name: str) -> Floats:
        asked = requested(RUNTIME, self._history.jobs, DEFAULT_RUNTIME_SECONDS)[self._rows]
        if name == "actual":
            return runtime_seconds(self.ran)
        if name in RUNTIME_MODELS:
            if name == "request":
                return asked
            runtime = self._predict(name, "runtime")
            if family_named(name).is_baseline:
                return runtime.estimate
            return scheduling_estimate(runtime, self._machine_share)
        given = read_estimates(Path(name), self._history.jobs.job_id[self._rows])
        if missing := int(np.isnan(given).sum()):
            self.notes.append(f"{name} has no estimate for {missing:,} jobs, which keep their request.")
        return np.where(np.isnan(given), asked, given)

    def bandwidth(self, name: str) -> Floats:
        if name == "actual":
            moved: Floats = self.ran[list(IO_TARGETS)].sum(axis=1).to_numpy()
            return moved / np.maximum(self.runtimes(name), 1)
        family = name if name in RUNTIME_MODELS and name != "request" else PLAIN_IO_MODEL
        history, jobs = self._history, self._history.jobs.take(self._rows)
        whole = {target: self._predict(family, target) for target in forecast_targets(self.ran)}
        predictions = QueuePredictions.of(whole, whole["runtime"].take(slice(0)), np.zeros(len(jobs)))
        rng = np.random.default_rng(self._training.seed)
        drawn = draw(predictions, jobs, rng, BANDWIDTH_DRAWS, None, fastest(history.table, jobs.submit))
        rates: Floats = np.median(drawn.io.sum(axis=0) / drawn.runtime, axis=0)
        return rates

    def _predict(self, family: str, target: str) -> Prediction:
        if (family, target) not in self._replayed:
            # As in the published comparisons of schedules, the scheduler knows at once how its jobs ended.
            hindcaster = Hindcaster(self._history, family, self._training, lag_seconds=0)
            self._replayed[family, target] = hindcaster.at_submission(target, self._rows)
        return self._replayed[family, target]


def _io_limit(site: Site) -> float | None:
    """A comparison of policies is no forecast, so its threshold may be fitted to the whole log."""
    if not has_io(site.jobs):
        return None
    minutes = Minutes.between(site.jobs["start"].min(), site.latest)
    fitted = fit_threshold(true_bandwidth(site.jobs, site.series, minutes))
    return site.settings.threshold_bytes_per_second or fitted
