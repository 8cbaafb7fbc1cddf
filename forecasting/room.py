"""What no scheduler can get round: the jobs that run, the nodes that are down, and the reservations.

These are bounds on a start, found with no simulation. They ignore the other waiting jobs.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from jobcast.forecasting.reservations import held_by
from jobcast.jobs import SUBMISSION_COLUMNS, Floats, Rows, Submissions
from jobcast.settings.forecast import Cluster, Reservation
from jobcast.simulation.cluster import choices_of, in_service, needs_of
from jobcast.simulation.resources import Resources
from jobcast.simulation.workload import amounts_of


@dataclass(frozen=True)
class _Needs:
    """A row for each partition that a job may run in. `owners` are the jobs, and -1 for those that are running.

    `amounts`, and the `sizes` of the partitions, have a column for the CPUs, the GPUs and each of `resources`.
    """

    owners: Rows
    partition: Rows
    amounts: Floats
    sizes: Floats
    resources: Resources

    @classmethod
    def of(cls, jobs: Submissions, cluster: Cluster, running: Submissions | None = None) -> Self:
        """Which resources are counted depends on the jobs. So any `running` ones are given here, and come first."""
        choices, owners = choices_of(jobs, cluster, np.full(len(jobs), True))
        if running:
            both = {name: [getattr(running, name), getattr(choices, name)] for name in SUBMISSION_COLUMNS}
            choices = Submissions(**{name: np.concatenate(parts) for name, parts in both.items()})
            owners = np.append(np.full(len(running), -1), owners)
        needs = needs_of(choices, cluster)
        resources = Resources.of(choices, needs, cluster, owners >= 0)
        sizes = np.column_stack([[*map(in_service, cluster.partitions.values())], resources.capacities])
        amounts = np.column_stack([needs.cpus, needs.gpus, resources.needs])
        return cls(owners, needs.partition, amounts, sizes, resources)

    @property
    def firsts(self) -> Rows:
        """The first row of each job that is not running."""
        return np.flatnonzero(np.diff(self.owners, prepend=-1))


class Room:
    """`ends` has a row for each future and a column for each of the `running` jobs."""

    def __init__(self, cluster: Cluster, moment: float, running: Submissions, ends: Floats) -> None:
        self.moment, self._cluster = moment, cluster
        # A best-effort job gives way, and one in a reservation holds only what that has taken.
        holds = (running.besteffort != 1) & (running.reservation == "")
        self._running, self._ends = running.take(holds), np.maximum(ends[:, holds], moment)

    def first_fits(self, jobs: Submissions) -> Floats:
        """By future and job, when enough is free for it. One that fits in no partition is given no bound."""
        needs = _Needs.of(jobs, self._cluster, self._running)
        times, asked = np.full((len(self._ends), len(needs.owners)), np.inf), needs.owners >= 0
        for number in np.unique(needs.partition[asked & (needs.partition >= 0)]).tolist():
            own = np.flatnonzero(asked & (needs.partition == number))
            kinds, places = np.unique(needs.amounts[own], axis=0, return_inverse=True)
            for future, (when, free) in enumerate(self._free_over_time(needs, number)):
                steps = np.max([*map(np.searchsorted, free.T, kinds.T)], axis=0)
                times[future, own] = np.append(when, np.inf)[steps][places]
        return np.nan_to_num(self._earliest_clear(jobs, needs, times), posinf=self.moment)

    def past_reservations(self, jobs: Submissions, starts: Floats) -> Floats:
        """A start moves to the end of a reservation that leaves the job too little before its time limit is up."""
        if not self._cluster.reservations:
            return starts
        needs = _Needs.of(jobs, self._cluster)
        too_large = (needs.amounts > needs.sizes[needs.partition]).any(axis=1)
        moved = self._earliest_clear(jobs, needs, np.where(too_large, np.inf, starts[:, needs.owners]))
        return np.where(np.isinf(moved), starts, moved)

    def reservations_in_way(self, jobs: Submissions, starts: Floats) -> list[Reservation | None]:
        """For each job and its one start, the reservation at whose end it can start instead."""
        by_end = {each.end.timestamp(): each for each in self._cluster.reservations}
        moved = self.past_reservations(jobs, starts[None])[0]
        return [by_end[new] if new > old else None for old, new in zip(starts, moved, strict=True)]

    def shares(self, jobs: Submissions) -> tuple[Rows, Floats]:
        """A number for the set of partitions that each job may run in, and by resource its share of them all."""
        needs = _Needs.of(jobs, self._cluster)
        # The other columns mean different things in different partitions.
        firsts, pooled = needs.firsts, np.append([True, True], needs.resources.of_kind("memory", "gpu_type"))
        sizes = np.add.reduceat(needs.sizes[needs.partition], firsts)
        shares = np.minimum.reduceat(needs.amounts, firsts) / np.maximum(sizes, 1)
        sets = np.add.reduceat(2 ** (needs.partition + 1).astype(object), firsts)
        return pd.factorize(sets)[0], shares[:, pooled]

    def _free_over_time(self, needs: _Needs, number: int) -> Iterator[tuple[Floats, Floats]]:
        """For each future: now and each later end in a partition, and what is free of each resource from then."""
        own = np.flatnonzero((needs.owners < 0) & (needs.partition == number))
        ends, amounts = self._ends[:, own], needs.amounts[own]
        free = np.maximum(needs.sizes[number] - amounts.sum(axis=0), 0)
        for reservation, taken in self._reservations(needs):
            if reservation.start.timestamp() <= self.moment:
                ends = np.insert(ends, 0, reservation.end.timestamp(), axis=1)
                amounts, free = np.vstack([taken[number], amounts]), free - taken[number]
        amounts = np.vstack([free, amounts])
        for times in np.insert(ends, 0, self.moment, axis=1):
            order = np.argsort(times, kind="stable")
            yield times[order], np.maximum(amounts[order].cumsum(axis=0), 0)

    def _earliest_clear(self, jobs: Submissions, needs: _Needs, times: Floats) -> Floats:
        """Moves the `times` in each partition past its reservations, and takes each job's earliest."""
        limits = np.nan_to_num(jobs.requested_seconds)[needs.owners]
        for reservation, taken in self._reservations(needs):
            opens, closes = reservation.start.timestamp(), reservation.end.timestamp()
            shut_out = (needs.amounts > np.maximum(needs.sizes - taken, 0)[needs.partition]).any(axis=1)
            shut_out &= jobs.reservation[needs.owners] != reservation.name
            times = np.where(shut_out & (times + limits > opens) & (times < closes), closes, times)
        earliest: Floats = np.minimum.reduceat(times, needs.firsts, axis=1)
        return earliest

    def _reservations(self, needs: _Needs) -> Iterator[tuple[Reservation, Floats]]:
        """Those that are not over, earliest first, each with what it takes by partition and resource."""
        for each in sorted(self._cluster.reservations, key=lambda reservation: reservation.start):
            if each.end.timestamp() > self.moment:
                held, taken = held_by(each, needs.resources, self._cluster), np.zeros(needs.sizes.shape)
                taken[held["partition"]] = amounts_of(held)
                yield each, taken
