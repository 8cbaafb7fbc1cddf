"""The compiled simulator's soft limits: what a poll lowers and gives back, and what a start restores."""

from typing import Any

import numpy as np

from jobcast.simulation.compiled import step
from jobcast.simulation.kernel_queue import limit_reached, place_by_due


@step
def want_poll(s: Any, time: float) -> None:
    """The first poll from `time` on. Those that nobody wants would change nothing, and are skipped."""
    counts, every = s.counts[0], s.rules.poll_seconds
    counts.next_poll = min(counts.next_poll, max(np.ceil(time / every) * every, counts.polled + every))


@step
def poll(s: Any, now: float) -> bool:
    """Gives each waiting job its soft limit or its request. Whether a limit was lowered."""
    counts, lowered = s.counts[0], False
    counts.polled, counts.next_poll = now, np.inf
    _find_overdue(s, now)
    for entry in s.queue[counts.first : counts.last]:
        job = s.jobs[entry.job]
        limit = job.soft
        for copy in s.jobs[job.first : job.stop]:
            if s.partitions[copy.partition].overdue:
                limit = job.whole
        lowered |= limit < job.estimate
        job.estimate, entry.estimate = limit, limit
    return lowered


@step
def _find_overdue(s: Any, now: float) -> None:
    counts, unseen = s.counts[0], 0
    for partition in s.partitions:
        partition.overdue, partition.has_first = 0, 0
        unseen += partition.queued > 0
    for entry in s.queue[counts.first : counts.last]:
        if not unseen:
            break
        job = s.jobs[entry.job]
        partition = s.partitions[job.partition]
        if not partition.has_first and limit_reached(s, entry.job) < 0:
            partition.has_first, unseen = 1, unseen - 1
            job.first_since = min(job.first_since, now)
            partition.overdue = now >= job.first_since + s.rules.max_delay_seconds
            if not partition.overdue:
                want_poll(s, job.first_since + s.rules.max_delay_seconds)


@step
def restore_requests(s: Any) -> bool:
    """Of the jobs that the pass started. Whether any had a soft limit."""
    counts = s.counts[0]
    restored, place = counts.lowered > 0, counts.running - 1
    while counts.lowered:
        row = s.running[place]
        job = s.jobs[row]
        if job.estimate < job.whole:
            job.estimate, job.due = job.whole, job.start + job.whole
            place_by_due(s, row, place)
            counts.lowered -= 1
        else:
            place -= 1
    return bool(restored)
