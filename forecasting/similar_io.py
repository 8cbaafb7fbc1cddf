"""The bytes that similar jobs moved in a run of about the same length.

A model gives bytes and runtime apart. How they go together differs from code to code (a checkpoint every
hour, or one input read at the start), and only finished jobs show that.
"""

import numpy as np
import pandas as pd

from jobcast.forecasting.neighbours import PENALTIES, Neighbours
from jobcast.jobs import Floats, Submissions, column_array, runtime_seconds
from jobcast.targets import IO_TARGETS

LOOKED_BACK = 10_000
# Similar jobs that weigh this much in all are half trusted.
NOVELTY = 1e-5
# Runs whose lengths differ by less than about this share count as equally long.
SAME_LENGTH = 0.04


def with_io(jobs: pd.DataFrame) -> pd.DataFrame:
    """The finished jobs whose bytes are known, in order of their end."""
    moved = np.isfinite([column_array(jobs, name) for name in IO_TARGETS]).any(axis=0)
    rows = np.flatnonzero(moved & (runtime_seconds(jobs) > 0))
    return jobs.take(rows[np.argsort(column_array(jobs, "end")[rows], kind="stable")])


class SimilarJobs:
    def __init__(self, jobs: pd.DataFrame) -> None:
        done = with_io(jobs.filter([*PENALTIES, *IO_TARGETS, "submit", "start", "end", "suspended_seconds"]))
        self._end = column_array(done, "end")
        self._runtime = runtime_seconds(done)
        self._bytes = np.nan_to_num([column_array(done, name) for name in IO_TARGETS])
        self._rate = self._bytes.sum(axis=0) / self._runtime
        self._neighbours = Neighbours(done, LOOKED_BACK)

    def __len__(self) -> int:
        return len(self._end)

    def fastest(self, as_of: Floats) -> Floats:
        """The highest bandwidth of any job that had ended by each moment."""
        records = np.append(np.inf, np.maximum.accumulate(self._rate))
        return records[np.searchsorted(self._end, as_of, side="left")]

    def draw(
        self, jobs: Submissions, as_of: Floats, runtimes: Floats, levels: Floats
    ) -> tuple[Floats, Floats]:
        """Bytes read and written at `levels` of each job's similar jobs, and how far to trust those, 0 to 1."""
        amounts, trust = np.zeros((2, *runtimes.shape)), np.zeros(len(jobs))
        for job, rows, weights in self._neighbours.nearest(jobs, as_of):
            order = np.argsort(self._rate[rows], kind="stable")
            apart = np.abs(np.log(runtimes[:, job, None]) - np.log(self._runtime[rows[order]])) + SAME_LENGTH
            reached = (weights[order] / (apart * np.sqrt(apart))).cumsum(axis=1)
            chosen = rows[order[(reached < levels[:, job, None] * reached[:, -1:]).sum(axis=1)]]
            stretch = runtimes[:, job] / self._runtime[chosen]
            # A shorter run keeps the similar job's bandwidth. A longer one moves more bytes, but slower.
            amounts[:, :, job] = self._bytes[:, chosen] * np.minimum(stretch, np.sqrt(stretch))
            trust[job] = weights.sum() / (weights.sum() + NOVELTY)
        return amounts, trust
