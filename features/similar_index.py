"""A history sorted so that the jobs that share a label, up to any moment, are one slice."""

import hashlib
from typing import NamedTuple

import numpy as np
import numpy.typing as npt

from jobcast.features import similar_traits as traits
from jobcast.features.history import History
from jobcast.features.similar_compiled import compiled, inlined
from jobcast.features.similar_traits import Singles, Traits, traits_of
from jobcast.jobs import Floats, Rows
from jobcast.targets import Target

Places = npt.NDArray[np.int32]

# The labels by which jobs are shelved. Submissions and starts use only the first two.
SHELVED = (
    *(traits.SIBLING, traits.USER, traits.USER_LIMIT, traits.USER_SIZE, traits.REQUEST),
    *(traits.TWIN, traits.SITE, traits.USER_NAME),
)
BY_SIBLING, BY_USER, BY_TWIN, BY_SITE = map(
    SHELVED.index, (traits.SIBLING, traits.USER, traits.TWIN, traits.SITE)
)
SWEEP_GAP_SECONDS = 300.0
COMPLETED, FAILED, TIMED_OUT, CANCELLED = range(1, 5)
_ENDINGS = {
    "completed": COMPLETED,
    "failed": FAILED,
    "out_of_memory": FAILED,
    "timeout": TIMED_OUT,
    "cancelled": CANCELLED,
}


class Shelves(NamedTuple):
    """Each shelf holds the same `rows`, sorted by one label and then by `times`, which is by row."""

    labels: Rows
    rows: Places
    times: Floats


class Past(NamedTuple):
    """What every target shares. `left` is when a job left the system: infinite while it is still there."""

    submitted: Shelves
    started: Shelves
    left: Floats
    log_runtime: Singles
    ending: npt.NDArray[np.int8]
    sweep_place: Places
    previous: Places


def traits_in(history: History) -> Traits:
    return history.cached("traits", lambda: traits_of(history.jobs))


def past_of(history: History) -> Past:
    def build() -> Past:
        jobs = traits_in(history)
        submitted = _shelve(jobs, jobs.submit, 2)
        present = np.isfinite(history.start) | (history.state == "pending")
        left = np.where(np.isfinite(history.end), history.end, np.where(present, np.inf, -np.inf))
        log_runtime = np.log1p(np.fmax(history.end - history.start, 0)).astype(np.float32)
        ending = np.array(history.table["state"].map(_ENDINGS).fillna(0), dtype=np.int8)
        started = _shelve(jobs, np.maximum(history.start, jobs.submit), 2)
        return Past(submitted, started, left, log_runtime, ending, *_sweeps(submitted))

    return history.cached("past", build)


def finished_in(history: History, target: Target) -> Shelves:
    """The jobs whose `target` is known, by end. Targets that are known for the same jobs share one object."""

    def build() -> Shelves:
        known = np.isfinite(history.amounts(target))
        ends = np.where(known, np.maximum(history.end, history.jobs.submit), np.nan)
        key = ("shelves", hashlib.sha256(known.tobytes()).digest())
        return history.cached(key, lambda: _shelve(traits_in(history), ends, len(SHELVED)))

    return history.cached(("shelves of", target.name), build)


@inlined
def span(shelves: Shelves, shelf: int, labels: Rows, moment: float) -> tuple[int, int]:
    """Where on a shelf the jobs like one with `labels` begin, and where those before `moment` stop."""
    label = labels[SHELVED[shelf]]
    first = low = high = 0
    for past_label in range(2):
        first, low, high = low, low, shelves.rows.shape[1]
        while low < high:
            middle = (low + high) // 2
            found = shelves.labels[shelf, middle]
            if found < label or (
                past_label and found == label and shelves.times[shelves.rows[shelf, middle]] < moment
            ):
                low = middle + 1
            else:
                high = middle
    return first, low


def _shelve(jobs: Traits, times: Floats, count: int) -> Shelves:
    timed = np.flatnonzero(np.isfinite(times))
    timed = timed[np.argsort(times[timed], kind="stable")]
    labels, rows = np.empty((count, len(timed)), np.int64), np.empty((count, len(timed)), np.int32)
    for shelf, column in enumerate(SHELVED[:count]):
        unsorted = jobs.labels[timed, column]
        order = np.argsort(unsorted, kind="stable")
        labels[shelf], rows[shelf] = unsorted[order], timed[order]
    return Shelves(labels, rows, times)


@compiled
def _sweeps(submitted: Shelves) -> tuple[Places, Places]:
    """For each shelf and row: how many jobs precede it in its sweep, and the last one submitted before it."""
    places, previous = np.zeros_like(submitted.rows), np.full_like(submitted.rows, -1)
    for shelf, rows in enumerate(submitted.rows):
        for place in range(1, len(rows)):
            if submitted.labels[shelf, place] == submitted.labels[shelf, place - 1]:
                row, before = rows[place], rows[place - 1]
                gap = submitted.times[row] - submitted.times[before]
                places[shelf, row] = places[shelf, before] + 1 if gap <= SWEEP_GAP_SECONDS else 0
                previous[shelf, row] = before if gap > 0 else previous[shelf, before]
    return places, previous
