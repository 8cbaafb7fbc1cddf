"""From a request's jobs to the answers that go back."""

import time
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from jobcast.advice import LIMITS
from jobcast.features.history import History, Queries
from jobcast.ingest.scripts.directives import read_directives
from jobcast.ingest.scripts.secrets import redacted
from jobcast.jobs import Submissions
from jobcast.models.contract import Model
from jobcast.models.registry.versions import Stamp
from jobcast.prediction import REPORTED_LEVELS, Prediction
from jobcast.serving.schemas import PredictRequest
from jobcast.targets import IO_TARGETS, TARGETS, Target
from jobcast.units import iso

Answers = list[dict[str, Any]]


@dataclass(frozen=True)
class Served:
    """A model being served. The fallback of a site with no champion has no version."""

    model: Model
    stamp: Stamp | None

    @property
    def version(self) -> int | None:
        return self.stamp.number if self.stamp else None


def queries_of(request: PredictRequest) -> Queries:
    as_of = time.time() if request.as_of is None else request.as_of
    records = [vars(job).copy() for job in request.jobs]
    for record in records:
        if record["submit"] is None:
            record["submit"] = as_of
        if request.read_directives and record["script"]:
            stated = read_directives(record["script"], "script")
            record |= {name: value for name, value in stated.items() if record[name] is None}
    # Stored scripts were redacted, so these must be too, to be recognised among them.
    for record, script in zip(records, redacted([record["script"] or "" for record in records]), strict=True):
        record["script"] = script
    elapsed = np.array([record["elapsed_seconds"] or 0 for record in records], dtype=np.float64)
    return Queries(Submissions.of_records(records), np.full(len(records), as_of), elapsed)


def answer(
    request: PredictRequest, queries: Queries, models: Mapping[str, Served], history: History, risk: float
) -> Answers:
    answers: Answers = [{"job_id": job.job_id} for job in request.jobs]
    for name in TARGETS:
        if name not in models or (request.targets is not None and name not in request.targets):
            continue
        served = models[name]
        prediction = served.model.predict(queries, history, request.explain)
        columns = _numbers(prediction, request.quantiles)
        if name in LIMITS and served.version is not None:
            limits = LIMITS[name].advise(prediction, getattr(queries.jobs, LIMITS[name].column), risk)
            columns["advice"] = [{"limit": limit, "risk": risk} for limit in limits.tolist()]
        if request.explain:
            columns["precedents"] = _reasons(prediction, queries, history, served.model.target)
        source: dict[str, Any] = {"model": served.model.name, "version": served.version}
        if served.version is None:
            source["fallback"] = True
        for own, values in zip(answers, zip(*columns.values(), strict=True), strict=True):
            own[name] = dict(zip(columns, values, strict=True)) | source
            if name in IO_TARGETS and "runtime" in own:
                own[name]["bytes_per_second"] = own[name]["estimate"] / max(own["runtime"]["estimate"], 1)
    return answers


def _numbers(prediction: Prediction, levels: list[float]) -> dict[str, list[Any]]:
    columns: dict[str, Any] = {"estimate": prediction.estimate}
    if prediction.probabilities is not None:
        columns = {
            "estimate": prediction.estimate.astype(np.int64),
            "probabilities": prediction.probabilities,
        }
    else:
        columns |= {name: prediction.quantile(level) for name, level in REPORTED_LEVELS.items()}
        if levels:
            columns["quantiles"] = np.column_stack([prediction.quantile(level) for level in levels])
    if prediction.little_evidence is not None:
        columns["little_evidence"] = prediction.little_evidence
    return {name: column.tolist() for name, column in columns.items()}


def _reasons(prediction: Prediction, queries: Queries, history: History, target: Target) -> list[Answers]:
    """Scripts and paths are never shown, and of another user's job nothing that would identify it."""
    if prediction.precedents is None or prediction.weights is None:
        return [[] for _ in range(len(queries))]

    def reason(user: str, row: int, weight: float) -> dict[str, Any]:
        amount, own = float(history.amounts(target)[row]), history.jobs.user[row] == user
        shown = {"own": own, "weight": weight, "amount": amount if np.isfinite(amount) else None}
        if not own:
            return shown
        return shown | {
            "job_id": history.jobs.job_id[row],
            "name": history.jobs.name[row] or None,
            "end": iso(history.end[row]),
            "state": history.state[row] or None,
        }

    return [
        [reason(user, row, weight) for row, weight in zip(rows, weights, strict=True) if row >= 0]
        for user, rows, weights in zip(
            queries.jobs.user, prediction.precedents.tolist(), prediction.weights.tolist(), strict=True
        )
    ]
