"""What every model family implements, and what all of them get for free."""

import json
import time
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from jobcast.advice import LIMITS
from jobcast.errors import JobcastError
from jobcast.features.history import Examples, History, Queries
from jobcast.jobs import Floats, Mask, Submissions
from jobcast.models.advising import advise
from jobcast.outcomes import OUTCOMES
from jobcast.prediction import LEVELS, Prediction
from jobcast.targets import IO_TARGETS, MIN_JOBS, RUNTIME, WAIT, Target

DEFAULT_RUNTIME_SECONDS = 600.0
MANIFEST = "model.json"
FORMAT_VERSION = 1
ENOUGH_OWN_JOBS = 3


@dataclass(frozen=True)
class RefitSchedule:
    """Refit after `every` submissions on the `window` latest finished jobs.

    With `growth`, the gap is at least that share of the jobs submitted so far, which suits a model that
    reads fresh history when it predicts and so ages slowly.
    """

    every: int = 100
    window: int = 500
    growth: float = 0.0


class Model(ABC):
    """One target's predictor. The same seed and data give the same answers, and nothing is pickled."""

    name: ClassVar[str]
    refit_schedule: ClassVar[RefitSchedule] = RefitSchedule()
    defaults: ClassVar[Mapping[str, Any]] = {}
    is_baseline: ClassVar[bool] = False
    reads_elapsed: ClassVar[bool] = False
    # It searches the history as it predicts. So its fit ages slowly, and it matters how much history is kept.
    searches_history: ClassVar[bool] = False

    def __init__(self, target: Target, seed: int = 0, options: Mapping[str, Any] | None = None) -> None:
        self.target, self.seed, self.fitted = target, seed, False
        self.options: dict[str, Any] = dict(self.defaults)
        for key, value in (options or {}).items():
            self.options[key] = self._checked_option(key, value)

    def fit(self, examples: Examples, history: History) -> None:
        """May be called again with later examples; a family is free to start from its last fit."""
        if len(examples):
            self._fit(examples, history)
            self.fitted = True

    def predict(
        self, queries: Queries, history: History, explain: bool = False, past_limit: bool = False
    ) -> Prediction:
        """Ordered quantiles that hold the estimate between p10 and p90, and `little_evidence`.

        A runtime is the whole job's, also for one that has already run for `elapsed_seconds`. It is within the
        job's limit unless the job has outlived that, or `past_limit` is set: a forecast needs the time that the
        scheduler takes to stop a job. A wait, too, is the whole one.
        """
        ready = len(queries) > 0 and (self.fitted or self.is_baseline)
        if ready:
            prediction = self._explain(queries, history) if explain else self._predict(queries, history)
        else:
            asked = requested(self.target, queries.jobs, typical(self.target))
            prediction = Prediction(asked, np.repeat(asked[:, None], len(LEVELS), axis=1))
        prediction = replace(prediction, little_evidence=self._little_evidence(prediction, queries, history))
        if self.target.is_class and prediction.probabilities is None:
            return prediction.as_classes(self.target)
        if np.isfinite(self.target.ceiling):
            prediction = replace(prediction.capped(np.full(len(queries), self.target.ceiling)), limits=None)
        has_elapsed = self.target in (RUNTIME, WAIT) and queries.elapsed_seconds.any()
        if has_elapsed and not (ready and self.reads_elapsed):
            prediction = given_elapsed(prediction, queries, is_limited=self.target is RUNTIME)
        if self.target is RUNTIME and not past_limit:
            limits = requested(RUNTIME, queries.jobs, np.inf)
            prediction = prediction.capped(np.where(queries.elapsed_seconds > limits, np.inf, limits))
        return prediction.around_estimate()

    def with_outcomes(self, prediction: Prediction, queries: Queries, history: History) -> Prediction:
        """Adds `outcomes` to its answer to `queries`, if that is of bytes."""
        if self.target.name not in IO_TARGETS:
            return prediction
        if not (len(queries) and len(history) and (self.fitted or self.is_baseline)):
            return replace(prediction, outcomes=np.zeros((len(queries), OUTCOMES, 3), dtype=np.float32))
        return replace(prediction, outcomes=self._outcomes(prediction, queries, history).astype(np.float32))

    def _outcomes(self, prediction: Prediction, queries: Queries, history: History) -> Floats:
        """The user's latest jobs, weighted by how near they are to the estimate.

        The wider the quantiles are, the less they say, and the more these jobs weigh in all.
        """
        target, rows = self.target, history.latest_rows(queries, self.target, OUTCOMES)
        runtimes, amounts = history.runtimes()[rows], history.amounts(target)[rows]
        low, high = (target.to_log(prediction.quantile(level))[:, None] for level in (0.1, 0.9))
        errors = (target.to_log(amounts) - target.to_log(prediction.estimate)[:, None]) / (
            0.1 + (high - low) / 2
        )
        weights = np.where(rows >= 0, 1 / (1 + errors**2) / (2 + np.arange(OUTCOMES)), 0)
        weights *= -np.expm1(low - high) / (weights.sum(axis=1, keepdims=True) + 1e-30)
        return np.where((rows >= 0)[:, :, None], np.stack([weights, runtimes, amounts], axis=-1), 0)

    def _little_evidence(self, prediction: Prediction, queries: Queries, history: History) -> Mask:
        """Too few jobs of the site, or of the job's user, had ended with the target known.

        It is counted in the history, so it needs nothing from a stored model. A family that has counted the
        user's jobs already may say so in its own `little_evidence`.
        """
        few_own = prediction.little_evidence
        if few_own is None:
            few_own = np.isnan(history.latest_of_user(queries, self.target, ENOUGH_OWN_JOBS)[:, -1])
        few_at_site = np.searchsorted(history.finished(self.target)[1], queries.as_of) < MIN_JOBS
        return few_own | few_at_site | (not self.fitted)

    def save(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        manifest = {
            "format": FORMAT_VERSION,
            "family": self.name,
            "target": self.target.name,
            "seed": self.seed,
            "options": self.options,
            "state": self._save(folder) if self.fitted else None,
        }
        (folder / MANIFEST).write_text(json.dumps(manifest))

    def restore(self, folder: Path, state: dict[str, Any] | None) -> None:
        if state is not None:
            self._load(folder, state)
            self.fitted = True

    @abstractmethod
    def _fit(self, examples: Examples, history: History) -> None:
        """There is at least one example."""

    @abstractmethod
    def _predict(self, queries: Queries, history: History) -> Prediction:
        """For a class target: either `probabilities`, or a prediction of the amount behind the classes."""

    def _explain(self, queries: Queries, history: History) -> Prediction:
        """The same answers, with the earlier jobs that they are based on, where the family can name them."""
        return self._predict(queries, history)

    @abstractmethod
    def _save(self, folder: Path) -> dict[str, Any]:
        """Writes what is large into `folder` and returns the rest, fit for JSON."""

    @abstractmethod
    def _load(self, folder: Path, state: dict[str, Any]) -> None: ...

    def _checked_option(self, key: str, value: Any) -> Any:
        if key not in self.defaults:
            known = ", ".join(self.defaults) or "none"
            raise JobcastError(f"The model {self.name} has no option {key!r}. Its options: {known}.")
        default = self.defaults[key]
        if isinstance(default, float) and type(value) is int:
            value = float(value)
        if type(value) is not type(default) or (isinstance(value, int | float) and value < 0):
            raise JobcastError(
                f"The option {key} of {self.name} takes a value like {default!r}, not {value!r}."
            )
        return value


def typical(target: Target, examples: Examples | None = None) -> float:
    """The answer for a job of which nothing is known."""
    if target is RUNTIME:
        return DEFAULT_RUNTIME_SECONDS
    return float(np.median(examples.amounts)) if examples else 0.0


def requested(target: Target, jobs: Submissions, otherwise: float) -> Floats:
    """What the submission itself claims of `target`. Asking for cores or GPUs claims that they will be busy."""
    if target is RUNTIME:
        asked = jobs.requested_seconds
    elif target.column in ("cpu_seconds", "gpu_busy_share"):
        asked = np.ones(len(jobs))
    elif target.column == "mem_max_node_bytes":
        asked = jobs.requested_memory_bytes / np.fmax(jobs.nodes, 1)
    elif target.column.startswith("mem_"):
        asked = jobs.requested_memory_bytes / (np.fmax(jobs.cpus, 1) if target.per_core else 1)
    else:
        asked = np.full(len(jobs), np.nan)
    return np.where(asked > 0, asked, otherwise)


def given_elapsed(prediction: Prediction, queries: Queries, is_limited: bool = True) -> Prediction:
    """Keeps the part of each running job's distribution that it has not outlived.

    A job that has outlived nearly all of it is taken to be at a random point of its life, which makes its
    median runtime twice its age, and to end by its limit. The same holds for a wait, which has no limit.
    """
    assert prediction.quantiles is not None
    elapsed = queries.elapsed_seconds
    outlived = prediction.share_below(elapsed)
    rest = np.column_stack([prediction.quantile(outlived + level * (1 - outlived)) for level in LEVELS])
    unforeseen = elapsed[:, None] / np.maximum(1 - LEVELS, 0.05)
    if is_limited:
        unforeseen = np.fmin(unforeseen, queries.jobs.requested_seconds[:, None])
    rest = np.maximum(np.where(outlived[:, None] > 0.99, unforeseen, rest), elapsed[:, None])
    later = replace(prediction, quantiles=np.where(elapsed[:, None] > 0, rest, prediction.quantiles))
    keep = (prediction.estimate > elapsed) | (elapsed == 0)
    return replace(later, estimate=np.where(keep, prediction.estimate, later.quantile(0.5)))


def check_answers(model: Model, history: History) -> None:
    """A test request: the latest jobs as they run or wait, and one of which nothing is known. It builds indexes."""
    latest, unknown = history.jobs.take(slice(-2, None)), Submissions.of_records([{"submit": time.time()}])
    for jobs, elapsed in (latest, 60.0), (unknown, 0.0):
        as_of = jobs.submit + (elapsed if model.target is WAIT else 0)
        queries = Queries(jobs, as_of, np.full(len(jobs), elapsed))
        prediction = model.predict(queries, history, explain=True)
        if model.target.name in LIMITS:
            advise(model.target, prediction, queries, history, risk=0.05)
        for numbers in prediction.columns().values():
            if len(numbers) != len(jobs) or not (np.isfinite(numbers) & (numbers >= 0)).all():
                raise ValueError(f"its answer is {numbers}")
