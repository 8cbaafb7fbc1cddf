"""Whose bytes a burst is made of: by user, by sweep and by job."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from jobcast.features.sweeps import sweeps_of
from jobcast.forecast import Cause, SweepCause, UserCause
from jobcast.forecasting.futures import Futures
from jobcast.jobs import Floats, Mask, Rows, Submissions, column_array

CAUSES_NAMED = 5
SMALLEST_SHARE = 0.01
# The shares rest on at least this part of the futures, however few of them pass the threshold.
FEWEST_VOTERS = 0.25


@dataclass(frozen=True)
class Queue:
    """The queued jobs, each with the number of its user and of its sweep. A job on its own is a sweep of one."""

    jobs: Submissions
    running: Mask
    users: Rows
    sweeps: Rows

    @classmethod
    def of_table(cls, queue: pd.DataFrame) -> Self:
        jobs = Submissions.of_table(queue)
        users = pd.factorize(jobs.user)[0]
        # An array is one sweep, whatever its tasks are called and whatever was submitted beside it.
        arrays = pd.factorize(jobs.array_id)[0] * len(jobs) + users
        sweeps = pd.factorize(np.where(jobs.array_id != "", -1 - arrays, sweeps_of(jobs)))[0]
        return cls(jobs, np.isfinite(column_array(queue, "start")), users, sweeps)

    @property
    def in_sweep(self) -> Mask:
        return np.bincount(self.sweeps)[self.sweeps] > 1


@dataclass(frozen=True)
class Shares:
    """The parts of a burst's bytes. `jobs` has one for each queued job."""

    jobs: Floats
    unsubmitted: float
    background: float


def shares_of(futures: Futures, threshold: float, first: int, stop: int) -> Shares:
    """Of the minutes from `first` to before `stop`, in the futures in which they have a burst.

    Each future has one vote: bytes are so heavy-tailed that one wild draw would decide a sum.
    """
    peaks = (futures.read[:, first:stop] + futures.write[:, first:stop]).max(axis=1)
    rest = [60 * part[:, first:stop].sum(axis=1) for part in (futures.unsubmitted, futures.background)]
    parts = np.column_stack([futures.moved(first, stop), *rest])
    moved = parts.sum(axis=1)
    voters = (peaks >= min(threshold, np.quantile(peaks, 1 - FEWEST_VOTERS))) & (moved > 0)
    if not voters.any():
        # Only the calibration expects traffic here, and no job accounts for it.
        return Shares(np.zeros(parts.shape[1] - 2), 0.0, 1.0)
    shares = (parts[voters] / moved[voters, None]).mean(axis=0)
    return Shares(shares[:-2], float(shares[-2]), float(shares[-1]))


def user_causes(queue: Queue, shares: Floats) -> list[UserCause]:
    return [
        UserCause(
            user=queue.jobs.user[rows[0]] or None,
            share=share,
            running_jobs=int(queue.running[rows].sum()),
            waiting_jobs=int((~queue.running[rows]).sum()),
        )
        for share, rows in _heaviest(queue.users, shares)
    ]


def sweep_causes(queue: Queue, shares: Floats) -> list[SweepCause]:
    jobs = queue.jobs
    found = []
    for share, rows in _heaviest(queue.sweeps, np.where(queue.in_sweep, shares, 0)):
        own = np.flatnonzero(queue.sweeps == queue.sweeps[rows[0]])
        first, last = own[np.lexsort((jobs.array_index[own], jobs.submit[own]))[[0, -1]]]
        found.append(
            SweepCause(
                user=jobs.user[first] or None,
                name=jobs.name[first] or None,
                array_id=jobs.array_id[first] or None,
                first_job_id=jobs.job_id[first],
                last_job_id=jobs.job_id[last],
                jobs=len(own),
                share=share,
            )
        )
    return found


def job_causes(queue: Queue, shares: Floats) -> list[Cause]:
    jobs = queue.jobs
    return [
        Cause(
            job_id=jobs.job_id[row],
            share=share,
            user=jobs.user[row] or None,
            name=jobs.name[row] or None,
            in_sweep=queue.in_sweep[row],
        )
        for share, (row,) in _heaviest(np.arange(len(shares)), shares)
    ]


def _heaviest(groups: Rows, shares: Floats) -> Iterator[tuple[float, Rows]]:
    """The share of each group that is worth naming, and the rows of its jobs that play a real part."""
    totals = np.bincount(groups, shares)
    for group in np.argsort(-totals, kind="stable")[:CAUSES_NAMED]:
        if totals[group] >= SMALLEST_SHARE:
            own = np.where(groups == group, shares, 0)
            yield min(float(totals[group]), 1.0), np.flatnonzero(own >= SMALLEST_SHARE * own.max())
