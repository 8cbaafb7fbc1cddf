"""One poll of a live Slurm: read it, predict every queued job, and make the changes that the site allows."""

import time
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from jobcast.client.jobcast_client import Client, ServiceError
from jobcast.errors import JobcastError
from jobcast.home import Home
from jobcast.jobs import SUBMISSION_COLUMNS, is_queued
from jobcast.pipeline.ingest.files import IngestReport
from jobcast.pipeline.slurm.editor import Editor
from jobcast.pipeline.slurm.source import SlurmSource
from jobcast.store.database import open_database
from jobcast.store.jobs import load_jobs
from jobcast.store.served import save_served
from jobcast.store.sites import site_names

_JOBS_A_REQUEST = 100


@dataclass
class Poll:
    """`changes` are counted by outcome. `left_alone` says, by job id, why a change was not made."""

    ingests: list[IngestReport]
    predicted: int = 0
    changes: dict[str, int] = field(default_factory=dict)
    left_alone: dict[str, str] = field(default_factory=dict)


def poll_slurm(home: Home, site: str, url: str | None) -> Poll:
    """With no service at `url`, Slurm is read and nothing is predicted."""
    engine, source = open_database(home), SlurmSource(home, site)
    with source.lock:
        ingests = source.pull()
        if url is None or site not in site_names(engine):
            return Poll(ingests)
        jobs = load_jobs(engine, site)
        answers = _ask(Client(url), site, jobs[is_queued(jobs)], source.slurm.settings.limit_risk)
        save_served(engine, site, [(answer, time.time()) for answer in answers])
        editor = Editor(home, site, source, jobs)
        editor.edit(answers)
        return Poll(ingests, len(answers), dict(editor.outcomes), editor.left_alone)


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
