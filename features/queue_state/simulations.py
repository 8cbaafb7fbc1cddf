"""A job's simulated start under each of several guesses at the site's rules. The model learns which one holds."""

from typing import Any

import numpy as np

from jobcast.features.queue_state.capacity import OF_LATEST, OF_QUEUE, OF_SITE, OF_USER, raise_to
from jobcast.features.queue_state.columns import QUEUE, SITE, USER, View
from jobcast.simulation.compiled import inlined
from jobcast.simulation.first_start import AMOUNTS, SLOT, add, assign, first_start

# Past these numbers, running jobs that end at about the same time are merged, and waiting ones count only as work.
RUNNING_SLOTS, WAITING_SLOTS = 48, 64
# Which waiting jobs go first.
OLDER, UNPASSED, RANKED, SMALLER, NONE = range(5)
# How long the jobs run.
EXPECTED, LIMITS, SHORTEST = range(3)


@inlined
def simulate_starts(starts: Any, view: View, job: Any, place: int, used: Any, peaks: Any) -> None:
    """`job` is a `PRESENT` record, and has `place` among the waiting ones. The starts count from the view's moment."""
    slots, site = np.empty(2 * RUNNING_SLOTS + WAITING_SLOTS + 1, SLOT), peaks[OF_SITE]
    starts.in_turn = _start(slots, view, job, place, site, (SITE, OLDER, EXPECTED))
    starts.by_limits = _start(slots, view, job, place, site, (SITE, UNPASSED, LIMITS))
    starts.unpassed = _start(slots, view, job, place, site, (SITE, UNPASSED, EXPECTED))
    starts.early_ends = _start(slots, view, job, place, site, (SITE, UNPASSED, SHORTEST))
    starts.by_rank = _start(slots, view, job, place, site, (SITE, RANKED, EXPECTED))
    starts.rank_early_ends = _start(slots, view, job, place, site, (SITE, RANKED, SHORTEST))
    starts.rank_by_limits = _start(slots, view, job, place, site, (SITE, RANKED, LIMITS))
    starts.by_size = _start(slots, view, job, place, site, (SITE, SMALLER, EXPECTED))
    starts.first_early_ends = _start(slots, view, job, place, site, (SITE, NONE, SHORTEST))
    starts.first_in_line = _start(slots, view, job, place, site, (SITE, NONE, EXPECTED))
    starts.first_by_limits = _start(slots, view, job, place, site, (SITE, NONE, LIMITS))
    starts.recent_capacity = _start(slots, view, job, place, peaks[OF_LATEST], (SITE, UNPASSED, EXPECTED))
    starts.own_queue = starts.unpassed
    if peaks[OF_QUEUE].cpus < site.cpus:
        order = RANKED if view.has_priorities else UNPASSED
        starts.own_queue = _start(slots, view, job, place, peaks[OF_QUEUE], (QUEUE, order, EXPECTED))
    starts.user_peak = _start(slots, view, job, place, peaks[OF_USER], (USER, OLDER, EXPECTED))
    starts.user_level = _start(slots, view, job, place, used[OF_USER], (USER, OLDER, EXPECTED))
    starts.user_alone = _after_own_jobs(view, place)


@inlined
def goes_first(other: Any, job: Any, is_older: bool, order: int) -> bool:
    is_own = other.groups >> USER & 1 > 0
    if order != OLDER and other.is_deep and not is_own:
        return False
    if order == RANKED:
        return bool(other.rank > job.rank or (other.rank == job.rank and is_older))
    if order == SMALLER:
        return is_older and not other.cpus * other.limit > job.cpus * job.limit
    return is_older and (order == OLDER or (order == UNPASSED and (is_own or not other.passed)))


@inlined
def _start(slots: Any, view: View, job: Any, place: int, peak: Any, rules: tuple[int, int, int]) -> float:
    group, order, times = rules
    capacity, running = np.empty(1, AMOUNTS)[0:1], _fill_running(slots, view, group, times)
    assign(capacity[0], peak)
    count, further_cpus, further_work = running, 0.0, 0.0
    for number, other in enumerate(view.waiting[: len(view.waiting) if order == RANKED else place]):
        if other.groups >> group & 1 and goes_first(other, job, number < place, order):
            _fill(slots[count], other, group, times)
            if count < running + WAITING_SLOTS:
                count += 1
            else:
                further_cpus += other.cpus
                further_work += other.cpus * slots[count].runtime
    _fill(slots[count], job, group, times)
    for slot in slots[running : count + 1]:
        raise_to(capacity[0], slot)
    lacking = slots["cpus"][: count + 1].sum() + further_cpus - capacity[0].cpus
    start = first_start(capacity[0], slots, running, count + 1)
    if further_cpus:
        start += min(max(lacking / further_cpus, 0.0), 1.0) * further_work / capacity[0].cpus
    return float(start)


@inlined
def _fill_running(slots: Any, view: View, group: int, times: int) -> int:
    """The jobs that should end soonest keep their own slots, and later ones share ever larger ones."""
    count, merged, total = 0, 0, 0
    for other in view.running:
        total += other.groups >> group & 1
    for other in view.running:
        if not other.groups >> group & 1:
            continue
        _fill(slots[count], other, group, times)
        merged += 1
        if count and total > RUNNING_SLOTS and merged <= total * (count / RUNNING_SLOTS) ** 2:
            last, own = slots[count - 1], slots[count]
            share = own.cpus / (own.cpus + last.cpus)
            last.estimate += share * (own.estimate - last.estimate)
            last.runtime += share * (own.runtime - last.runtime)
            add(last, own, 1.0)
        else:
            count += 1
    return count


@inlined
def _fill(slot: Any, job: Any, group: int, times: int) -> None:
    assign(slot, job)
    if group == USER:
        slot.nodes = 1
    slot.estimate = job.limit
    slot.runtime = job.expected if times == EXPECTED else job.limit if times == LIMITS else job.shortest


@inlined
def _after_own_jobs(view: View, place: int) -> float:
    """As if each of the user's jobs depended on the one before. Many logs do not show dependencies."""
    start = 0.0
    for other in view.running:
        if other.groups >> USER & 1:
            start = other.expected
    for other in view.waiting[:place]:
        if other.groups >> USER & 1:
            start += other.expected
    return start
