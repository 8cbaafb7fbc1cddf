"""What one poll leaves for the next, in the site's folder. It holds no user's text."""

import hashlib
from collections.abc import Iterable
from pathlib import Path
from typing import ClassVar, Self

from pydantic import BaseModel, Field, ValidationError

from jobcast.errors import InputError
from jobcast.files import replacing
from jobcast.home import Home
from jobcast.schedulers.slurm.changes import ACTIONS, value_of
from jobcast.schedulers.slurm.queue import QueuedJob

# What someone else may be seen to change. A prediction is for the request, so it does not hold for a moved job.
EDITS = ACTIONS | {"partition": "partition", "qos": "QOS"}


def off_switch(home: Home, site: str) -> Path:
    """While this file exists, no job of the site is changed, except to give it its request back."""
    return home.folder("sites", site) / "changes-off"


class _Kept(BaseModel):
    FILE: ClassVar[str]

    @classmethod
    def load(cls, folder: Path) -> Self:
        path = folder / cls.FILE
        try:
            return cls.model_validate_json(path.read_bytes())
        except FileNotFoundError:
            return cls()
        except ValidationError:
            raise InputError(str(path), "the file is damaged. Delete it, and poll again.") from None

    def save(self, folder: Path) -> None:
        with replacing(folder / self.FILE) as draft:
            draft.write_text(self.model_dump_json(exclude_defaults=True))


class Progress(_Kept):
    """How far accounting has been read, and what Slurm has refused, so that it is not asked again.

    `last_end` is the latest end of a job in accounting, and `window_digest` stands for the last answer of
    sacct. The refused scripts are by job id, each with the time when it was last wanted.
    """

    FILE = "slurm.json"

    pulled_until: float | None = None
    last_end: float | None = None
    window_digest: str | None = None
    widest_window_seconds: float | None = None
    version_without_json: str | None = None
    shares_asked_at: float | None = None
    refused_by_accounting: dict[str, float] = Field(default_factory=dict)
    refused_by_controller: dict[str, float] = Field(default_factory=dict)


class Sighting(BaseModel):
    """`digests` are of the job's values, by the keys of `EDITS`. `edited` is the one that someone else changed."""

    digests: dict[str, str]
    edited: str | None = None
    expected_start: float | None = None


class Watch(_Kept):
    """The queue as jobcast last saw or left it. Any other difference is someone else's edit, and is not forgotten."""

    FILE = "slurm-queue.json"

    jobs: dict[str, Sighting] = Field(default_factory=dict)

    def see_queue(self, queue: Iterable[QueuedJob]) -> None:
        self.jobs = {job.key: self._sighting(job) for job in queue}

    def see(self, job: QueuedJob) -> None:
        self.jobs[job.key] = self._sighting(job)

    def expect(self, job: QueuedJob, action: str, value: str) -> None:
        """For a change of jobcast's own."""
        self.jobs[job.key].digests[action] = _digest(value)

    def _sighting(self, job: QueuedJob) -> Sighting:
        digests = {action: _digest(value_of(job, action)) for action in ACTIONS}
        if job.is_waiting:  # Slurm reorders these lists, and picks one of each when the job starts.
            for name, listed in ("partition", job.partition), ("qos", job.qos):
                digests[name] = _digest(",".join(sorted(listed.split(","))))
        now = Sighting(digests=digests, expected_start=job.expected_start if job.is_waiting else None)
        if before := next((self.jobs[key] for key in job.keys if key in self.jobs), None):
            differences = (
                name for name, digest in digests.items() if digest != before.digests.get(name, digest)
            )
            now.edited = before.edited or next(differences, None)
        return now


class SoftState(_Kept):
    """`proved` and `tried` are digests of Slurm's setup: the one that passed a trial, and that of the `trial` job.

    `fault` lasts until the next proof. `stopped` is why the last poll lowered nothing, if that needs a person.
    `first` has when each waiting job that has been first in a partition's line got there.
    """

    FILE = "slurm-soft.json"

    proved: str | None = None
    proved_at: float = 0
    trial: str | None = None
    tried: str | None = None
    fault: str | None = None
    stopped: str | None = None
    first: dict[str, float] = Field(default_factory=dict)

    @classmethod
    def load(cls, folder: Path) -> Self:
        """A damaged file is a lost proof. It must not keep a poll from rescuing jobs."""
        try:
            return super().load(folder)
        except InputError:
            return cls()


def _digest(value: str) -> str:
    return hashlib.blake2s(value.encode(errors="replace"), digest_size=6).hexdigest() if value else ""
