"""Heterogeneous jobs, whose components (`123+0`, `123+1`) start together.

The components that wait in one partition are simulated as one job, which the first of them carries. Those in
different partitions are simulated apart, and then all get the start of the last. Jobs behind them are not
delayed for that difference.
"""

import re
from collections import defaultdict
from dataclasses import dataclass
from typing import Self

import numpy as np

from jobcast.jobs import Floats, Mask, Rows, Texts
from jobcast.simulation.workload import AMOUNTS, Records, amounts_of

_COMPONENT = re.compile(r"(\d+)\+\d+")


def component_sets(job_ids: Texts, waiting: Mask) -> list[Rows]:
    """The rows of each heterogeneous job that has several components waiting."""
    sets = defaultdict(list)
    for row in np.flatnonzero(waiting).tolist():
        if found := _COMPONENT.fullmatch(job_ids[row]):
            sets[found[1]].append(row)
    return [np.array(rows) for rows in sets.values() if len(rows) > 1]


@dataclass(frozen=True)
class Components:
    """`carriers` has, for each job, the row that is simulated for it: usually its own."""

    sets: list[Rows]
    carriers: Rows

    @classmethod
    def of(cls, sets: list[Rows], partitions: Rows) -> Self:
        carriers = np.arange(len(partitions))
        for rows in sets:
            _, first, places = np.unique(partitions[rows], return_index=True, return_inverse=True)
            carriers[rows] = rows[first[places]]
        return cls(sets, carriers)

    @property
    def carried(self) -> Rows:
        return np.flatnonzero(self.carriers != np.arange(len(self.carriers)))

    def merge(self, jobs: Records) -> None:
        """Gives each carrier all that its components need. If one of them cannot start, none does."""
        for rows in self.sets:
            jobs["release"][rows] = jobs["release"][rows].max()
        carried = self.carried
        for name in (*AMOUNTS, "io"):
            np.add.at(jobs[name], self.carriers[carried], jobs[name][carried])
        for name in ("estimate", "request"):
            np.maximum.at(jobs[name], self.carriers[carried], jobs[name][carried])
        jobs["release"][carried] = np.inf

    def too_large(self, merged: Records, partitions: Records) -> list[int]:
        """The carriers that need more than their partition has."""
        rows = np.unique(self.carriers[self.carried])
        needs, has = merged[rows], partitions[merged["partition"][rows]]
        found: list[int] = rows[(amounts_of(needs) > amounts_of(has)).any(axis=1)].tolist()
        return found

    def longest(self, runtimes: Floats) -> Floats:
        """A carrier runs until its last component ends. There is a row for each future."""
        longest = runtimes.copy()
        for row in self.carried:
            longest[:, self.carriers[row]] = np.maximum(longest[:, self.carriers[row]], runtimes[:, row])
        return longest

    def together(self, starts: Floats) -> Floats:
        shared = starts.copy()
        for rows in self.sets:
            shared[:, rows] = starts[:, self.carriers[rows]].max(axis=1, keepdims=True)
        return shared
