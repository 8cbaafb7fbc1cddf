"""Keeps what was served, to be scored when the jobs end. Requests never wait for the store."""

import time
from collections import deque

from jobcast.home import Home
from jobcast.serving.answers import Answers
from jobcast.serving.schemas import PredictRequest
from jobcast.store.database import open_database
from jobcast.store.served import save_served
from jobcast.targets import TARGETS

MAX_WAITING_JOBS = 50_000
MAX_ID_LENGTH = 128
# A request cut further back than this asks about the past, and says nothing of live accuracy.
LIVE_SECONDS = 3_600


class Recorder:
    def __init__(self, home: Home) -> None:
        self._home = home
        self._waiting: deque[tuple[str, dict[str, object], float]] = deque(maxlen=MAX_WAITING_JOBS)

    def note(self, request: PredictRequest, answers: Answers) -> None:
        now = time.time()
        if request.models_as_of is not None or (
            request.as_of is not None and request.as_of < now - LIVE_SECONDS
        ):
            return
        for job, own in zip(request.jobs, answers, strict=True):
            named = job.job_id and len(job.job_id) <= MAX_ID_LENGTH and job.job_id.isprintable()
            if named and not job.elapsed_seconds:
                predicted = {key: part for key, part in own.items() if key == "job_id" or key in TARGETS}
                self._waiting.append((request.site, predicted, now))

    def flush(self) -> None:
        batch = [self._waiting.popleft() for _ in range(len(self._waiting))]
        try:
            for site in {site for site, _, _ in batch}:
                save_served(
                    open_database(self._home), site, [(own, at) for of, own, at in batch if of == site]
                )
        except Exception:
            self._waiting.extendleft(reversed(batch))
            raise
