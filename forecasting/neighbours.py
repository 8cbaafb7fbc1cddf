"""Finds the earlier jobs that are most like a queued one, and weighs them."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from jobcast.jobs import TEXT_COLUMNS, Floats, Rows, Submissions, column_array

CANDIDATES = 128
PENALTIES = {"user": 5.0, "name": 2.0, "script": 2.0, "cpus": 3.0, "requested_seconds": 1.5}
# The powers by which weight falls with the hours since a job ended, and between the submissions.
AGEING = 0.3
PARTING = 1.1


class Neighbours:
    """`earlier` jobs are in order of their ends. Only the `latest` before each question are looked at.

    A weight is exp(-penalty). A column's penalty is for any difference, and again for each e-fold of a size.
    """

    def __init__(self, earlier: pd.DataFrame, latest: int) -> None:
        self._latest = latest
        self._submit, self._end = column_array(earlier, "submit"), column_array(earlier, "end")
        self._columns = {name: column_array(earlier, name) for name in PENALTIES}
        # An index of pandas would copy each job's script.
        self._words = {
            name: {word: number for number, word in enumerate(dict.fromkeys(self._columns[name]))}
            for name in TEXT_COLUMNS & set(PENALTIES)
        }
        self._columns = {name: self._numbers(name, column) for name, column in self._columns.items()}

    def nearest(self, jobs: Submissions, as_of: Floats) -> Iterator[tuple[int, Rows, Floats]]:
        """Each job that has any, with its candidates among those that ended before its `as_of`, and their weights."""
        asked = {name: self._numbers(name, getattr(jobs, name)) for name in PENALTIES}
        for job, stop in enumerate(np.searchsorted(self._end, as_of, side="left").tolist()):
            if not stop:
                continue
            pool = slice(max(0, stop - self._latest), stop)
            since_end = (as_of[job] - self._end[pool]) / 3600 + 0.5
            between_submissions = np.abs(jobs.submit[job] - self._submit[pool]) / 3600 + 0.1
            penalty = AGEING * np.log(since_end) + PARTING * np.log(between_submissions)
            for name, weight in PENALTIES.items():
                apart = np.abs(self._columns[name][pool] - asked[name][job])
                penalty += weight * ((apart > 0) if name in self._words else (apart > 0) + apart)
            best = np.argpartition(penalty, min(CANDIDATES, len(penalty)) - 1)[:CANDIDATES]
            yield job, best + pool.start, np.exp(-penalty[best])

    def _numbers(self, name: str, column: Any) -> Floats:
        if name in self._words:
            return np.array([self._words[name].get(word, -1) for word in column], dtype=np.float64)
        logs: Floats = np.log(np.fmax(column, 1))
        return logs
