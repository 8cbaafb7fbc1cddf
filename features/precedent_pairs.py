"""What is said of a job and of each of its precedents, whatever the target. Every figure is near 0 to 1."""

import math

import numpy as np
from numba import njit

from jobcast.features import similar_index as index
from jobcast.features import similar_traits as traits
from jobcast.features.similar import PRECEDENTS, SOURCES, sweep_place
from jobcast.features.similar_index import Past, Places, Shelves, span
from jobcast.features.similar_traits import Singles, Traits, likeness
from jobcast.jobs import Floats

WATCHED = 48
PAIR_FEATURES = 58
JOB_FEATURES = 40
DAY_SECONDS = 86_400.0


@njit(cache=True, nogil=True)
def describe(
    asked: Traits, as_of: Floats, jobs: Traits, past: Past, finished: Shelves, rows: Places, ranks: Places
) -> tuple[Singles, Singles, Singles]:
    situations = np.zeros((len(as_of), JOB_FEATURES), dtype=np.float32)
    pairs = np.zeros((len(as_of), PRECEDENTS, PAIR_FEATURES), dtype=np.float32)
    oldest = np.zeros((len(as_of), 2), dtype=np.float32)
    ages = np.empty((2, 2, WATCHED), dtype=np.float32)
    gaps, places, previous = np.empty(2), np.empty(2), np.empty(2, dtype=np.int64)
    for job, moment in enumerate(as_of):
        labels, sizes, submit = asked.labels[job], asked.sizes[job], asked.submit[job]
        S = situations[job]
        S[0], S[1], S[2], S[3], S[4] = sizes[0] / 4, sizes[1] / 4, sizes[2], sizes[3] / 6, sizes[4] / 20
        S[5], S[6] = (
            math.sin(2 * math.pi * submit / DAY_SECONDS),
            math.cos(2 * math.pi * submit / DAY_SECONDS),
        )
        at = 7
        for shelf in range(2):
            first, stop, own_place = sweep_place(asked, job, moment, past, shelf)
            previous[shelf] = past.submitted.rows[shelf, stop - 1] if stop > first else -1
            gaps[shelf] = _log(submit - jobs.submit[previous[shelf]]) if stop > first else 16.0
            places[shelf] = _log(own_place)
            first, stop = span(past.submitted, shelf, labels, moment)
            waiting = 0
            for place in range(max(first, stop - WATCHED), stop):
                row = past.submitted.rows[shelf, place]
                waiting += past.left[row] >= moment and not past.started.times[row] < moment
            last_left = stop > first and past.left[past.submitted.rows[shelf, stop - 1]] < moment
            first, stop = span(past.started, shelf, labels, moment)
            ages[shelf] = -9
            running, youngest, total = 0, 99.0, 0.0
            for back in range(min(WATCHED, stop - first)):
                row = past.started.rows[shelf, stop - 1 - back]
                if past.left[row] >= moment:
                    age = _log(moment - past.started.times[row])
                    ages[shelf, 0, back] = age
                    running, youngest, total = running + 1, min(youngest, age), total + age
                    oldest[job, shelf] = age
                else:
                    ages[shelf, 1, back] = past.log_runtime[row]
            S[at : at + 9] = (
                gaps[shelf] / 6,
                places[shelf] / 3,
                _log(waiting) / 2,
                1.0 * last_left,
                _log(running) / 2,
                running / max(1, min(WATCHED, stop - first)),
                oldest[job, shelf] / 6,
                youngest / 6 if running else 0.0,
                total / max(running, 1) / 6,
            )
            first, stop = span(finished, shelf, labels, moment)
            S[at + 9] = _log(min(stop - first, 200)) / 3
            S[at + 14] = stop == first
            if stop > first:
                row = finished.rows[shelf, stop - 1]
                S[at + 10] = _log(moment - finished.times[row]) / 6
                S[at + 11] = past.ending[row] != index.COMPLETED
                S[at + 12] = past.log_runtime[row] / 6
                S[at + 13] = jobs.labels[row, traits.TWIN] == labels[traits.TWIN]
            at += 15
        if previous[1] >= 0:
            S[at] = previous[0] == previous[1]
            S[at + 1] = _squash(sizes[traits.SECONDS] - jobs.sizes[previous[1], traits.SECONDS])
            S[at + 2] = _squash(sizes[traits.CPUS] - jobs.sizes[previous[1], traits.CPUS])
        name, script = asked.name_sketches[asked.name[job]], asked.script_sketches[asked.script[job]]
        named, scripted = name.any(), script.any()
        for k, row in enumerate(rows[job]):
            if row < 0:
                break
            P = pairs[job, k]
            for label in range(11):
                P[label] = jobs.labels[row, label] == labels[label]
            for source in range(SOURCES):
                P[11 + source] = 2 / (2 + ranks[job, k, source]) if ranks[job, k, source] >= 0 else 0
            at = 11 + SOURCES
            for size in (traits.CPUS, traits.SECONDS):
                step = sizes[size] - jobs.sizes[row, size]
                P[at], P[at + 1] = _squash(step), step == 0
                at += 2
            P[27] = _squash(sizes[traits.BYTES] - jobs.sizes[row, traits.BYTES])
            P[28] = likeness(name, jobs.name_sketches[jobs.name[row]]) if named else 0
            P[29] = likeness(script, jobs.script_sketches[jobs.script[row]]) if scripted else 0
            step = abs(asked.serial[job] - jobs.serial[row])
            P[30] = 1 / (1 + _log(step)) if step >= 0 else 0
            P[31] = _log(moment - finished.times[row]) / 6
            P[32] = _log(submit - jobs.submit[row]) / 6
            P[33] = _log(past.started.times[row] - jobs.submit[row]) / 6
            phase = abs((submit - jobs.submit[row]) / DAY_SECONDS + 0.5) % 1 - 0.5
            P[34] = 1 / (1 + 100 * abs(phase))
            if past.ending[row]:
                P[34 + past.ending[row]] = 1
            runtime = past.log_runtime[row]
            P[39] = runtime / 6
            if jobs.sizes[row, traits.SECONDS] > 0:
                P[40] = (runtime - jobs.sizes[row, traits.SECONDS]) / 4
                P[41] = P[40] > -0.005
            at = 42
            for shelf in range(2):
                before = past.previous[shelf, row]
                gap = _log(jobs.submit[row] - jobs.submit[before]) if before >= 0 else 16.0
                P[at] = _squash(abs(gap - gaps[shelf]))
                P[at + 1] = _squash(abs(_log(past.sweep_place[shelf, row]) - places[shelf]))
                outlived = running = lasted = near = 0
                for back in range(WATCHED):
                    running += ages[shelf, 0, back] >= 0
                    outlived += ages[shelf, 0, back] > runtime + np.float32(0.03)
                    lasted += ages[shelf, 1, back] > runtime - np.float32(0.15)
                    near += abs(ages[shelf, 1, back] - runtime) < np.float32(0.15)
                P[at + 2] = outlived / (running + 0.5)
                P[at + 3] = near / (lasted + outlived + 1)
                P[at + 4] = _squash(runtime - oldest[job, shelf]) if running else 0
                P[at + 5] = before >= 0 and past.left[before] < jobs.submit[row]
                at += 6
            before = past.previous[1, row]
            if before >= 0 and previous[1] >= 0:
                P[54] = jobs.labels[before, traits.TWIN] == jobs.labels[previous[1], traits.TWIN]
                done, was_done = past.left[previous[1]] < moment, past.left[before] < jobs.submit[row]
                P[55] = done == was_done
                if done and was_done:
                    P[56] = 1 / (1 + 3 * abs(past.log_runtime[before] - past.log_runtime[previous[1]]))
                    P[57] = _squash(
                        abs(
                            _log(submit - past.left[previous[1]]) - _log(jobs.submit[row] - past.left[before])
                        )
                    )
    return situations, pairs, oldest


@njit(cache=True, nogil=True)
def _log(amount: float) -> float:
    return math.log(np.float32(1 + min(abs(amount), 1e7)))


@njit(cache=True, nogil=True)
def _squash(step: float) -> float:
    return step / (1 + abs(step))
