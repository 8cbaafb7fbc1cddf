"""When the last job of a queue starts under `easy`, in one pool with no later arrivals.

These are the rules of `plain.py`, and a test holds the two equal. This form stops at that one start, and compiled
code can call it, so a model can afford several simulations for each job.
"""

from typing import Any

import numpy as np

from jobcast.simulation.compiled import inlined

RESOURCES = ("cpus", "nodes", "gpus", "memory")
AMOUNTS = np.dtype([(name, float) for name in RESOURCES])
# Of a running job, the times are what is left. No job outlives its estimate.
SLOT = np.dtype([*AMOUNTS.descr, ("estimate", float), ("runtime", float)])


@inlined
def fits(job: Any, free: Any) -> bool:
    return bool(
        job.cpus <= free.cpus
        and job.nodes <= free.nodes
        and job.gpus <= free.gpus
        and job.memory <= free.memory
    )


@inlined
def add(total: Any, job: Any, times: float) -> None:
    total.cpus += times * job.cpus
    total.nodes += times * job.nodes
    total.gpus += times * job.gpus
    total.memory += times * job.memory


@inlined
def assign(total: Any, job: Any) -> None:
    total.cpus, total.nodes, total.gpus, total.memory = job.cpus, job.nodes, job.gpus, job.memory


@inlined
def first_start(capacity: Any, slots: Any, running: int, count: int) -> float:
    """The first `running` of `count` slots are running, and the rest wait in order. Each must fit `capacity`.

    The slots are overwritten.
    """
    amounts, waiting = np.empty(2, AMOUNTS), slots[running:count].copy()
    free, spare = amounts[0], amounts[1]
    assign(free, capacity)
    for place, job in enumerate(slots[:running].copy()):
        _start(slots, place, job, free, 0.0)
    now, left = 0.0, len(waiting)
    while True:
        kept, promised = 0, np.nan
        for place in range(left):
            job = waiting[place]
            starts = fits(job, free) or running == 0
            if starts and kept:
                if np.isnan(promised):
                    promised = _promise(slots, running, waiting[0], free, spare)
                outlasts = now + job.estimate > promised
                starts = not outlasts or fits(job, spare)
                if starts and outlasts:
                    add(spare, job, -1.0)
            if not starts:
                waiting[kept] = job
                kept += 1
            elif place == left - 1:
                return now
            else:
                _start(slots, running, job, free, now)
                running += 1
        left, now = kept, _end_next(slots, running, free)
        running -= 1


@inlined
def _start(slots: Any, place: int, job: Any, free: Any, now: float) -> None:
    """Running jobs hold the times at which they are due and will end, and the latest due comes first."""
    while place and slots[place - 1].estimate < now + job.estimate:
        slots[place] = slots[place - 1]
        place -= 1
    slots[place] = job
    slots[place].estimate += now
    slots[place].runtime += now
    add(free, job, -1.0)


@inlined
def _promise(slots: Any, running: int, head: Any, free: Any, spare: Any) -> float:
    """When the head of the queue is due to fit. `spare` becomes what it leaves free then."""
    assign(spare, free)
    due = 0.0
    for place in range(running - 1, -1, -1):
        if fits(head, spare) and slots[place].estimate > due:
            break
        add(spare, slots[place], 1.0)
        due = slots[place].estimate
    add(spare, head, -1.0)
    return due


@inlined
def _end_next(slots: Any, running: int, free: Any) -> float:
    first = 0
    for place in range(1, running):
        if slots[place].runtime <= slots[first].runtime:
            first = place
    end: float = slots[first].runtime
    add(free, slots[first], 1.0)
    for place in range(first, running - 1):
        slots[place] = slots[place + 1]
    return end
