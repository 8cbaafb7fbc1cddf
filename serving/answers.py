"""From a request's jobs to the answers that go back."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from jobcast.advice import LIMITS
from jobcast.features.history import History, Queries
from jobcast.home import Home
from jobcast.ingest.scripts.directives import ScriptRequest, script_request
from jobcast.ingest.scripts.secrets import redacted
from jobcast.jobs import Submissions
from jobcast.models.baselines import Request
from jobcast.models.contract import Model
from jobcast.models.registry.versions import Stamp
from jobcast.prediction import REPORTED_LEVELS, Prediction
from jobcast.serving.advice import advice_columns, memory_form
from jobcast.serving.partitions import Partitions
from jobcast.serving.schemas import Job, PredictRequest
from jobcast.settings.forecast import Cluster
from jobcast.store.sites import SiteInfo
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

    @property
    def source(self) -> dict[str, Any]:
        """The fields that say which model answered."""
        source: dict[str, Any] = {"model": self.model.name, "version": self.version}
        return source if self.stamp else source | {"fallback": True}

    def predict(self, queries: Queries, history: History, explain: bool, past_limit: bool) -> Prediction:
        """The fallback has passed no gate, and `request` only repeats the job, so both have little evidence."""
        prediction = self.model.predict(queries, history, explain, past_limit)
        if self.stamp and not isinstance(self.model, Request):
            return prediction
        return replace(prediction, little_evidence=np.full(len(queries), True))


def answer(
    home: Home,
    request: PredictRequest,
    models: Mapping[str, Served],
    history: History,
    info: SiteInfo | None,
) -> Answers:
    settings = home.settings.site(request.site)
    scripts = [
        script_request(job.script, "script", settings.ingest.lsf_memory_unit)
        if request.read_directives and job.script
        else None
        for job in request.jobs
    ]
    records = [_filled(job, script) for job, script in zip(request.jobs, scripts, strict=True)]
    queries, forms = _queries(records, request.as_of), list(map(memory_form, records, scripts))
    answers: Answers = [{"job_id": job.job_id} for job in request.jobs]
    for name, target in TARGETS.items():
        if name not in models or (request.targets is not None and name not in request.targets):
            continue
        served = models[name]
        prediction = served.predict(queries, history, request.explain, request.past_limit)
        columns = _numbers(prediction, request.quantiles)
        if name in LIMITS:
            risk = request.risk or settings.advice_risk
            columns |= advice_columns(target, prediction, queries, history, risk, forms)
        if request.explain:
            columns["precedents"] = _reasons(prediction, queries, history, target)
        for own, values in zip(answers, zip(*columns.values(), strict=True), strict=True):
            given = {field: value for field, value in zip(columns, values, strict=True) if value is not None}
            own[name] = given | served.source
            if name in IO_TARGETS and "runtime" in own:
                own[name]["bytes_per_second"] = own[name]["estimate"] / max(own["runtime"]["estimate"], 1)
    for own, script in zip(answers, scripts, strict=True):
        if script and script.notes:
            own["notes"] = list(script.notes)
    if request.check_partition:
        capacity = settings.capacity_cpus or (info.capacity_cpus if info else None)
        cluster = settings.forecast.cluster or home.scheduler_cluster(request.site) or Cluster()
        for own, record, script in zip(answers, records, scripts, strict=True):
            own["warnings"] = Partitions(cluster, capacity, history).warnings(record, script)
    return answers


def _filled(job: Job, script: ScriptRequest | None) -> dict[str, Any]:
    """The job's columns, and the script's where the job gives none."""
    record, stated = vars(job).copy(), script.columns if script else {}
    return record | {name: value for name, value in stated.items() if record[name] is None}


def _queries(records: Sequence[Mapping[str, Any]], as_of: float | None) -> Queries:
    as_of = time.time() if as_of is None else as_of
    # Stored scripts were redacted, so these must be too, to be recognised among them.
    scripts = redacted([record["script"] or "" for record in records])
    jobs = [
        {**record, "script": script, "submit": as_of if record["submit"] is None else record["submit"]}
        for record, script in zip(records, scripts, strict=True)
    ]
    elapsed = np.array([record["elapsed_seconds"] or 0 for record in records], dtype=np.float64)
    return Queries(Submissions.of_records(jobs), np.full(len(jobs), as_of), elapsed)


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
