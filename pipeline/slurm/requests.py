"""Keeps jobcast from learning a time limit of its own as a user's request."""

import time
from collections.abc import Iterable, Mapping

import numpy as np
import pandas as pd

from jobcast.jobs import Floats
from jobcast.schedulers.slurm.changes import SOFT_LIMITS
from jobcast.schedulers.slurm.queue import QueuedJob, submission_of
from jobcast.store.audit import DRY_RUN, Entry
from jobcast.store.database import Database
from jobcast.store.polls import changes_to

# No job stays queued for longer, and ids take longer than this to come round again.
_CHANGES_MATTER_SECONDS = 60 * 86_400


def recent_changes(engine: Database, site: str, job_ids: Iterable[str]) -> list[Entry]:
    """To these jobs, and to the arrays and heterogeneous jobs that they are part of."""
    return changes_to(engine, site, set(map(submission_of, job_ids)), time.time() - _CHANGES_MATTER_SECONDS)


def is_lowering(entry: Entry) -> bool:
    """Whether it set a soft limit, or may have. Its `old` value is then the request, in minutes."""
    return entry.action == SOFT_LIMITS and entry.outcome != DRY_RUN and int(entry.new) < int(entry.old)


def soft_requests(queue: Iterable[QueuedJob]) -> dict[tuple[str, float], float]:
    """The requests that the queue itself records, by submission and soft limit, in seconds."""
    return {
        (job.submission, 60.0 * soft.soft_minutes): 60.0 * soft.request_minutes
        for job in queue
        if (soft := job.soft) and soft.soft_minutes
    }


class Requests:
    """Slurm shows only the limit in force, also for a requeued job, which jobcast stores as a new one."""

    def __init__(
        self, changes: Iterable[Entry], soft: Mapping[tuple[str, float], float] | None = None
    ) -> None:
        changes = [each for each in changes if each.outcome != DRY_RUN]
        self._soft = {
            (submission_of(each.job_id), 60.0 * int(each.new)): 60.0 * int(each.old)
            for each in filter(is_lowering, changes)
        } | dict(soft or {})
        # A change that timed out may have been made all the same.
        self._before = {
            (submission_of(each.job_id), 60.0 * int(each.new)): 60.0 * int(each.old)
            if each.old.isdigit()
            else np.nan
            for each in changes
            if each.action == "limits"
        }

    def restore(self, rows: pd.DataFrame) -> None:
        """Puts back `requested_seconds`. `limit_seconds` stays the limit at which the job would be ended."""
        if self._soft:
            rows["requested_seconds"] = _put_back(rows, "requested_seconds", self._soft)
            limits = _put_back(rows, "limit_seconds", self._soft)
            rows["limit_seconds"] = np.where(rows["state"].isin(["timeout"]), rows["limit_seconds"], limits)
        if self._before:
            rows["requested_seconds"] = _put_back(rows, "requested_seconds", self._before)


def _put_back(rows: pd.DataFrame, column: str, before: Mapping[tuple[str, float], float]) -> Floats:
    shown = zip(map(submission_of, rows["job_id"].fillna("")), rows[column], strict=True)
    return np.array([before.get(key, key[1]) for key in shown], dtype=float)
