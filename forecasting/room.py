"""What no scheduler can get round: the jobs that run, the nodes that are down, and the reservations.

These are bounds on a start, found with no simulation. They ignore the other waiting jobs.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from jobcast.jobs import Floats, Rows, Submissions
from jobcast.settings.forecast import Cluster, Reservation
from jobcast.simulation.cluster import choices_of, needs_of


@dataclass(frozen=True)
class _Needs:
    """A row for each partition that a job may run in. `owners` are the jobs. `amounts` has a column a resource."""

    owners: Rows
    partition: Rows
    amounts: Floats

    @classmethod
    def of(cls, jobs: Submissions, cluster: Cluster, may_choose: bool = True) -> "_Needs":
        choices, owners = choices_of(jobs, cluster, np.full(len(jobs), may_choose))
        needs = needs_of(choices, cluster)
        return cls(owners, needs.partition, np.column_stack([needs.cpus, needs.gpus]))

    def earliest(self, times: Floats) -> Floats:
        """Of each job's partitions."""
        found: Floats = np.minimum.reduceat(times, np.flatnonzero(np.diff(self.owners, prepend=-1)), axis=1)
        return found


class Room:
    """`ends` has a row for each future and a column for each of the `running` jobs."""

    def __init__(self, cluster: Cluster, moment: float, running: Submissions, ends: Floats) -> None:
        self.moment, self._cluster = moment, cluster
        self._sizes = np.array(
            [(p.cpus - p.down_cpus, (p.gpus or 0) - p.down_gpus) for p in cluster.partitions.values()],
            dtype=np.float64,
        ).clip(0)
        # A best-effort job gives way, and one in a reservation holds only what that has taken.
        holds = (running.besteffort != 1) & (running.reservation == "")
        self._held = _Needs.of(running.take(holds), cluster, may_choose=False)
        self._ends = np.maximum(ends[:, holds], moment)
        self._freed: dict[int, tuple[Floats, Floats]] = {}

    def first_fits(self, jobs: Submissions) -> Floats:
        """By future and job, when enough is free for it. One that fits in no partition is given no bound."""
        needs = _Needs.of(jobs, self._cluster)
        times = np.full((len(self._ends), len(needs.owners)), np.inf)
        for number in np.unique(needs.partition[needs.partition >= 0]).tolist():
            own = np.flatnonzero(needs.partition == number)
            kinds, places = np.unique(needs.amounts[own], axis=0, return_inverse=True)
            for future, (when, free) in enumerate(zip(*self._free_over_time(number), strict=True)):
                steps = np.max([*map(np.searchsorted, free.T, kinds.T)], axis=0)
                times[future, own] = np.append(when, np.inf)[steps][places]
        return np.nan_to_num(needs.earliest(self._past_reservations(jobs, needs, times)), posinf=self.moment)

    def past_reservations(self, jobs: Submissions, starts: Floats) -> Floats:
        """A start moves to the end of a reservation that leaves the job too little before its time limit is up."""
        if not self._cluster.reservations:
            return starts
        needs = _Needs.of(jobs, self._cluster)
        times = self._past_reservations(jobs, needs, starts[:, needs.owners])
        too_large = (needs.amounts > self._sizes[needs.partition]).any(axis=1)
        moved = needs.earliest(np.where(too_large, np.inf, times))
        return np.where(np.isinf(moved), starts, moved)

    def reservations_in_way(self, jobs: Submissions, starts: Floats) -> list[Reservation | None]:
        """For each job and its one start, the reservation at whose end it can start instead."""
        by_end = {each.end.timestamp(): each for each in self._cluster.reservations}
        moved = self.past_reservations(jobs, starts[None])[0]
        return [by_end[new] if new > old else None for old, new in zip(starts, moved, strict=True)]

    def shares(self, jobs: Submissions) -> tuple[Rows, Floats]:
        """A number for the set of partitions that each job may run in, and by resource its share of them all."""
        needs = _Needs.of(jobs, self._cluster)
        firsts = np.flatnonzero(np.diff(needs.owners, prepend=-1))
        sizes = np.add.reduceat(self._sizes[needs.partition], firsts)
        sets = np.add.reduceat(2 ** (needs.partition + 1).astype(object), firsts)
        return pd.factorize(sets)[0], np.minimum.reduceat(needs.amounts, firsts) / np.maximum(sizes, 1)

    def _free_over_time(self, number: int) -> tuple[Floats, Floats]:
        """By future: now and each later end in a partition, and what is free of each resource from then on."""
        if number not in self._freed:
            own = self._held.partition == number
            ends, amounts = self._ends[:, own], self._held.amounts[own]
            free = np.maximum(self._sizes[number] - amounts.sum(axis=0), 0)
            for reservation, taken in self._reservations():
                if reservation.start.timestamp() <= self.moment:
                    ends = np.insert(ends, 0, reservation.end.timestamp(), axis=1)
                    amounts, free = np.vstack([taken[number], amounts]), free - taken[number]
            ends, amounts = np.insert(ends, 0, self.moment, axis=1), np.vstack([free, amounts])
            order = np.argsort(ends, axis=1, kind="stable")
            self._freed[number] = np.sort(ends, axis=1), np.maximum(amounts[order].cumsum(axis=1), 0)
        return self._freed[number]

    def _past_reservations(self, jobs: Submissions, needs: _Needs, times: Floats) -> Floats:
        limits = np.nan_to_num(jobs.requested_seconds)[needs.owners]
        for reservation, taken in self._reservations():
            opens, closes = reservation.start.timestamp(), reservation.end.timestamp()
            shut_out = (needs.amounts > np.maximum(self._sizes - taken, 0)[needs.partition]).any(axis=1)
            shut_out &= jobs.reservation[needs.owners] != reservation.name
            times = np.where(shut_out & (times + limits > opens) & (times < closes), closes, times)
        return times

    def _reservations(self) -> Iterator[tuple[Reservation, Floats]]:
        """Those that are not over, earliest first, each with what it takes by partition and resource."""
        for each in sorted(self._cluster.reservations, key=lambda reservation: reservation.start):
            if each.end.timestamp() > self.moment:
                taken = self._sizes.copy()
                if each.cpus:
                    taken[:] = each.cpus, each.gpus
                taken[[each.partition not in (None, name) for name in self._cluster.partitions]] = 0
                yield each, taken
