"""Capacity over time. No log lists outages, but it shows parts of the machine idle while jobs waited for them.

Idle for an hour proves nothing: that is the waste which a better schedule would use, and a capacity that followed
it would only replay the log. So a part counts as out of service only if it stayed idle for a day or more.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.ndimage import grey_closing

from jobcast.jobs import Floats, Mask, Rows
from jobcast.simulation.workload import AMOUNTS, Records, Workload, amounts_of, job_records

HOUR = 3600
# A partition is out of service in slices of a twentieth.
SLICES = 20
# One job with a mistaken date must not make the arrays of hours huge.
_MOST_HOURS = 20 * 366 * 24


@dataclass(frozen=True)
class Outages:
    """Row by row, one slice of a partition is out from `start` to `end`.

    `share` is the part of the CPUs that is out, over the hours in which a job waits or runs.
    """

    shortest_hours: int
    share: float
    partition: Rows
    slice_number: Rows
    start: Floats
    end: Floats

    @classmethod
    def fit(cls, workload: Workload, logged_starts: Floats, shortest_hours: int) -> Self:
        last = (logged_starts + workload.jobs["runtime"]).max()
        first = max(logged_starts.min(), last - _MOST_HOURS * HOUR)
        edges = first + HOUR * np.arange((last - first) // HOUR + 2)
        found, lost, offered = [np.zeros((0, 4), dtype=np.int64)], 0.0, 0.0
        for number, capacity in enumerate(amounts_of(workload.partitions)):
            own = workload.jobs["partition"] == number
            if not (own.any() and capacity[0]):
                continue
            jobs, starts = workload.jobs[own], logged_starts[own]
            counted = np.isfinite(capacity) & (capacity > 0)
            shares = amounts_of(jobs)[:, counted] / capacity[counted]
            fullest = _fullest(shares, starts, starts + jobs["runtime"], edges)
            # Closing fills every dip that is shorter than the window, and leaves the longer ones as they are.
            idle = 1 - grey_closing(fullest, size=shortest_hours)
            out = np.floor(SLICES * idle + 1e-9).clip(0)
            out[~_would_fit(np.ceil(SLICES * shares.max(axis=1) - 1e-9), jobs, starts, out, edges)] = 0
            found += [_stretches(out, number, slice_number) for slice_number in range(SLICES)]
            lost += capacity[0] * out.sum() / SLICES
            offered += capacity[0] * _in_use(jobs["release"], starts + jobs["runtime"], edges).sum()
        partition, slice_numbers, begin, stop = np.concatenate(found).T
        return cls(
            shortest_hours, lost / max(offered, 1), partition, slice_numbers, edges[begin], edges[stop]
        )

    def added_to(self, workload: Workload) -> Workload:
        """As further rows after the jobs. The scheduler learns of an outage when it begins, and kills no job."""
        seconds = self.end - self.start
        rows = job_records(
            len(seconds),
            np.zeros((len(seconds), *workload.jobs["resources"].shape[1:])),
            partition=self.partition,
            release=self.start,
            start=self.start,
            runtime=seconds,
            estimate=seconds,
            request=seconds,
            unannounced=1,
        )
        for name in AMOUNTS:
            whole = np.nan_to_num(workload.partitions[name][self.partition], posinf=0).T
            below, above = (np.floor(whole * (self.slice_number + side) / SLICES) for side in (0, 1))
            rows[name] = (above - below).T
        rows = rows[amounts_of(rows).any(axis=1)]
        limits = workload.limits.inserted(np.full(len(rows), len(workload.jobs)), 0, 0)
        return replace(workload, jobs=np.concatenate([workload.jobs, rows]), limits=limits)


def _fullest(shares: Floats, starts: Floats, ends: Floats, edges: Floats) -> Floats:
    """For each hour, the largest share of any resource that was in use at once."""
    times = np.concatenate([ends, starts, edges])
    order = np.argsort(times, kind="stable")
    changes = np.concatenate([-shares, shares, np.zeros((len(edges), shares.shape[1]))])
    levels, times = changes[order].cumsum(axis=0).max(axis=1), times[order]
    lasting = np.append(np.diff(times) > 0, True)
    fullest: Floats = np.maximum.reduceat(levels[lasting], np.searchsorted(times[lasting], edges[:-1]))
    return fullest


def _would_fit(slices: Floats, jobs: Records, starts: Floats, idle_slices: Floats, edges: Floats) -> Mask:
    """The hours all through which some job waited that needs no more than was idle."""
    begin, stop = np.searchsorted(edges, jobs["release"]), np.searchsorted(edges, starts, "right") - 1
    waited = (stop > begin) & (slices <= SLICES)
    changes = np.zeros((SLICES + 1, len(edges)))
    for hours, sign in ((begin, 1), (stop, -1)):
        np.add.at(changes, (slices[waited].astype(np.int64), hours[waited]), sign)
    waiting = changes.cumsum(axis=1).cumsum(axis=0)
    return waiting[idle_slices.astype(np.int64), np.arange(len(idle_slices))] > 0


def _in_use(releases: Floats, ends: Floats, edges: Floats) -> Mask:
    arrived, left = np.searchsorted(np.sort(releases), edges[1:]), np.searchsorted(np.sort(ends), edges[:-1])
    return arrived > left


def _stretches(out: Floats, partition: int, slice_number: int) -> Rows:
    """The partition, the slice, and the first hour and the hour after, of each time that this slice is out."""
    hours = np.flatnonzero(np.diff(out > slice_number, prepend=False, append=False)).reshape(-1, 2)
    return np.column_stack([np.full((len(hours), 2), (partition, slice_number)), hours])
