"""From a request's jobs to the answers that go back."""

import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from jobcast.advice import LIMITS
from jobcast.features.history import History, Queries
from jobcast.home import Home
from jobcast.ingest.scripts.directives import ScriptRequest, script_request
from jobcast.ingest.scripts.secrets import redacting
from jobcast.jobs import Floats, Submissions
from jobcast.models.baselines import Request
from jobcast.models.contract import Model
from jobcast.models.registry.versions import Stamp
from jobcast.prediction import REPORTED_LEVELS, Prediction
from jobcast.serving.advice import MemoryForm, advice_columns, memory_form, soft_limit_column
from jobcast.serving.capacity import site_cluster
from jobcast.serving.metered import may_be_metered
from jobcast.serving.partitions import site_partitions
from jobcast.serving.schemas import Job, PredictRequest
from jobcast.serving.seen import stale_since
from jobcast.serving.waste import waste_warnings
from jobcast.steps import Steps, finish
from jobcast.store.sites import SiteInfo
from jobcast.targets import IO_TARGETS, RUNTIME, TARGETS, WAIT, Target
from jobcast.units import iso

Answers = list[dict[str, Any]]

# What the models are given at a time. It bounds the length of a step.
_BATCH_JOBS, _BATCH_CHARACTERS = 128, 262_144
# A wait costs more than the other targets, and more with every job in the queue.
_BATCH_WAITS = 32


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


def wait_queries(jobs: Submissions, as_of: float, eligible: Floats | float = np.nan) -> Queries:
    """Asks for each job's whole wait, of which it has spent the part before `as_of`.

    The wait counts from the later of `submit` and `eligible`. That moment is the `submit` of the result, so
    a job's start is that plus its wait.
    """
    since = np.fmax(jobs.submit, eligible)
    return Queries(replace(jobs, submit=since), np.full(len(jobs), as_of), np.maximum(as_of - since, 0))


def answer(
    home: Home,
    request: PredictRequest,
    models: Mapping[str, Served],
    history: History,
    info: SiteInfo | None,
) -> Answers:
    answerer = Answerer(home, request, models, history, info)
    return [own for jobs in answerer.batches() for own in finish(answerer.answers(jobs))]


class Answerer:
    """Answers one request, a batch of its jobs at a time. Each distinct script is read and redacted once."""

    def __init__(
        self,
        home: Home,
        request: PredictRequest,
        models: Mapping[str, Served],
        history: History,
        info: SiteInfo | None,
    ) -> None:
        self._request, self._history, self._settings = request, history, home.settings.site(request.site)
        self._home, self._info = home, info
        self._as_of = time.time() if request.as_of is None else request.as_of
        wanted = TARGETS if request.targets is None else request.targets
        self._models = {name: models[name] for name in TARGETS if name in models and name in wanted}
        self._partitions = (
            site_partitions(home, request.site, history, info) if request.check_partition else None
        )
        self._is_queue_stale = WAIT.name in self._models and bool(
            stale_since(home, request.site, history, self._as_of)
        )
        self._directives: dict[str, ScriptRequest] = {}
        self._redacted: dict[str | None, str] = {None: ""}

    def batches(self) -> Iterator[list[Job]]:
        batch: list[Job] = []
        characters = 0
        for job in self._request.jobs:
            batch.append(job)
            characters += sum(len(value) for value in vars(job).values() if isinstance(value, str))
            if len(batch) == _BATCH_JOBS or characters > _BATCH_CHARACTERS:
                yield batch
                batch, characters = [], 0
        if batch:
            yield batch

    def answers(self, jobs: Sequence[Job]) -> Steps[Answers]:
        yield from self._read_scripts(jobs)
        scripts = [self._directives.get(job.script or "") for job in jobs]
        records = [_filled(job, script) for job, script in zip(jobs, scripts, strict=True)]
        queries, forms = self._queries(records), list(map(memory_form, records, scripts))
        answers: Answers = [{"job_id": job.job_id} for job in jobs]
        for name, served in self._models.items():
            for asked, owners in (
                _waiting(queries, jobs, answers)
                if name == WAIT.name
                else _having(name, queries, answers, self._history)
            ):
                yield
                _add(owners, name, self._columns(TARGETS[name], asked, forms), served.source)
        if self._request.read_directives if self._request.check_waste is None else self._request.check_waste:
            yield
            self._warn_of_waste(queries, answers)
        for own, record, script in zip(answers, records, scripts, strict=True):
            if script and record["gpus"]:
                own["gpu_request"] = {"count": record["gpus"], "type": record["gpu_type"] or None}
            if script and script.notes:
                own["notes"] = list(script.notes)
            if self._partitions:
                yield
                own["warnings"] = self._partitions.warnings(record, script)
        return answers

    def _warn_of_waste(self, queries: Queries, answers: Answers) -> None:
        found = waste_warnings(queries, self._history, self._settings.warnings, self._request.explain)
        for own, warnings in zip(answers, found, strict=True):
            if warnings:
                own["waste_warnings"] = warnings
            # A job that may time out is not also told to ask for less time.
            if any(each["kind"] == "timeout" for each in warnings):
                own.get(RUNTIME.name, {}).pop("advice", None)

    def _read_scripts(self, jobs: Sequence[Job]) -> Steps[None]:
        distinct = dict.fromkeys(job.script for job in jobs)
        new = [script for script in distinct if script is not None and script not in self._redacted]
        for script in new if self._request.read_directives else ():
            self._directives[script] = script_request(script, "script", self._settings.ingest.lsf_memory_unit)
            yield
        if new:
            # Stored scripts were redacted, so these must be too, to be recognised among them.
            self._redacted.update(zip(new, (yield from redacting(new)), strict=True))

    def _queries(self, records: Sequence[Mapping[str, Any]]) -> Queries:
        jobs = [
            {
                **record,
                "script": self._redacted[record["script"]],
                "submit": self._as_of if record["submit"] is None else record["submit"],
            }
            for record in records
        ]
        elapsed = np.array([record["elapsed_seconds"] or 0 for record in records], dtype=np.float64)
        return Queries(Submissions.of_records(jobs), np.full(len(jobs), self._as_of), elapsed)

    def _columns(
        self, target: Target, queries: Queries, forms: Sequence[MemoryForm | None]
    ) -> dict[str, list[Any]]:
        request, history = self._request, self._history
        prediction = self._models[target.name].predict(queries, history, request.explain, request.past_limit)
        if target is WAIT and self._is_queue_stale:
            prediction = replace(prediction, little_evidence=np.full(len(queries), True))
        columns = _numbers(prediction, request.quantiles)
        if target.name in LIMITS:
            risk = request.risk or self._settings.advice_risk
            columns |= advice_columns(target, prediction, queries, history, risk, forms)
        if target is RUNTIME:
            cluster = site_cluster(self._home, request.site, history, self._info)
            columns["soft_limit_seconds"] = soft_limit_column(prediction, queries, cluster)
        if request.explain:
            columns["precedents"] = _reasons(prediction, queries, history, target)
        if request.outcomes:
            outcomes = self._models[target.name].model.with_outcomes(prediction, queries, history).outcomes
            if outcomes is not None:
                columns["outcomes"] = [own[own[:, 0] > 0].tolist() for own in outcomes]
        return columns


def _add(answers: Answers, target: str, columns: Mapping[str, list[Any]], source: dict[str, Any]) -> None:
    for own, values in zip(answers, zip(*columns.values(), strict=True), strict=True):
        given = {key: value for key, value in zip(columns, values, strict=True) if value is not None}
        own[target] = given | source
        if target in IO_TARGETS and "runtime" in own:
            own[target]["bytes_per_second"] = given["estimate"] / max(own["runtime"]["estimate"], 1)


def _having(
    target: str, queries: Queries, answers: Answers, history: History
) -> Iterator[tuple[Queries, Answers]]:
    """The jobs that have this target, and their answers. Only a job that asks for GPUs has those of GPUs."""
    is_power, jobs = target == "power", queries.jobs
    rows = np.flatnonzero(
        may_be_metered(jobs, history) if is_power else TARGETS[target].applies_to(jobs.gpus)
    )
    if len(rows) == len(queries):
        yield queries, answers
    elif len(rows):
        some = queries.cached("metered" if is_power else "with GPUs", lambda: queries.take(rows))
        yield some, [answers[row] for row in rows]


def _waiting(queries: Queries, jobs: Sequence[Job], answers: Answers) -> Iterator[tuple[Queries, Answers]]:
    """The questions about the waits of the jobs that are not running, a few at a time, and those jobs' answers."""
    rows = np.flatnonzero(queries.elapsed_seconds == 0)
    eligible = np.array([job.eligible for job in jobs], dtype=np.float64)
    asked = wait_queries(queries.jobs, queries.as_of[0], eligible)
    for first in range(0, len(rows), _BATCH_WAITS):
        part = rows[first : first + _BATCH_WAITS]
        yield asked.take(part), [answers[row] for row in part]


def _filled(job: Job, script: ScriptRequest | None) -> dict[str, Any]:
    """The job's columns, and the script's where the job gives none."""
    record, stated = vars(job).copy(), script.columns if script else {}
    return record | {name: value for name, value in stated.items() if record[name] is None}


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
