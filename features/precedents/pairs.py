"""Fills in the features of a job's situation, and of its pair with each precedent. `columns.py` names them.

Most are given twice: among the job's siblings, and among all its user's jobs. Either group is its peers.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from jobcast.features.precedents import index, traits
from jobcast.features.precedents.columns import PAIR, SITUATION, Records
from jobcast.features.precedents.index import Index, Int32s, Past, span
from jobcast.features.precedents.search import PRECEDENTS, SOURCES, sweep_place, unpadded
from jobcast.features.precedents.text import Sketches, similarity
from jobcast.features.precedents.traits import Float32s, Traits
from jobcast.jobs import Floats
from jobcast.simulation.compiled import compiled, inlined

WATCHED = 48
DAY_SECONDS = 86_400.0
NEVER_SECONDS = 1e7


class Peers(NamedTuple):
    """`key` says which group this is. The arrays are of the latest to start: the log ages of those still
    running and the log runtimes of the others, with a negative number in the gaps.
    """

    key: int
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
) -> tuple[Records, Records, Float32s]:
    """Each job's situation, its pairs with the precedents in `rows`, and its oldest sibling's log age."""
    situations = np.zeros(len(as_of), dtype=SITUATION)
    pairs = np.zeros((len(as_of), PRECEDENTS), dtype=PAIR)
    oldest = np.zeros(len(as_of), dtype=np.float32)
    for job, moment in enumerate(as_of):
        found, situation, submit = unpadded(rows[job]), situations[job], asked.submit[job]
        siblings = _peers(asked, job, moment, past, np.int64(index.BY_SIBLING))
        own = _peers(asked, job, moment, past, np.int64(index.BY_USER))
        oldest[job] = siblings.log_oldest
        _describe_activity(asked, job, moment, jobs, past, finished, siblings, situation.siblings)
        _describe_activity(asked, job, moment, jobs, past, finished, own, situation.user)
        _describe_request(asked, job, jobs, own.previous, situation)
        best_script = best_name = 0.0
        for place, row in enumerate(found):
            pair = pairs[job, place]
            pair.script.similarity = _text_similarity(asked.scripts, job, jobs.scripts, row)
            pair.name.similarity = _text_similarity(asked.names, job, jobs.names, row)
            best_script = max(best_script, pair.script.similarity)
            best_name = max(best_name, pair.name.similarity)
            _compare_requests(asked, job, jobs, row, ranks[job, place], pair)
            _describe_run(submit, moment, jobs, past, finished, row, pair)
            _compare_with_peers(past, siblings, row, pair.siblings)
            _compare_with_peers(past, own, row, pair.user)
            _compare_predecessors(submit, moment, jobs, past, own.previous, row, pair)
        for pair in pairs[job, : len(found)]:
            pair.script.shortfall = _shortfall(pair.script.similarity, best_script)
            pair.name.shortfall = _shortfall(pair.name.similarity, best_name)
    return situations, pairs, oldest


@inlined
def _peers(asked: Traits, job: int, moment: float, past: Past, key: Any) -> Peers:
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
    log_gap = _log_gap(asked.submit[job], past, previous)
    return Peers(key, previous, log_gap, _log(place), running, oldest, ages, runtimes)


@inlined
def _describe_activity(
    asked: Traits, job: int, moment: float, jobs: Traits, past: Past, finished: Index, peers: Peers, out: Any
) -> None:
    """How many of the peers wait and run, and how the last to finish went."""
    first, stop = span(past.submitted, peers.key, asked.labels[job], moment)
    waiting, has_left = 0, False
    for row in past.submitted.rows[peers.key, max(first, stop - WATCHED) : stop]:
        has_left = past.left[row] < moment
        waiting += not has_left and not past.started.times[row] < moment
    out.log_gap = peers.log_gap / 6
    out.log_place_in_sweep = peers.log_place / 3
    out.log_waiting = _log(waiting) / 2
    out.previous_has_left = has_left
    if peers.running:
        youngest, total, started = peers.log_oldest, 0.0, peers.running
        for back, age in enumerate(peers.ages):
            started += peers.runtimes[back] >= 0
            if age >= 0:
                youngest, total = min(youngest, age), total + age
        out.log_running = _log(peers.running) / 2
        out.running_share = peers.running / started
        out.log_oldest_age = peers.log_oldest / 6
        out.log_youngest_age = youngest / 6
        out.mean_log_age = total / peers.running / 6
    first, stop = span(finished, peers.key, asked.labels[job], moment)
    out.log_finished = _log(min(stop - first, 200)) / 3
    out.none_finished = stop == first
    if stop > first:
        last = finished.rows[peers.key, stop - 1]
        out.log_since_last_end = _log(moment - finished.times[last]) / 6
        out.last_failed = past.ending[last] != index.COMPLETED
        out.last_log_runtime = past.log_runtime[last] / 6
        out.last_is_twin = jobs.labels[last, traits.TWIN] == asked.labels[job, traits.TWIN]


@inlined
def _describe_request(asked: Traits, job: int, jobs: Traits, previous: int, out: Any) -> None:
    """What is asked for and when, and how that differs from the user's previous submission."""
    cpus, nodes, gpus, seconds, memory = asked.sizes[job]
    out.log_cpus, out.log_nodes, out.log_gpus = cpus / 4, nodes / 4, gpus
    out.log_limit, out.log_memory = seconds / 6, memory / 20
    hour = 2 * math.pi * asked.submit[job] / DAY_SECONDS
    out.sin_hour, out.cos_hour = math.sin(hour), math.cos(hour)
    if previous >= 0:
        out.previous_is_sibling = jobs.labels[previous, traits.SIBLING] == asked.labels[job, traits.SIBLING]
        out.limit_change = squash(seconds - jobs.sizes[previous, traits.SECONDS])
        out.cpus_change = squash(cpus - jobs.sizes[previous, traits.CPUS])


@inlined
def _text_similarity(asked: Sketches, job: int, texts: Sketches, row: int) -> float:
    return similarity(asked.bits[asked.text[job]], texts.bits[texts.text[row]])


@inlined
def _shortfall(own: float, best: float) -> float:
    """How far a precedent's text falls short of the most similar one."""
    return math.log((1.1 - own) / (1.1 - best))


@inlined
def _compare_requests(asked: Traits, job: int, jobs: Traits, row: int, ranks: Int32s, out: Any) -> None:
    """Where the precedent was found, and how its submission differs."""
    for source in range(SOURCES):
        out.rank_in[source] = 2 / (2 + ranks[source]) if ranks[source] >= 0 else 0
    for label in range(traits.SIBLING + 1):
        out.same[label] = jobs.labels[row, label] == asked.labels[job, label]
    _compare_sizes(asked.sizes[job, traits.CPUS], jobs.sizes[row, traits.CPUS], out.cpus)
    _compare_sizes(asked.sizes[job, traits.SECONDS], jobs.sizes[row, traits.SECONDS], out.limit)
    _compare_sizes(asked.sizes[job, traits.BYTES], jobs.sizes[row, traits.BYTES], out.memory)
    apart = abs(asked.serial[job] - jobs.serial[row])
    out.serial_closeness = 1 / (1 + _log(apart)) if apart >= 0 else 0.0


@inlined
def _compare_sizes(ours: float, theirs: float, out: Any) -> None:
    out.change, out.equal = squash(ours - theirs), ours == theirs


@inlined
def _describe_run(
    submit: float, moment: float, jobs: Traits, past: Past, finished: Index, row: int, out: Any
) -> None:
    """When the precedent ran, for how long, and how it ended."""
    days = (submit - jobs.submit[row]) / DAY_SECONDS
    out.log_since_end = _log(moment - finished.times[row]) / 6
    out.log_since_submit = _log(submit - jobs.submit[row]) / 6
    out.log_wait = _log(past.started.times[row] - jobs.submit[row]) / 6
    out.same_time_of_day = 1 / (1 + 100 * abs(days - np.rint(days)))
    runtime, limit = past.log_runtime[row], jobs.sizes[row, traits.SECONDS]
    used = (runtime - limit) / 4 if limit > 0 else 0.0
    out.log_runtime = runtime / 6
    out.log_share_of_limit = used
    out.reached_limit = limit > 0 and used > -0.005
    out.failed = past.ending[row] == index.FAILED
    out.timed_out = past.ending[row] == index.TIMED_OUT
    out.cancelled = past.ending[row] == index.CANCELLED


@inlined
def _compare_with_peers(past: Past, peers: Peers, row: int, out: Any) -> None:
    """Whether the precedent came at a similar point of a sweep, and whether running jobs have outlived it."""
    before, submit = past.previous[peers.key, row], past.submitted.times[row]
    out.gap_difference = squash(abs(_log_gap(submit, past, before) - peers.log_gap))
    out.place_difference = squash(abs(_log(past.sweep_place[peers.key, row]) - peers.log_place))
    out.previous_had_left = before >= 0 and past.left[before] < submit
    ages, runtimes = peers.ages, peers.runtimes
    runtime, slack = past.log_runtime[row], np.float32(0.15)
    outlived = lasted = near = 0
    for back in range(len(ages)):
        outlived += ages[back] > runtime + np.float32(0.03)
        lasted += runtimes[back] > runtime - slack
        near += abs(runtimes[back] - runtime) < slack
    out.outlived_share = outlived / (peers.running + 0.5)
    out.close_share = near / (lasted + outlived + 1)
    out.beyond_oldest = squash(runtime - peers.log_oldest) if peers.running else 0.0


@inlined
def _compare_predecessors(
    submit: float, moment: float, jobs: Traits, past: Past, previous: int, row: int, out: Any
) -> None:
    """Whether the precedent followed a job like the one that this job follows, and as soon after its end."""
    before = past.previous[index.BY_USER, row]
    if before < 0 or previous < 0:
        return
    done, was_done = past.left[previous] < moment, past.left[before] < jobs.submit[row]
    out.follows_twin = jobs.labels[before, traits.TWIN] == jobs.labels[previous, traits.TWIN]
    out.previous_equally_done = done == was_done
    if done and was_done:
        apart = abs(past.log_runtime[before] - past.log_runtime[previous])
        pause = _log(submit - past.left[previous]) - _log(jobs.submit[row] - past.left[before])
        out.previous_runtime_closeness = 1 / (1 + 3 * apart)
        out.pause_difference = squash(abs(pause))


@inlined
def squash(step: float) -> float:
    return step / (1 + abs(step))


@inlined
def _log_gap(submit: float, past: Past, previous: int) -> float:
    return _log(submit - past.submitted.times[previous] if previous >= 0 else NEVER_SECONDS)


@inlined
def _log(amount: float) -> float:
    return 1.0 * math.log(np.float32(1 + min(abs(amount), NEVER_SECONDS)))
