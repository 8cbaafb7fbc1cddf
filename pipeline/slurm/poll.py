"""One poll of a live Slurm: read it, predict the new and changed jobs, and make the changes that the site allows."""

import time
from dataclasses import dataclass, field, replace

from jobcast.client.jobcast_client import Client, ServiceError
from jobcast.errors import JobcastError
from jobcast.home import Home
from jobcast.jobs import SUBMISSION_COLUMNS
from jobcast.pipeline.asking import Asker
from jobcast.pipeline.ingest.files import IngestReport
from jobcast.pipeline.slurm.answers import QueueAnswers
from jobcast.pipeline.slurm.editor import Editor
from jobcast.pipeline.slurm.soft.keeper import Keeper
from jobcast.pipeline.slurm.source import SlurmSource
from jobcast.pipeline.slurm.starts import record_waits
from jobcast.remarks import notes_of
from jobcast.store.database import open_database
from jobcast.store.jobs import queued_jobs
from jobcast.store.sites import site_names
from jobcast.targets import TARGETS, WAIT

# A wait is asked about apart, once its job is eligible.
_QUEUE_TARGETS = [name for name in TARGETS if name != WAIT.name]


@dataclass
class Poll:
    """`changes` are counted by outcome. `left_alone` says, by job id, why a change was not made.

    `notes` name the jobs that could not be predicted as they are, and say why soft limits have stopped.
    `given_back` counts the jobs that got their request back in place of a soft limit, by reason.
    """

    ingests: list[IngestReport]
    predicted: int = 0
    changes: dict[str, int] = field(default_factory=dict)
    left_alone: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    given_back: dict[str, int] = field(default_factory=dict)


def poll_slurm(home: Home, site: str, url: str | None) -> Poll:
    """With no service at `url`, nothing is predicted. Slurm is still read, and soft limits are looked after."""
    engine, source, soft = open_database(home), SlurmSource(home, site), Keeper(home, site)
    with source.lock:
        read_at, ingests = time.time(), source.pull(soft.keep)
        if url is None or site not in site_names(engine):
            return Poll(ingests, notes=soft.notes, given_back=dict(soft.returns.given))
        options = {"risk": source.slurm.settings.limit_risk, "targets": _QUEUE_TARGETS}
        asker = Asker(Client(url), site, home.settings.service, options)
        queued = queued_jobs(engine, site, [*SUBMISSION_COLUMNS, "eligible", "state", "start", "end"])
        answers, wait_notes = QueueAnswers(home, asker, queued.drop(columns="eligible")), []
        try:
            record_waits(
                engine, replace(asker, options={"targets": [WAIT.name]}), queued, source.queue, read_at
            )
        except ServiceError as error:
            wait_notes.append(f"No wait was predicted. {error}")
        try:
            answers.update()
        except ServiceError as error:
            raise JobcastError(f"Slurm was read, but no job was predicted or changed. {error}") from None
        editor = Editor(home, site, source, answers, soft)
        try:
            editor.edit()
        except ServiceError as error:
            raise JobcastError(f"Slurm was read, but some changes to jobs must wait. {error}") from None
        finally:
            answers.save()
        notes = [*soft.notes, *notes_of(answers.remarks), *wait_notes]
        changes, given_back = dict(editor.outcomes), dict(soft.returns.given)
        return Poll(ingests, answers.predicted, changes, editor.left_alone, notes, given_back)
