"""Carries an array with a row for each job over to a history in which a few jobs have come and gone."""

from bisect import bisect_left
from dataclasses import dataclass
from typing import Any, Self, TypeVar, cast

import numpy as np
import numpy.typing as npt

from jobcast.jobs import Mask, Rows, Submissions

A = TypeVar("A", bound=npt.NDArray[Any])


@dataclass(frozen=True)
class Splice:
    """`moved` is the new row of each old job, or -1 if it goes. `added` is the new row of each added job.

    `source` is the old row of each new one, and 0 for those that are added.
    """

    moved: npt.NDArray[np.int32]
    added: Rows
    source: Rows

    @classmethod
    def of(cls, old: Submissions, stays: Mask, added: Submissions) -> Self:
        """Both are in order of submission, and so is the result."""
        places = np.searchsorted(old.submit, added.submit, side="left")
        stops = np.searchsorted(old.submit, added.submit, side="right")
        for job in np.flatnonzero(stops > places):
            places[job] = bisect_left(old.job_id, _tie(added.job_id[job]), places[job], stops[job], key=_tie)
        staying = np.flatnonzero(stays)
        before = np.searchsorted(staying, places)
        added_rows, source = before + np.arange(len(added)), np.insert(staying, before, 0)
        moved = np.full(len(old), -1, dtype=np.int32)
        moved[staying] = np.delete(np.arange(len(source)), added_rows)
        return cls(moved, added_rows, source)

    def __call__(self, old: A, added: A) -> A:
        if not len(old):
            return added
        new = cast(A, old.take(self.source, axis=0))
        new[self.added] = added
        return new


def _tie(job_id: str) -> tuple[int, str]:
    """The order of `in_submission_order` among jobs of one moment."""
    return len(job_id), job_id
