"""A site's jobs as models may see them.

Models answer many jobs in one call, each at its own moment. They reach outcomes only through look-ups that
are cut at that moment, and a query never carries its own outcome or its row in the history.
"""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any, Self, TypeVar

import numpy as np
import pandas as pd

from jobcast.jobs import Floats, Mask, Rows, Submissions, Texts, column_array, in_submission_order
from jobcast.targets import Target

T = TypeVar("T")


def _cached(store: dict[Hashable, Any], key: Hashable, build: Callable[[], T]) -> T:
    if key not in store:
        store[key] = build()
    built: T = store[key]
    return built


@dataclass(frozen=True)
class Queries:
    """Jobs to predict. Only what happened before a job's `as_of` may inform its prediction.

    `elapsed_seconds` is how long a job has already run, and 0 for one that has not started.
    """

    jobs: Submissions
    as_of: Floats
    elapsed_seconds: Floats
    _built: dict[Hashable, Any] = field(default_factory=dict, init=False, repr=False, compare=False)

    def __len__(self) -> int:
        return len(self.as_of)

    def cached(self, key: Hashable, build: Callable[[], T]) -> T:
        """Lets the models of several targets share their work on one request."""
        return _cached(self._built, key, build)

    def take(self, rows: Rows | Mask | slice) -> Self:
        return type(self)(self.jobs.take(rows), self.as_of[rows], self.elapsed_seconds[rows])


@dataclass(frozen=True)
class Examples:
    """Finished jobs to learn from, in order of ending, each as it was queried at its submission."""

    queries: Queries
    amounts: Floats
    end: Floats
    state: Texts

    def __len__(self) -> int:
        return len(self.amounts)

    def take(self, rows: Rows | Mask | slice) -> Self:
        return type(self)(self.queries.take(rows), self.amounts[rows], self.end[rows], self.state[rows])


class History:
    """An unchanging snapshot of a job table, in order of submission, that keeps the indexes built on it."""

    def __init__(self, jobs: pd.DataFrame) -> None:
        self.table = in_submission_order(jobs)
        self.jobs = Submissions.of_table(self.table)
        self.start: Floats = column_array(self.table, "start")
        self.end: Floats = column_array(self.table, "end")
        self.state: Texts = column_array(self.table, "state")
        self._built: dict[Hashable, Any] = {}

    def __len__(self) -> int:
        return len(self.jobs)

    def cached(self, key: Hashable, build: Callable[[], T]) -> T:
        return _cached(self._built, key, build)

    def amounts(self, target: Target) -> Floats:
        return self.cached(("amounts", target.name), lambda: target.amounts(self.table))

    def finished(self, target: Target) -> tuple[Rows, Floats]:
        """The rows whose `target` is known, in order of ending, and their ends."""

        def build() -> tuple[Rows, Floats]:
            rows = np.flatnonzero(np.isfinite(self.amounts(target)))
            rows = rows[np.argsort(self.end[rows], kind="stable")]
            return rows, self.end[rows]

        return self.cached(("finished", target.name), build)

    def queries(self, rows: Rows, lag_seconds: float = 0) -> Queries:
        """Stored jobs as they were asked about at submission, with logs that were `lag_seconds` behind."""
        jobs = self.jobs.take(rows)
        return Queries(jobs, jobs.submit - lag_seconds, np.zeros(len(rows)))

    def examples(self, target: Target, before: float, count: int, lag_seconds: float = 0) -> Examples:
        """The `count` latest jobs that ended before `before` with `target` known."""
        rows, ends = self.finished(target)
        stop = int(np.searchsorted(ends, before, side="left"))
        rows = rows[max(0, stop - count) : stop]
        amounts = self.amounts(target)[rows]
        return Examples(self.queries(rows, lag_seconds), amounts, self.end[rows], self.state[rows])

    def latest_of_user(self, queries: Queries, target: Target, count: int) -> Floats:
        """The amounts of each user's `count` latest finished jobs, latest first, padded with NaN."""
        rows, ends = self.finished(target)
        if not len(rows):
            return np.full((len(queries), count), np.nan)
        stride = len(rows) + 1

        def build() -> tuple[dict[str, int], Rows]:
            codes, users = pd.factorize(self.jobs.user[rows])
            return {user: code for code, user in enumerate(users)}, np.sort(
                codes * stride + np.arange(len(rows))
            )

        users, keys = self.cached(("by user", target.name), build)
        codes = np.array([users.get(user, -1) for user in queries.jobs.user], dtype=np.int64)
        stops = np.searchsorted(keys, codes * stride + np.searchsorted(ends, queries.as_of, side="left"))
        places = stops[:, None] - 1 - np.arange(count)
        found = keys[np.maximum(places, 0)]
        own = (places >= 0) & (found // stride == codes[:, None])
        return np.where(own, self.amounts(target)[rows[found % stride]], np.nan)
