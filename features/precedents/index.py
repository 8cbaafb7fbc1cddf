"""A history sorted so that the jobs that share a label, up to any moment, are one slice."""

import hashlib
from typing import NamedTuple

import numpy as np
import numpy.typing as npt

from jobcast.features.history import History
from jobcast.features.precedents import traits
from jobcast.features.precedents.traits import Float32s, Traits, traits_of
from jobcast.features.sweeps import begins_sweep
from jobcast.jobs import Floats, Rows, is_queued, runtime_seconds
from jobcast.simulation.compiled import inlined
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


def traits_in(history: History) -> Traits:
    return history.cached("traits", lambda: traits_of(history.jobs))


def past_of(history: History) -> Past:
    def build() -> Past:
        jobs = traits_in(history)
        submitted = _build_index(jobs, jobs.submit, 2)
        queued = is_queued(history.table)
        left = np.where(np.isfinite(history.end), history.end, np.where(queued, np.inf, -np.inf))
        log_runtime = np.log1p(np.fmax(runtime_seconds(history.table), 0)).astype(np.float32)
        ending = np.array(history.table["state"].map(_ENDINGS).fillna(0), dtype=np.int8)
        started = _build_index(jobs, np.maximum(history.start, jobs.submit), 2)
        return Past(submitted, started, left, log_runtime, ending, *_sweeps(submitted))

    return history.cached("past", build)


def finished_in(history: History, target: Target) -> Index:
    """The jobs whose `target` is known, by end. Targets that are known for the same jobs share one object."""

    def build() -> Index:
        known = np.isfinite(history.amounts(target))
        ends = np.where(known, np.maximum(history.end, history.jobs.submit), np.nan)
        shared = ("index", hashlib.sha256(known.tobytes()).digest())
        return history.cached(shared, lambda: _build_index(traits_in(history), ends, len(KEYS)))

    return history.cached(("index of", target.name), build)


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


def _build_index(jobs: Traits, times: Floats, count: int) -> Index:
    timed = np.flatnonzero(np.isfinite(times))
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
