"""One poll of a live Slurm: read it, predict every queued job, and make the changes that the site allows."""

import time
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd

from jobcast.client.jobcast_client import Client, ServiceError
from jobcast.errors import InputError, JobcastError
from jobcast.home import Home
from jobcast.jobs import SUBMISSION_COLUMNS, is_queued
from jobcast.pipeline.ingest.files import IngestReport
from jobcast.pipeline.slurm.source import CHANGES_MATTER_SECONDS, SlurmSource, slurm_lock, slurm_of
from jobcast.schedulers.slurm.changes import changes_for
from jobcast.schedulers.slurm.controller import QueuedJob
from jobcast.store.audit import BEGUN, DONE, DRY_RUN, load_changes, record_change, record_outcome
from jobcast.store.database import open_database
from jobcast.store.jobs import load_jobs
from jobcast.store.served import save_served
from jobcast.store.sites import site_names

_JOBS_A_REQUEST = 100


@dataclass
class Poll:
    """`changes` are counted by outcome."""

    ingests: list[IngestReport]
    predicted: int = 0
    changes: dict[str, int] = field(default_factory=dict)


def off_switch(home: Home, site: str) -> Path:
    """While this file exists, no job of the site is changed."""
    return home.folder("sites", site) / "changes-off"


def poll_slurm(home: Home, site: str, url: str | None) -> Poll:
    """With no service at `url`, Slurm is read and nothing is predicted."""
    engine, slurm = open_database(home), slurm_of(home, site)
    poll = Poll(SlurmSource(home, site).pull())
    with slurm_lock(home, site):
        if url is None or site not in site_names(engine):
            return poll
        jobs = load_jobs(engine, site)
        queued = jobs[is_queued(jobs)]
        answers = _ask(Client(url), site, queued, slurm.settings.limit_risk)
        save_served(engine, site, [(answer, time.time()) for answer in answers])
        poll.predicted, poll.changes = len(answers), _change(home, site, queued, answers)
        return poll


def _ask(client: Client, site: str, queued: pd.DataFrame, risk: float) -> list[dict[str, Any]]:
    rows = queued[list(SUBMISSION_COLUMNS)].to_dict("records")
    jobs = [{str(name): value for name, value in row.items() if pd.notna(value)} for row in rows]
    try:
        return [
            answer
            for first in range(0, len(jobs), _JOBS_A_REQUEST)
            for answer in client.predict(site, jobs[first : first + _JOBS_A_REQUEST], risk=risk)
        ]
    except ServiceError as error:
        raise JobcastError(f"Slurm was read, but no job was predicted or changed. {error}") from None


def _change(home: Home, site: str, queued: pd.DataFrame, answers: list[dict[str, Any]]) -> dict[str, int]:
    engine, slurm = open_database(home), slurm_of(home, site)
    settings, outcomes = slurm.settings, Counter[str]()
    if {settings.comment, settings.licences, settings.limits} == {"off"}:
        return {}
    by_id: dict[str, list[dict[str, Any]]] = {}
    for array, state, answer in zip(queued["array_id"], queued["state"], answers, strict=True):
        by_id[answer["job_id"]] = [answer]
        if pd.notna(array) and state == "pending":
            by_id.setdefault(f"{array}_", []).append(answer)
    # A job is changed once. If its owner or an operator changes it back, that stands.
    past = load_changes(engine, site, time.time() - CHANGES_MATTER_SECONDS)
    tried = {(_subject(entry.job_id), entry.action, entry.outcome == DRY_RUN) for entry in past}
    pool = slurm.pool(settings.licence) if settings.licences != "off" else None
    for job in slurm.queue():
        own = by_id.get(_subject(job.id))
        for change in changes_for(job, own, settings, pool) if own else ():
            if off_switch(home, site).exists() or outcomes.total() >= settings.max_changes_per_poll:
                return dict(outcomes)
            is_dry = getattr(settings, change.action) == "dry-run"
            if any((subject, change.action, is_dry) in tried for subject in _subjects(job)):
                continue
            number = record_change(
                engine, site, job.id, change.action, change.old, change.new, DRY_RUN if is_dry else BEGUN
            )
            if is_dry:
                outcomes[DRY_RUN] += 1
                continue
            try:
                slurm.update(job, change.field, change.new)
            except InputError as error:
                record_outcome(engine, number, error.cause)
                outcomes["failed"] += 1
            else:
                record_outcome(engine, number, DONE)
                outcomes[DONE] += 1
    return dict(outcomes)


def _subject(job_id: str) -> str:
    """`48_` for an array's waiting tasks, whose list shrinks as they start."""
    return job_id.partition("[")[0]


def _subjects(job: QueuedJob) -> tuple[str, str]:
    """A task inherits what was done to its array."""
    return _subject(job.id), job.id.partition("_")[0] + "_"
