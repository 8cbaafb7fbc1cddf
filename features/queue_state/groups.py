"""Figures of the groups that a job belongs to: what each has waiting and running, and how its last jobs fared."""

from typing import Any

import numpy as np

from jobcast.features.queue_state.columns import (
    ACCOUNT,
    GROUPS,
    IDENTICAL,
    QUEUE,
    SIMILAR,
    SITE,
    USER,
    Log,
    View,
)
from jobcast.features.queue_state.view import RECENT_STARTS, latest_of_user, recent_starts
from jobcast.simulation.compiled import inlined

WAITS = 10
IMMEDIATE_SECONDS = 300
LONG_SECONDS = 3_600
SIMILAR_FACTOR = 1.7
DAY = 86_400
_GROUPS = len(GROUPS)
_OF_USER = 1 << USER | 1 << IDENTICAL


@inlined
def groups_of(job: Any, other: Any, shares_pool: bool) -> int:
    """A bit for each group of `job` that `other` is in."""
    is_similar = shares_pool & _near(job.cpus, other.cpus) & _near(job.limit, other.limit)
    is_similar &= (job.gpus > 0) == (other.gpus > 0)
    bits = (
        1 << SITE | shares_pool << QUEUE | (job.account == other.account) << ACCOUNT | is_similar << SIMILAR
    )
    return int(bits | (job.user == other.user) << USER | (job.request == other.request) << IDENTICAL)


@inlined
def _near(one: float, other: float) -> bool:
    return not ((one > SIMILAR_FACTOR * other) | (other > SIMILAR_FACTOR * one))


@inlined
def count_present(groups: Any, view: View, place: int, moment: float, cpus: float) -> None:
    """The job has `place` among the waiting ones. Their work is in hours of `cpus`."""
    for group in groups:
        group.jobs_ahead = group.cpus_ahead = group.hours_ahead = group.jobs_behind = 0.0
        group.jobs_running = group.cpus_running = 0.0
    for other in view.running:
        for number in range(_GROUPS):
            if other.groups >> number & 1:
                groups[number].jobs_running += 1
                groups[number].cpus_running += other.cpus
    for other in view.waiting[:place]:
        for number in range(_GROUPS):
            if other.groups >> number & 1:
                group = groups[number]
                group.newest_age = moment - other.since
                if not group.jobs_ahead:
                    group.oldest_age = group.newest_age
                group.jobs_ahead += 1
                group.cpus_ahead += other.cpus
                group.hours_ahead += other.cpus * other.expected / (3_600 * cpus)
    for other in view.waiting[place:]:
        for number in range(_GROUPS):
            groups[number].jobs_behind += other.groups >> number & 1


@inlined
def count_starts(groups: Any, log: Log, view: View, job: Any, pools: Any, moment: float) -> None:
    waits, counts, spans = np.empty((_GROUPS, WAITS)), np.zeros(_GROUPS, np.int64), np.zeros(_GROUPS)
    of_site = recent_starts(log, view.started, RECENT_STARTS).copy()
    of_user = log.starts.rows[latest_of_user(log.starts, job.user, view.started)]
    for rows, wanted in ((of_site, (1 << _GROUPS) - 1 - _OF_USER), (of_user, _OF_USER)):
        for row in rows:
            other = log.jobs[row]
            bits = groups_of(job, other, pools[other.held_pool]) & wanted
            for number in range(_GROUPS if bits else 0):
                if bits >> number & 1:
                    _note_start(groups[number], other, waits[number], counts[number], moment)
                    counts[number], spans[number] = counts[number] + 1, moment - other.start
                    wanted -= (counts[number] == WAITS) << number
            if not wanted:
                break
    for number, count in enumerate(counts):
        if count:
            group = groups[number]
            group.median_wait, group.longest_wait = waits[number, count // 2], waits[number, count - 1]
            group.wait_by_pace = (group.jobs_ahead + 1) * spans[number] / count


@inlined
def _note_start(group: Any, other: Any, waits: Any, count: int, moment: float) -> None:
    """Starts come latest first. The first `count` of `waits` are kept in rising order."""
    if not count:
        group.last_wait, group.since_last_start, group.immediate_starts = other.wait, moment - other.start, 0
    group.immediate_starts += other.wait < IMMEDIATE_SECONDS
    # Some sites run some jobs only at certain hours.
    if other.wait > LONG_SECONDS and np.isnan(group.until_same_hour):
        group.until_same_hour = (other.start - moment) % DAY
    while count and waits[count - 1] > other.wait:
        waits[count] = waits[count - 1]
        count -= 1
    waits[count] = other.wait
