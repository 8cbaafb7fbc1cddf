"""Keeps jobcast from learning a time limit of its own as a user's request."""

import time
from collections.abc import Iterable

import numpy as np
import pandas as pd

from jobcast.schedulers.slurm.queue import submission_of
from jobcast.store.audit import DRY_RUN, Entry
from jobcast.store.database import Database
from jobcast.store.polls import changes_to

# No job stays queued for longer, and ids take longer than this to come round again.
_CHANGES_MATTER_SECONDS = 60 * 86_400


def recent_changes(engine: Database, site: str, job_ids: Iterable[str]) -> list[Entry]:
    """To these jobs, and to the arrays and heterogeneous jobs that they are part of."""
    return changes_to(engine, site, set(map(submission_of, job_ids)), time.time() - _CHANGES_MATTER_SECONDS)


class Requests:
    """Slurm shows only the limit in force, also for a requeued job, which jobcast stores as a new one."""

    def __init__(self, changes: Iterable[Entry]) -> None:
        # A change that timed out may have been made all the same.
        self._before = {
            (submission_of(each.job_id), 60.0 * int(each.new)): 60.0 * int(each.old)
            if each.old.isdigit()
            else np.nan
            for each in changes
            if each.action == "limits" and each.outcome != DRY_RUN
        }

    def restore(self, rows: pd.DataFrame) -> None:
        """Puts back `requested_seconds`. `limit_seconds` stays what is in force."""
        if self._before:
            shown = zip(map(submission_of, rows["job_id"].fillna("")), rows["requested_seconds"], strict=True)
            rows["requested_seconds"] = np.array(
                [self._before.get(key, key[1]) for key in shown], dtype=float
            )
