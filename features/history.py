"""A site's jobs as models may see them.

Models answer many jobs in one call, each at its own moment. They reach outcomes only through look-ups that
are cut at that moment, and a query never carries its own outcome or its row in the history.

What is worked out from a history is `derived`. An updated history has all that its predecessor had, so that no
request pays for it, and gets most of it by splicing in the jobs that changed.
"""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace
from functools import cached_property, wraps
from typing import Any, Self, TypeVar, cast

import numpy as np
import pandas as pd

from jobcast.features.splicing import Splice
from jobcast.jobs import (
    SCRIPT_DTYPE,
    SUBMISSION_COLUMNS,
    TEXT_COLUMNS,
    Floats,
    Mask,
    Rows,
    Submissions,
    Texts,
    column_array,
    cores,
    eligible_times,
    in_submission_order,
    is_queued,
    runtime_seconds,
    wait_seconds,
)
from jobcast.targets import WAIT, Target

T = TypeVar("T")
F = TypeVar("F", bound=Callable[..., Any])


def _cached(store: dict[Hashable, Any], key: Hashable, build: Callable[[], T]) -> T:
    if key not in store:
        store[key] = build()
    built: T = store[key]
    return built


@dataclass(frozen=True)
class Queries:
    """Jobs to predict. Only what happened before a job's `as_of` may inform its prediction.

    `elapsed_seconds` is how long a job has already run, and 0 for one that has not started. In a question about
    a wait, it is how long the job has already waited, and the job's `submit` is when it became eligible.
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
    """Finished jobs to learn from, in order of ending, each as it was queried at its submission.

    A wait is finished when the job starts, which is then its `end` here.
    """

    queries: Queries
    amounts: Floats
    end: Floats
    state: Texts

    def __len__(self) -> int:
        return len(self.amounts)

    def take(self, rows: Rows | Mask | slice) -> Self:
        return type(self)(self.queries.take(rows), self.amounts[rows], self.end[rows], self.state[rows])


@dataclass(frozen=True)
class Change:
    """How a history comes from the one `before` it. `added` holds only the jobs that are new or changed."""

    before: "History"
    added: "History"
    splice: Splice


def derived(function: F) -> F:
    """Keeps a function of a history, and of further positional arguments, with that history.

    The function may look at `history.change`, to start from its result for the history before.
    """

    @wraps(function)
    def kept(history: "History", *arguments: Hashable) -> Any:
        return _cached(history._derived, (kept, *arguments), lambda: function(history, *arguments))

    return cast(F, kept)


def derived_by_row(function: F) -> F:
    """For an array in which each job's row depends on that job alone. An update computes only the added rows."""

    @derived
    @wraps(function)
    def kept(history: "History", *arguments: Hashable) -> Any:
        if (change := history.change) is None:
            return function(history, *arguments)
        return change.splice(kept(change.before, *arguments), function(change.added, *arguments))

    return cast(F, kept)


class History:
    """An unchanging snapshot of a job table, in order of submission, that keeps the indexes built on it.

    `is_whole` is false if older jobs of the site are left out. `change` is set only while `updated` runs.
    """

    def __init__(self, jobs: pd.DataFrame, is_whole: bool = True) -> None:
        self.table = in_submission_order(jobs)
        self._begin(list(jobs.columns), is_whole, None)

    def _begin(self, names: list[str], is_whole: bool, change: Change | None) -> None:
        self.column_names, self.is_whole, self.change = names, is_whole, change
        self._built: dict[Hashable, Any] = {}
        self._derived: dict[Any, Any] = {}
        self.jobs = Submissions(**{name: self.column(name) for name in SUBMISSION_COLUMNS})
        self.start: Floats = self.column("start")
        self.end: Floats = self.column("end")
        self.state: Texts = self.column("state")

    def __len__(self) -> int:
        return len(self.jobs)

    def updated(self, stays: Mask, added: "History", is_whole: bool = True) -> "History":
        """The rows that `stays` marks, and the jobs of `added`. It answers as if it had been built from them."""
        new = History.__new__(History)
        new._begin(self.column_names, is_whole, Change(self, added, Splice.of(self.jobs, stays, added.jobs)))
        for name in self.column_names:
            new.column(name)
        for function, *arguments in list(self._derived):
            function(new, *arguments)
        new.change = None
        return new

    @cached_property
    def table(self) -> pd.DataFrame:
        """An updated history has only its columns, and is slow to make this."""
        return self.table_of(slice(None))

    def table_of(self, rows: Rows | slice) -> pd.DataFrame:
        def series(name: str) -> Any:
            values = self.column(name)[rows]
            if name not in TEXT_COLUMNS:
                return values
            texts = pd.Series(values, dtype=object).mask(values == "")
            return texts.astype(SCRIPT_DTYPE if name == "script" else "str")

        return pd.DataFrame({name: series(name) for name in self.column_names})

    def cached(self, key: Hashable, build: Callable[[], T]) -> T:
        """Unlike what is `derived`, this is not carried over to an updated history."""
        return _cached(self._built, key, build)

    @derived_by_row
    def column(self, name: str) -> Any:
        return self.table[name].to_numpy() if name == "id" else column_array(self.table, name)

    @derived_by_row
    def hashes(self, name: str) -> Rows:
        """Of a column of text. They are good only for telling equal from unequal, in this process."""
        return np.fromiter(map(hash, self.column(name)), dtype=np.int64, count=len(self))

    @derived_by_row
    def queued(self) -> Mask:
        return is_queued(self.table)

    @derived_by_row
    def last_moments(self) -> Floats:
        """The last thing that is known to have happened to each job."""
        moments: Floats = np.fmax(self.jobs.submit, np.fmax(self.start, self.end))
        return moments

    @property
    def latest_moment(self) -> float:
        """Minus infinity if there is no job."""
        return float(self.last_moments().max(initial=-np.inf))

    @derived_by_row
    def runtimes(self) -> Floats:
        return runtime_seconds(self.table)

    @derived_by_row
    def cores(self) -> Floats:
        return cores(self.table)

    @derived_by_row
    def eligible(self) -> Floats:
        return eligible_times(self.table)

    @derived_by_row
    def amounts(self, target: Target) -> Floats:
        if target is WAIT:
            return wait_seconds(self.table)
        held_cores = self.cores() if target.per_core else None
        column = np.where(target.applies_to(self.column("gpus")), self.column(target.column), np.nan)
        return target.amounts_of(column, self.runtimes(), held_cores)

    @derived
    def known_for(self, target: Target) -> bytes:
        """Equal for targets that are known for the same jobs, which can then share their indexes."""
        return np.packbits(np.append(np.isfinite(self.amounts(target)), target is WAIT)).tobytes()

    @derived
    def by_end(self) -> Rows:
        """The rows that have an end, in order of ending."""
        ended, change = np.isfinite(self.end), self.change
        rows = np.flatnonzero(ended) if change is None else change.splice.added[ended[change.splice.added]]
        rows = rows[np.argsort(self.end[rows], kind="stable")]
        if change is None:
            return rows
        old = change.splice.moved[change.before.by_end()].astype(np.int64)
        old = old[old >= 0]
        # Complex numbers sort by one part and then by the other: here by end and then by row.
        return np.insert(old, np.searchsorted(self.end[old] + 1j * old, self.end[rows] + 1j * rows), rows)

    @derived
    def finished(self, target: Target) -> tuple[Rows, Floats]:
        """The rows whose `target` is known, in order of ending, and their ends. A wait ends when the job starts."""

        def build() -> tuple[Rows, Floats]:
            if target is WAIT:
                rows = np.flatnonzero(np.isfinite(self.amounts(WAIT)))
                rows = rows[np.argsort(self.start[rows], kind="stable")]
                return rows, self.start[rows]
            rows = self.by_end()[np.isfinite(self.amounts(target))[self.by_end()]]
            return rows, self.end[rows]

        return self.cached(("finished", self.known_for(target)), build)

    @derived
    def users(self) -> tuple[Rows, dict[int, int]]:
        """A number for each job's user, and the number for the hash of each name."""
        codes, hashes = pd.factorize(self.hashes("user"))
        return codes, {user: code for code, user in enumerate(hashes.tolist())}

    def user_codes(self, users: Texts) -> Rows:
        """Their numbers in `users`, and -1 for those with no job here."""
        known = self.users()[1]
        return np.array([known.get(hash(user), -1) for user in users], dtype=np.int64)

    def queries(self, rows: Rows, lag_seconds: float = 0, target: Target | None = None) -> Queries:
        """Stored jobs as they were asked about at submission, with logs that were `lag_seconds` behind.

        A job's wait is asked about when it becomes eligible.
        """
        jobs = self.jobs.take(rows)
        if target is WAIT:
            jobs = replace(jobs, submit=self.eligible()[rows])
        return Queries(jobs, jobs.submit - lag_seconds, np.zeros(len(rows)))

    def examples(self, target: Target, before: float, count: int, lag_seconds: float = 0) -> Examples:
        """The `count` latest jobs that ended before `before` with `target` known."""
        rows, ends = self.finished(target)
        stop = int(np.searchsorted(ends, before, side="left"))
        rows, ends = rows[max(0, stop - count) : stop], ends[max(0, stop - count) : stop]
        states = np.full(len(rows), "", dtype=object) if target is WAIT else self.state[rows]
        return Examples(self.queries(rows, lag_seconds, target), self.amounts(target)[rows], ends, states)

    def latest_of_user(self, queries: Queries, target: Target, count: int) -> Floats:
        """The amounts of each user's `count` latest finished jobs, latest first, padded with NaN."""
        rows = self.latest_rows(queries, target, count)
        return (
            np.where(rows >= 0, self.amounts(target)[rows], np.nan)
            if len(self)
            else np.full(rows.shape, np.nan)
        )

    def latest_rows(self, queries: Queries, target: Target, count: int) -> Rows:
        """The rows of those jobs, padded with -1."""
        rows, ends = self.finished(target)
        if not len(rows):
            return np.full((len(queries), count), -1)
        stride, keys, codes = len(rows) + 1, self.by_user(target), self.user_codes(queries.jobs.user)
        stops = np.searchsorted(keys, codes * stride + np.searchsorted(ends, queries.as_of, side="left"))
        places = stops[:, None] - 1 - np.arange(count)
        found = keys[np.maximum(places, 0)]
        own = (places >= 0) & (found // stride == codes[:, None])
        return np.where(own, rows[found % stride], -1)

    @derived
    def by_user(self, target: Target) -> Rows:
        """Each place in `finished`, plus its user's number times one more than their count, sorted."""
        rows = self.finished(target)[0]
        return self.cached(
            ("by user", self.known_for(target)),
            lambda: np.sort(self.users()[0][rows] * (len(rows) + 1) + np.arange(len(rows))),
        )
