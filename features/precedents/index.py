"""A history sorted so that the jobs that share a label, up to any moment, are one slice."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import numpy.typing as npt

from jobcast.features.history import History, derived, derived_by_row
from jobcast.features.precedents import traits
from jobcast.features.precedents.traits import Float32s, Traits, spliced_traits, traits_of
from jobcast.features.sweeps import begins_sweep
from jobcast.jobs import Floats, Rows
from jobcast.simulation.compiled import compiled, inlined
from jobcast.targets import Target

Int32s = npt.NDArray[np.int32]

# The labels by which jobs are indexed. Submissions and starts use only the first two.
KEYS = (
    *(traits.SIBLING, traits.USER, traits.USER_LIMIT, traits.USER_SIZE, traits.REQUEST),
    *(traits.TWIN, traits.SITE, traits.USER_NAME),
)
BY_SIBLING, BY_USER, BY_TWIN, BY_SITE = map(
    KEYS.index, (traits.SIBLING, traits.USER, traits.TWIN, traits.SITE)
)
COMPLETED, FAILED, TIMED_OUT, CANCELLED = range(1, 5)
_ENDINGS = {
    "completed": COMPLETED,
    "failed": FAILED,
    "out_of_memory": FAILED,
    "timeout": TIMED_OUT,
    "cancelled": CANCELLED,
}


class Index(NamedTuple):
    """For each of `KEYS`, the same `rows`, sorted by that label and then by `times`, which is by row."""

    labels: Rows
    rows: Int32s
    times: Floats


class Past(NamedTuple):
    """What every target shares. `left` is when a job left the system: infinite while it is still there."""

    submitted: Index
    started: Index
    left: Floats
    log_runtime: Float32s
    ending: npt.NDArray[np.int8]
    sweep_place: Int32s
    previous: Int32s


@derived
def traits_in(history: History) -> Traits:
    if (change := history.change) is None:
        return traits_of(history.jobs)
    return spliced_traits(traits_in(change.before), traits_of(change.added.jobs), change.splice)


@derived
def past_of(history: History) -> Past:
    submit = traits_in(history).submit
    submitted = _index(history, submit, 2, lambda before: past_of(before).submitted)
    started = _index(history, np.maximum(history.start, submit), 2, lambda before: past_of(before).started)
    left = np.where(np.isfinite(history.end), history.end, np.where(history.queued(), np.inf, -np.inf))
    return Past(submitted, started, left, _log_runtimes(history), _endings(history), *_sweeps(submitted))


@derived_by_row
def _log_runtimes(history: History) -> Float32s:
    logs: Float32s = np.log1p(np.fmax(history.runtimes(), 0)).astype(np.float32)
    return logs


@derived_by_row
def _endings(history: History) -> npt.NDArray[np.int8]:
    return np.array([_ENDINGS.get(state, 0) for state in history.state], dtype=np.int8)


@derived
def finished_in(history: History, target: Target) -> Index:
    """The jobs whose `target` is known, by end. Targets that are known for the same jobs share one object."""

    def build() -> Index:
        known = np.isfinite(history.amounts(target))
        ends = np.where(known, np.maximum(history.end, history.jobs.submit), np.nan)
        return _index(history, ends, len(KEYS), lambda before: finished_in(before, target))

    return history.cached(("index", history.known_for(target)), build)


@inlined
def span(index: Index, key: int, labels: Rows, moment: float) -> tuple[int, int]:
    """The range of `index.rows[key]` that shares that key's label with `labels` and lies before `moment`."""
    label = labels[KEYS[key]]
    first = low = high = 0
    for past_label in range(2):
        first, low, high = low, low, index.rows.shape[1]
        while low < high:
            middle = (low + high) // 2
            found = index.labels[key, middle]
            if found < label or (
                past_label and found == label and index.times[index.rows[key, middle]] < moment
            ):
                low = middle + 1
            else:
                high = middle
    return first, low


def _index(history: History, times: Floats, count: int, same_of: Callable[[History], Index]) -> Index:
    """The jobs that have a time, by the first `count` keys. `same_of` gives this index of another history."""
    jobs, change = traits_in(history), history.change
    if change is None:
        return _sorted(jobs, np.flatnonzero(np.isfinite(times)), times, count)
    added = _sorted(jobs, change.splice.added[np.isfinite(times[change.splice.added])], times, count)
    shape = count, np.count_nonzero(np.isfinite(times))
    merged = Index(np.empty(shape, np.int64), np.empty(shape, np.int32), times)
    _merge(same_of(change.before), change.splice.moved, added, merged)
    return merged


@compiled
def _merge(old: Index, moved: Int32s, added: Index, merged: Index) -> None:
    """Fills `merged` in one pass. `moved` is the new row of each row of `old`, or -1."""
    times, count = merged.times, added.rows.shape[1]
    for key in range(len(merged.rows)):
        labels, rows, taken, filled = merged.labels[key], merged.rows[key], 0, 0
        for place in range(old.rows.shape[1]):
            label, row = old.labels[key, place], moved[old.rows[key, place]]
            if row < 0:
                continue
            while taken < count and added.labels[key, taken] <= label:
                other = added.rows[key, taken]
                if added.labels[key, taken] == label and (times[other], other) > (times[row], row):
                    break
                labels[filled], rows[filled] = added.labels[key, taken], other
                taken, filled = taken + 1, filled + 1
            labels[filled], rows[filled] = label, row
            filled += 1
        for place in range(taken, count):
            labels[filled], rows[filled] = added.labels[key, place], added.rows[key, place]
            filled += 1


def _sorted(jobs: Traits, timed: Rows, times: Floats, count: int) -> Index:
    timed = timed[np.argsort(times[timed], kind="stable")]
    labels, rows = np.empty((count, len(timed)), np.int64), np.empty((count, len(timed)), np.int32)
    for key, column in enumerate(KEYS[:count]):
        unsorted = jobs.labels[timed, column]
        order = np.argsort(unsorted, kind="stable")
        labels[key], rows[key] = unsorted[order], timed[order]
    return Index(labels, rows, times)


def _sweeps(submitted: Index) -> tuple[Int32s, Int32s]:
    """For each key and row: how many jobs precede it in its sweep, and the last one submitted before it.

    Under `BY_USER`, all of a user's jobs count as siblings.
    """
    places, previous = np.zeros_like(submitted.rows), np.full_like(submitted.rows, -1)
    order = np.arange(submitted.rows.shape[1])
    for key, (labels, rows) in enumerate(zip(submitted.labels, submitted.rows, strict=True)):
        times = submitted.times[rows]
        begins = begins_sweep(labels, times)
        places[key, rows] = order - np.maximum.accumulate(order * begins)
        before = np.maximum.accumulate(order * (begins | (times != np.roll(times, 1)))) - 1
        previous[key, rows] = np.where((before >= 0) & (labels[before] == labels), rows[before], -1)
    return places, previous
