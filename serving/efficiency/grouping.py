"""Groups one user's jobs into sweeps, and finds the similar jobs of each."""

import math
from typing import Any

import numpy as np
import pandas as pd

from jobcast.features.history import History
from jobcast.features.precedents.traits import STEM, USER_SIZE, labels_of
from jobcast.jobs import SUBMISSION_COLUMNS, Mask, Rows
from jobcast.serving.efficiency.use import Finished

LATEST_JOBS = 20


class UserJobs:
    """The tables may overlap. Their scripts are not used."""

    def __init__(self, *tables: pd.DataFrame) -> None:
        table = pd.concat(tables, ignore_index=True).drop_duplicates(["job_id", "submit"])
        self.history = history = History(table.assign(script=pd.Series(dtype="str")))
        self.all = Finished.of(history)
        self.sweeps = self.all.sweep
        self.ended: Mask = np.isfinite(history.end)
        self._kinds = labels_of(history.jobs)[:, [STEM, USER_SIZE]]
        ran = np.flatnonzero(self.ended & (self.all.ran_seconds > 0) & ~(self.all.interactive > 0))
        self._batch_by_end = ran[np.argsort(history.end[ran], kind="stable")]

    def latest_sweeps(self, rows: Rows, count: int) -> list[Rows]:
        """These rows by sweep. The sweep that ended last comes first."""
        latest_first = rows[np.argsort(self.history.end[rows], kind="stable")[::-1]]
        return [rows[self.sweeps[rows] == sweep] for sweep in pd.unique(self.sweeps[latest_first])[:count]]

    def related(self, rows: Rows) -> Mask:
        """The jobs of the same sweep or array as these."""
        arrays = self.history.hashes("array_id")
        in_array = np.isin(arrays, arrays[rows]) & (arrays != hash(""))
        related: Mask = in_array | (self.sweeps == self.sweeps[rows[0]])
        return related

    def similar(self, rows: Rows) -> Mask:
        """Those that have ended, of the related jobs and of those with the same size and name, numbers apart."""
        alike = (self._kinds == self._kinds[rows[-1]]).all(axis=1)
        similar: Mask = (alike | self.related(rows)) & self.ended
        return similar

    def latest(self, rows: Rows, before: float = math.inf) -> Rows:
        """The last batch jobs to end, of any name or size, and the last that asked for the same time as these."""
        ended = self._batch_by_end[self.history.end[self._batch_by_end] < before]
        asked = self.all.requested_seconds
        return np.union1d(ended[-LATEST_JOBS:], ended[asked[ended] == asked[rows[-1]]][-LATEST_JOBS:])

    def submission(self, row: int) -> dict[str, Any]:
        """With None for unknown."""
        values = {name: getattr(self.history.jobs, name)[row] for name in SUBMISSION_COLUMNS}
        return {name: None if value == "" or pd.isna(value) else value for name, value in values.items()}
