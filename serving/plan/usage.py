"""Who has lately run what in each partition."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from jobcast.features.history import History, derived_by_row
from jobcast.jobs import Mask, Rows
from jobcast.serving.partitions import queue_hashes

RECENT_SECONDS = 60 * 86_400
# Where this share of jobs is preempted, a job is not safe.
PREEMPTED_SHARE = 0.01


@dataclass(frozen=True)
class Usage:
    """Of one partition. `rows` are the jobs that started there lately."""

    history: History
    rows: Rows

    def __len__(self) -> int:
        return len(self.rows)

    def has(self, column: str, text: str | None) -> bool:
        return bool(text) and bool((self.history.hashes(column)[self.rows] == hash(text)).any())

    @cached_property
    def owners(self) -> int:
        """The accounts that ran there, or the users where the log has one account at most."""
        accounts = self.history.hashes("account")
        owners = self.history.hashes("user") if (accounts == accounts[:1]).all() else accounts
        return len(pd.unique(owners[self.rows]))

    def is_mostly(self, column: str) -> bool:
        """Whether over half of its jobs have GPUs, or a flag such as `interactive`."""
        return 2 * int(np.count_nonzero(self.history.column(column)[self.rows] > 0)) > len(self)

    @cached_property
    def stops_jobs(self) -> bool:
        preempted = int(np.count_nonzero(_preempted(self.history)[self.rows]))
        return self.is_mostly("besteffort") or preempted > PREEMPTED_SHARE * len(self)


class SiteUsage:
    def __init__(self, history: History, moment: float) -> None:
        self._history, self._moment = history, moment
        started = history.start <= moment
        latest = history.start.max(where=started, initial=-np.inf)
        self._rows = np.flatnonzero(started & (history.start > latest - RECENT_SECONDS))
        self._queues = queue_hashes(history)[self._rows]
        self._of: dict[str, Usage] = {}

    def of(self, queue: str) -> Usage:
        if queue not in self._of:
            self._of[queue] = Usage(self._history, self._rows[self._queues == hash(queue)])
        return self._of[queue]

    def usual(self, user: str | None) -> dict[str, str]:
        """The account and QOS of most of the user's latest jobs. The scheduler fills these in if need be."""
        history = self._history
        rows = np.flatnonzero((history.hashes("user") == hash(user)) & (history.jobs.submit <= self._moment))
        latest = {column: history.column(column)[rows[-50:]].tolist() for column in ("account", "qos")}
        return {column: max(reversed(own), key=own.count) for column, own in latest.items() if own}


@derived_by_row
def _preempted(history: History) -> Mask:
    preempted: Mask = history.state == "preempted"
    return preempted
