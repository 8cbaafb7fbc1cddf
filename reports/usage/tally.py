"""Sums jobs by period and by owner. The tallies of any sets of jobs add up to the tally of them all."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import numpy.typing as npt
import pandas as pd

from jobcast.features.fields import job_classes
from jobcast.jobs import Rows, column_array, queues_in_force, wait_seconds
from jobcast.reports.usage.amounts import AMOUNT_COLUMNS, job_amounts
from jobcast.reports.usage.periods import Periods
from jobcast.settings.prices import Prices
from jobcast.targets import TARGETS

CLASS_TARGETS = tuple(target for target in TARGETS.values() if target.is_class)
FACETS = ("user", "account", "queue", "job_class")
TALLY_COLUMNS = tuple(
    dict.fromkeys(
        (
            *AMOUNT_COLUMNS,
            *("user", "account", "interactive", "besteffort", "submit", "eligible"),
            *(target.column for target in CLASS_TARGETS),
        )
    )
)


class Owners:
    """Numbers each combination of the `FACETS` that it meets. An unknown name is empty."""

    def __init__(self) -> None:
        self._numbers: dict[tuple[str, ...], int] = {}

    def numbers(self, jobs: pd.DataFrame) -> Rows:
        facets = [
            jobs["user"],
            jobs["account"],
            queues_in_force(jobs),
            pd.Series(job_classes(jobs), dtype=object),
        ]
        combined = np.zeros(len(jobs), dtype=np.int64)
        encoded = [
            (codes, np.append(names.to_numpy(object), "")) for codes, names in map(pd.factorize, facets)
        ]
        for codes, names in encoded:
            combined = pd.factorize(combined * len(names) + codes + 1)[0]
        firsts = np.unique(combined, return_index=True)[1]
        met = zip(*(names.take(codes[firsts]).tolist() for codes, names in encoded), strict=True)
        own = [self._numbers.setdefault(owner, len(self._numbers)) for owner in met]
        numbers: Rows = np.array(own, dtype=np.int64)[combined]
        return numbers

    def table(self) -> pd.DataFrame:
        """A row for each number."""
        return pd.DataFrame(list(self._numbers), columns=list(FACETS), dtype=object)


@dataclass(frozen=True)
class Tally:
    """Each table has a `period` and an `owner`.

    `sums` has the amounts, and two counts: the jobs that `started` in the period, and those that were `carried` into
    it. An amount that no job has may lack its column. `waits` has the `seconds` of each job that started.
    `classes` counts those `jobs` by their class for each of the `CLASS_TARGETS`, where 0 is unknown.
    """

    sums: pd.DataFrame
    waits: pd.DataFrame
    classes: pd.DataFrame

    @classmethod
    def of(cls, jobs: pd.DataFrame, periods: Periods, owners: Owners, prices: Prices) -> Self:
        """`jobs` have the `TALLY_COLUMNS`, a start and an end. Each is spread evenly from one to the other.

        That goes for its suspended time too, since no log says when that was.
        """
        edges = periods.edges
        inside = (jobs["start"] < edges[-1]) & ((jobs["end"] > edges[0]) | (jobs["start"] >= edges[0]))
        jobs = jobs if inside.all() else jobs[inside].reset_index(drop=True)
        start, end, owner = column_array(jobs, "start"), column_array(jobs, "end"), owners.numbers(jobs)
        first = np.maximum(np.searchsorted(edges, start, side="right") - 1, 0)
        last = np.clip(np.searchsorted(edges, end, side="left") - 1, first, len(edges) - 2)

        # A piece for each period that a job ran in.
        counts = last - first + 1
        job = np.repeat(np.arange(len(jobs)), counts)
        place = np.arange(len(job)) - np.repeat(counts.cumsum() - counts - first, counts)
        within = np.minimum(end[job], edges[place + 1]) - np.maximum(start[job], edges[place])
        whole = (end - start)[job]
        part = np.divide(within, whole, out=np.ones(len(job)), where=whole > 0)
        carried = start[job] < edges[place]
        pieces = {name: values[job] * part for name, values in job_amounts(jobs, prices).items()}
        pieces |= {"started": 1.0 * ~carried, "carried": 1.0 * carried}

        groups, names = pd.factorize(owner[job] * len(edges) + place)
        sums = pd.DataFrame(pieces).groupby(groups).sum(min_count=1).reset_index(drop=True)
        sums = sums.assign(period=names % len(edges) + periods.first, owner=names // len(edges))

        starts = {"period": (first + periods.first).astype(np.int32), "owner": owner.astype(np.int32)}
        started, seconds = start >= edges[0], wait_seconds(jobs).astype(np.float32)
        waits = pd.DataFrame(starts | {"seconds": seconds})[started & ~np.isnan(seconds)]
        classes = pd.DataFrame(starts | _classes(jobs))[started].value_counts(sort=False)
        # A copy holds the columns of one type together, and tables of that kind are joined several times faster.
        tables = sums, waits.reset_index(drop=True), classes.reset_index(name="jobs")
        return cls(*(table.copy() for table in tables))

    @classmethod
    def joined(cls, tallies: Iterable[Self]) -> Self:
        """There must be one at least."""
        tables = zip(*(each._tables for each in tallies), strict=True)
        return cls(*(pd.concat(parts, ignore_index=True) for parts in tables))

    def where(self, column: str, values: range | Rows) -> Self:
        """Of these periods or owners."""

        def chosen(table: pd.DataFrame) -> pd.DataFrame:
            own = table[column].to_numpy()
            is_range = isinstance(values, range)
            kept = (own >= values[0]) & (own <= values[-1]) if is_range else np.isin(own, values)
            return table if kept.all() else table[kept]

        return type(self)(*map(chosen, self._tables))

    def counted_from(self, first: int) -> Self:
        """With that period as number 0."""
        return type(self)(*(table.assign(period=table["period"] - first) for table in self._tables))

    def without_waits(self) -> Self:
        """For rows whose waits are not wanted. They take the longest."""
        return replace(self, waits=self.waits[:0])

    @property
    def _tables(self) -> tuple[pd.DataFrame, ...]:
        return self.sums, self.waits, self.classes


def _classes(jobs: pd.DataFrame) -> dict[str, npt.NDArray[np.int8]]:
    classes = {}
    for target in CLASS_TARGETS:
        amounts = target.amounts(jobs)
        classes[target.name] = np.where(np.isnan(amounts), 0, target.classes(amounts)).astype(np.int8)
    return classes
