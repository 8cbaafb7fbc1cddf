"""Sums jobs by period and by owner. The tallies of any sets of jobs add up to the tally of them all."""

from collections.abc import Iterable
from dataclasses import dataclass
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
        facets = [jobs["user"], jobs["account"], queues_in_force(jobs), pd.Series(job_classes(jobs))]
        combined = np.zeros(len(jobs), dtype=np.int64)
        for facet in facets:
            codes, names = pd.factorize(facet, use_na_sentinel=False)
            combined = pd.factorize(combined * len(names) + codes)[0]
        firsts = np.unique(combined, return_index=True)[1]
        met = zip(*(facet.take(firsts).fillna("").tolist() for facet in facets), strict=True)
        own = [self._numbers.setdefault(owner, len(self._numbers)) for owner in met]
        numbers: Rows = np.array(own, dtype=np.int64)[combined]
        return numbers

    def table(self) -> pd.DataFrame:
        """A row for each number."""
        return pd.DataFrame(list(self._numbers), columns=list(FACETS), dtype=object)


@dataclass(frozen=True)
class Tally:
    """`sums` has rows of a `period` and an `owner`, with amounts and two counts: the jobs that `started` in the
    period, and those that were `carried` into it. An amount that no job has may lack its column.

    `starts` has a row for each job that started: its `period`, `owner` and `wait`, and its class for each of the
    `CLASS_TARGETS`, or 0.
    """

    sums: pd.DataFrame
    starts: pd.DataFrame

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
        starts = pd.DataFrame(
            {
                "period": (first + periods.first).astype(np.int32),
                "owner": owner.astype(np.int32),
                "wait": wait_seconds(jobs).astype(np.float32),
            }
            | _classes(jobs)
        )
        return cls(sums, starts[start >= edges[0]].reset_index(drop=True))

    @classmethod
    def joined(cls, tallies: Iterable[Self]) -> Self:
        """There must be one at least."""
        sums, starts = zip(*((each.sums, each.starts) for each in tallies), strict=True)
        return cls(pd.concat(sums, ignore_index=True), pd.concat(starts, ignore_index=True))

    def where(self, column: str, values: range | Rows) -> Self:
        """Of these periods or owners."""

        def chosen(table: pd.DataFrame) -> pd.DataFrame:
            own = table[column].to_numpy()
            kept = (
                (own >= values.start) & (own < values.stop)
                if isinstance(values, range)
                else np.isin(own, values)
            )
            return table if kept.all() else table[kept]

        return type(self)(chosen(self.sums), chosen(self.starts))


def _classes(jobs: pd.DataFrame) -> dict[str, npt.NDArray[np.int8]]:
    classes = {}
    for target in CLASS_TARGETS:
        amounts = target.amounts(jobs)
        classes[target.name] = np.where(np.isnan(amounts), 0, target.classes(amounts)).astype(np.int8)
    return classes
