"""Asks the service about stored jobs, so that no one job can cost the others their answers."""

import json
import math
import time
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from jobcast.client.jobcast_client import Client, ServiceError
from jobcast.job_limits import within_limits
from jobcast.jobs import SUBMISSION_COLUMNS
from jobcast.settings import ServiceSettings

Answer = dict[str, Any]
_Job = dict[str, Any]

JOBS_A_REQUEST = 1_000
# Each task is sent with its own copy of the script, so the tasks of one array share this many bytes.
ARRAY_BYTES = 2**28
_NOT_ABOUT_A_JOB = (None, 401, 403, 404)


@dataclass
class Answers:
    """By each job's place. One that the service `refused` has no answer. `cut` has the columns that were cut."""

    found: list[Answer | None] = field(default_factory=list)
    cut: dict[int, list[str]] = field(default_factory=dict)
    refused: dict[int, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Asker:
    """`options` are the request's other fields. `ServiceError` is raised only if no job could be answered.

    For answers that the caller can do without, there is a `deadline` on the monotonic clock. The error is then
    raised when that has passed, and at the service's first fault.
    """

    client: Client
    site: str
    limits: ServiceSettings
    options: Mapping[str, Any]
    deadline: float = math.inf

    def blank(self) -> Answer:
        """The answer for a job of which nothing is known. It shows that the service works, and with which models."""
        return self._predict([{}])[0]

    def ask(self, jobs: pd.DataFrame) -> Answers:
        answers = Answers()
        for batch in self._batches(self._sendable(jobs, answers.cut)):
            self._halving(batch, answers)
        return answers

    def _sendable(self, jobs: pd.DataFrame, cut: dict[int, list[str]]) -> Iterator[_Job]:
        names = [name for name in (*SUBMISSION_COLUMNS, "eligible", "elapsed_seconds") if name in jobs]
        tasks = jobs.groupby("array_id")["job_id"].transform("size").fillna(1) if "array_id" in jobs else 1
        rooms = (ARRAY_BYTES // pd.Series(tasks, jobs.index)).clip(upper=self.limits.max_body_bytes // 2)
        for place, (room, *values) in enumerate(zip(rooms, *(jobs[name] for name in names), strict=True)):
            row = {name: value for name, value in zip(names, values, strict=True) if not pd.isna(value)}
            job = within_limits(row, int(room))
            if changed := [name for name, value in row.items() if job.get(name, "") != value]:
                cut[place] = changed
            yield job

    def _batches(self, jobs: Iterable[_Job]) -> Iterator[list[_Job]]:
        batch: list[_Job] = []
        size, most = 0, min(JOBS_A_REQUEST, self.limits.max_jobs_per_request)
        for job in jobs:
            length = len(json.dumps(job)) + len(", ")
            if batch and (len(batch) == most or size + length > self.limits.max_body_bytes // 2):
                yield batch
                batch, size = [], 0
            batch.append(job)
            size += length
        if batch:
            yield batch

    def _halving(self, jobs: list[_Job], answers: Answers) -> None:
        """A batch that is refused is asked for in halves, until the jobs at fault stand alone."""
        try:
            answers.found += self._predict(jobs)
        except ServiceError as error:
            if error.status in _NOT_ABOUT_A_JOB or (self.deadline < math.inf and (error.status or 0) >= 500):
                raise
            if len(jobs) > 1:
                self._halving(jobs[: len(jobs) // 2], answers)
                self._halving(jobs[len(jobs) // 2 :], answers)
                return
            self.blank()  # If this fails too, the fault is the service's.
            answers.refused[len(answers.found)] = str(error)
            answers.found.append(None)

    def _predict(self, jobs: list[_Job]) -> list[Answer]:
        if time.monotonic() >= self.deadline:
            raise ServiceError("The answers took too long.")
        return self.client.predict(self.site, jobs, **self.options)


def cut_note(columns: Iterable[str]) -> str:
    return f"cut down for the service, which takes a smaller {' and '.join(columns)}"
