"""What is said of a job and of each of its precedents, whatever the target.

Figures are scaled to about one. Most are given twice: among the job's siblings, and among its user's jobs.
"""

import math
from typing import NamedTuple

import numpy as np

from jobcast.features.precedents import index, traits
from jobcast.features.precedents.index import Index, Int32s, Past, span
from jobcast.features.precedents.search import NEAREST, PRECEDENTS, SOURCES, sweep_place, unpadded
from jobcast.features.precedents.text import Sketches, similarity
from jobcast.features.precedents.traits import Float32s, Traits
from jobcast.jobs import Floats
from jobcast.simulation.compiled import compiled, inlined

JOB_FEATURES = 40
PAIR_FEATURES = 59
# Columns of a pair that the network leans on before it has learned anything.
SCRIPT_SHORTFALL, NAME_SHORTFALL, _REQUESTS = 0, 2, 4
NEARNESS, LATEST_SIBLING, LATEST_TWIN = (
    _REQUESTS + source for source in (NEAREST, index.BY_SIBLING, index.BY_TWIN)
)
WATCHED = 48
DAY_SECONDS = 86_400.0
NEVER_SECONDS = 1e7


class Circle(NamedTuple):
    """What a job's siblings, or its user's jobs, were doing. The arrays are of the latest to start: the log
    ages of those still running and the log runtimes of the others, with a negative number in the gaps.
    """

    previous: int
    log_gap: float
    log_place: float
    running: int
    log_oldest: float
    ages: Float32s
    runtimes: Float32s


@compiled
def describe(
    asked: Traits, as_of: Floats, jobs: Traits, past: Past, finished: Index, rows: Int32s, ranks: Int32s
) -> tuple[Float32s, Float32s, Float32s]:
    """Each job's situation, its pairs with the precedents in `rows`, and its oldest sibling's log age."""
    situations = np.zeros((len(as_of), JOB_FEATURES), dtype=np.float32)
    pairs = np.zeros((len(as_of), PRECEDENTS, PAIR_FEATURES), dtype=np.float32)
    oldest = np.zeros(len(as_of), dtype=np.float32)
    for job, moment in enumerate(as_of):
        found, situation = unpadded(rows[job]), situations[job]
        _pair_texts(asked.scripts, job, jobs.scripts, found, pairs[job], SCRIPT_SHORTFALL)
        _pair_texts(asked.names, job, jobs.names, found, pairs[job], NAME_SHORTFALL)
        column = _pair_requests(asked, job, jobs, found, ranks[job], pairs[job], _REQUESTS)
        column = _pair_times(asked.submit[job], moment, jobs, past, finished, found, pairs[job], column)
        at = 0
        for key in (index.BY_SIBLING, index.BY_USER):
            circle = _circle(asked, job, moment, past, key)
            at = _say_activity(asked, job, moment, jobs, past, finished, key, circle, situation, at)
            column = _pair_circle(past, key, circle, found, pairs[job], column)
            if key == index.BY_SIBLING:
                oldest[job] = circle.log_oldest
            else:
                _say_request(asked, job, jobs, circle.previous, situation, at)
                _pair_sequels(
                    asked.submit[job], moment, jobs, past, circle.previous, found, pairs[job], column
                )
    return situations, pairs, oldest


@inlined
def _circle(asked: Traits, job: int, moment: float, past: Past, key: int) -> Circle:
    first, stop, place = sweep_place(asked, job, moment, past, key)
    previous = past.submitted.rows[key, stop - 1] if stop > first else -1
    ages, runtimes = np.full(WATCHED, -9, np.float32), np.full(WATCHED, -9, np.float32)
    first, stop = span(past.started, key, asked.labels[job], moment)
    running, oldest = 0, 0.0
    for back in range(min(WATCHED, stop - first)):
        row = past.started.rows[key, stop - 1 - back]
        if past.left[row] >= moment:
            running, oldest = running + 1, _log(moment - past.started.times[row])
            ages[back] = oldest
        else:
            runtimes[back] = past.log_runtime[row]
    return Circle(
        previous, _log_gap(asked.submit[job], past, previous), _log(place), running, oldest, ages, runtimes
    )


@inlined
def _say_activity(
    asked: Traits,
    job: int,
    moment: float,
    jobs: Traits,
    past: Past,
    finished: Index,
    key: int,
    circle: Circle,
    out: Float32s,
    at: int,
) -> int:
    """How many of the circle wait and run, and how the last to finish went."""
    first, stop = span(past.submitted, key, asked.labels[job], moment)
    waiting, last_left = 0, False
    for row in past.submitted.rows[key, max(first, stop - WATCHED) : stop]:
        last_left = past.left[row] < moment
        waiting += not last_left and not past.started.times[row] < moment
    at = _put(out, at, (circle.log_gap / 6, circle.log_place / 3, _log(waiting) / 2, 1.0 * last_left))
    if circle.running:
        youngest, total, started = circle.log_oldest, 0.0, circle.running
        for back, age in enumerate(circle.ages):
            started += circle.runtimes[back] >= 0
            if age >= 0:
                youngest, total = min(youngest, age), total + age
        _put(
            out,
            at,
            (
                _log(circle.running) / 2,
                circle.running / started,
                circle.log_oldest / 6,
                youngest / 6,
                total / circle.running / 6,
            ),
        )
    first, stop = span(finished, key, asked.labels[job], moment)
    at = _put(out, at + 5, (_log(min(stop - first, 200)) / 3, 1.0 * (stop == first)))
    if stop > first:
        row = finished.rows[key, stop - 1]
        twin = jobs.labels[row, traits.TWIN] == asked.labels[job, traits.TWIN]
        since, failed = _log(moment - finished.times[row]), past.ending[row] != index.COMPLETED
        _put(out, at, (since / 6, 1.0 * failed, past.log_runtime[row] / 6, 1.0 * twin))
    return at + 4


@inlined
def _say_request(asked: Traits, job: int, jobs: Traits, previous: int, out: Float32s, at: int) -> None:
    """What is asked for and when, and how that differs from the user's previous submission."""
    cpus, nodes, gpus, seconds, memory = asked.sizes[job]
    hour = 2 * math.pi * asked.submit[job] / DAY_SECONDS
    at = _put(
        out, at, (cpus / 4, nodes / 4, gpus / 1, seconds / 6, memory / 20, math.sin(hour), math.cos(hour))
    )
    if previous >= 0:
        again = jobs.labels[previous, traits.SIBLING] == asked.labels[job, traits.SIBLING]
        before = jobs.sizes[previous]
        _put(
            out,
            at,
            (1.0 * again, squash(seconds - before[traits.SECONDS]), squash(cpus - before[traits.CPUS])),
        )


@inlined
def _pair_texts(asked: Sketches, job: int, texts: Sketches, rows: Int32s, out: Float32s, column: int) -> None:
    """How far each precedent's text falls short of the most similar one, and how like it is."""
    most_similar = 0.0
    for place, row in enumerate(rows):
        out[place, column + 1] = similarity(asked.bits[asked.text[job]], texts.bits[texts.text[row]])
        most_similar = max(most_similar, out[place, column + 1])
    for place in range(len(rows)):
        out[place, column] = math.log((1.1 - out[place, column + 1]) / (1.1 - most_similar))


@inlined
def _pair_requests(
    asked: Traits, job: int, jobs: Traits, rows: Int32s, ranks: Int32s, out: Float32s, column: int
) -> int:
    """Where each precedent was found, and how its submission differs."""
    at = column
    for place, row in enumerate(rows):
        pair = out[place]
        for source in range(SOURCES):
            pair[column + source] = 2 / (2 + ranks[place, source]) if ranks[place, source] >= 0 else 0
        at = column + SOURCES
        for label in range(traits.SIBLING + 1):
            at = _put(pair, at, (1.0 * (jobs.labels[row, label] == asked.labels[job, label]),))
        for size in (traits.CPUS, traits.SECONDS, traits.BYTES):
            step = asked.sizes[job, size] - jobs.sizes[row, size]
            at = _put(pair, at, (squash(step), 1.0 * (step == 0)))
        apart = abs(asked.serial[job] - jobs.serial[row])
        at = _put(pair, at, (1 / (1 + _log(apart)) if apart >= 0 else 0.0,))
    return at


@inlined
def _pair_times(
    submit: float,
    moment: float,
    jobs: Traits,
    past: Past,
    finished: Index,
    rows: Int32s,
    out: Float32s,
    column: int,
) -> int:
    """When each precedent ran, for how long, and how it ended."""
    at = column
    for place, row in enumerate(rows):
        pair, since = out[place], submit - jobs.submit[row]
        waited, days = past.started.times[row] - jobs.submit[row], since / DAY_SECONDS
        at = _put(pair, column, (_log(moment - finished.times[row]) / 6, _log(since) / 6, _log(waited) / 6))
        runtime, limit = past.log_runtime[row], jobs.sizes[row, traits.SECONDS]
        used = (runtime - limit) / 4 if limit > 0 else 0.0
        at = _put(
            pair,
            at,
            (
                1 / (1 + 100 * abs(days - np.rint(days))),
                runtime / 6,
                used,
                1.0 * (limit > 0 and used > -0.005),
            ),
        )
        for ending in (index.FAILED, index.TIMED_OUT, index.CANCELLED):
            at = _put(pair, at, (1.0 * (past.ending[row] == ending),))
    return at


@inlined
def _pair_circle(past: Past, key: int, circle: Circle, rows: Int32s, out: Float32s, column: int) -> int:
    """Whether each precedent came at a like point of a sweep, and whether running jobs have outlived it."""
    at, ages, runtimes = column, circle.ages, circle.runtimes
    for place, row in enumerate(rows):
        pair, before, submit = out[place], past.previous[key, row], past.submitted.times[row]
        gap, own_place = _log_gap(submit, past, before), _log(past.sweep_place[key, row])
        at = _put(
            pair, column, (squash(abs(gap - circle.log_gap)), squash(abs(own_place - circle.log_place)))
        )
        at = _put(pair, at, (1.0 * (before >= 0 and past.left[before] < submit),))
        runtime, slack = past.log_runtime[row], np.float32(0.15)
        outlived = lasted = near = 0
        for back in range(len(ages)):
            outlived += ages[back] > runtime + np.float32(0.03)
            lasted += runtimes[back] > runtime - slack
            near += abs(runtimes[back] - runtime) < slack
        beyond = squash(runtime - circle.log_oldest) if circle.running else 0.0
        at = _put(pair, at, (outlived / (circle.running + 0.5), near / (lasted + outlived + 1), beyond))
    return at


@inlined
def _pair_sequels(
    submit: float,
    moment: float,
    jobs: Traits,
    past: Past,
    previous: int,
    rows: Int32s,
    out: Float32s,
    column: int,
) -> None:
    """Whether each precedent followed a job like the one that this job follows, and as soon after its end."""
    for place, row in enumerate(rows):
        before = past.previous[index.BY_USER, row]
        if before >= 0 and previous >= 0:
            done, was_done = past.left[previous] < moment, past.left[before] < jobs.submit[row]
            twins = jobs.labels[before, traits.TWIN] == jobs.labels[previous, traits.TWIN]
            at = _put(out[place], column, (1.0 * twins, 1.0 * (done == was_done)))
            if done and was_done:
                apart = abs(past.log_runtime[before] - past.log_runtime[previous])
                pause = _log(submit - past.left[previous]) - _log(jobs.submit[row] - past.left[before])
                _put(out[place], at, (1 / (1 + 3 * apart), squash(abs(pause))))


@inlined
def squash(step: float) -> float:
    return step / (1 + abs(step))


@inlined
def _put(out: Float32s, at: int, figures: tuple[float, ...]) -> int:
    for place in range(len(figures)):
        out[at + place] = figures[place]
    return at + len(figures)


@inlined
def _log_gap(submit: float, past: Past, previous: int) -> float:
    return _log(submit - past.submitted.times[previous] if previous >= 0 else NEVER_SECONDS)


@inlined
def _log(amount: float) -> float:
    return 1.0 * math.log(np.float32(1 + min(abs(amount), NEVER_SECONDS)))
