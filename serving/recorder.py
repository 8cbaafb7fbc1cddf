"""Keeps what was served, to be scored when the jobs end. Requests never wait for the store."""

import time
from collections import deque
from collections.abc import Sequence

from jobcast.home import Home
from jobcast.serving.answers import Answers
from jobcast.serving.schemas import Job, PredictRequest
from jobcast.store.database import open_database
from jobcast.store.served import save_served
from jobcast.store.waiting import is_busy
from jobcast.targets import TARGETS, WAIT

MAX_WAITING_JOBS = 50_000
MAX_ID_LENGTH = 128
# A request cut further back than this asks about the past, and says nothing of live accuracy.
LIVE_SECONDS = 3_600
_SAVED_JOBS = 250
_KEPT = ("model", "version", "estimate", "p10", "p90")

Note = dict[str, object]


def notes_of(request: PredictRequest, jobs: Sequence[Job], answers: Answers) -> list[Note]:
    """What the store keeps of the answers to some of a request's jobs."""
    is_past = request.as_of is not None and request.as_of < time.time() - LIVE_SECONDS
    if is_past or request.models_as_of is not None:
        return []
    return [
        {"job_id": job.job_id}
        | {
            name: {key: part.get(key) for key in _KEPT}
            for name, part in own.items()
            if name in TARGETS and (name != WAIT.name or _is_eligible(job))
        }
        for job, own in zip(jobs, answers, strict=True)
        if job.job_id and len(job.job_id) <= MAX_ID_LENGTH and job.job_id.isprintable()
        if not job.elapsed_seconds
    ]


def _is_eligible(job: Job) -> bool:
    """Only a job's first answer is kept, so one that comes too early would keep out the one that counts."""
    return not job.dependency if job.eligible is None else job.eligible <= time.time()


class Recorder:
    def __init__(self, home: Home) -> None:
        self._home = home
        self._waiting: deque[tuple[str, Note, float]] = deque(maxlen=MAX_WAITING_JOBS)

    def keep(self, site: str, notes: Sequence[Note]) -> None:
        now = time.time()
        self._waiting.extend([(site, note, now) for note in notes])

    def flush(self) -> None:
        """Gives up soon if an ingest is writing. What was not saved waits for the next time."""
        for _ in range(0, len(self._waiting), _SAVED_JOBS):
            batch = [self._waiting.popleft() for _ in range(min(len(self._waiting), _SAVED_JOBS))]
            try:
                for site in {site for site, _, _ in batch}:
                    own = [(note, at) for of, note, at in batch if of == site]
                    save_served(open_database(self._home), site, own, wait_seconds=1)
            except Exception as error:
                self._waiting.extendleft(reversed(batch))
                if is_busy(error):
                    return
                raise
