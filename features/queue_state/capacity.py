"""What the site, a queue and a user may have at once. No log says so, but it shows the most that each has had."""

from typing import Any

import numpy as np

from jobcast.features.queue_state.columns import QUEUE, USER, Log, View
from jobcast.features.queue_state.view import RECENT_STARTS
from jobcast.simulation.compiled import inlined
from jobcast.simulation.first_start import AMOUNTS, add, assign

# The site over the recent starts and over only the latest, the job's queue, and its user.
# A user's `nodes` count jobs, since sites limit those.
OF_SITE, OF_LATEST, OF_QUEUE, OF_USER = range(4)
LATEST_STARTS = 40
# At a busy site the recent starts span only hours, which may all have been quiet.
MOST_STARTS, ENOUGH_SECONDS = 10_000, 7 * 86_400


@inlined
def use_and_peaks(log: Log, view: View, job: Any, pools: Any) -> tuple[Any, Any]:
    """Of each scope. The peaks come from undoing the recent starts and ends, latest first."""
    used = np.zeros(4, AMOUNTS)
    for other in view.running:
        _count(used, other, other.groups >> QUEUE & 1 > 0, other.groups >> USER & 1 > 0, 1.0)
    assign(used[OF_LATEST], used[OF_SITE])
    peaks, earlier, ended = used.copy(), used.copy(), view.ended
    for place in range(view.started - 1, max(view.started - MOST_STARTS, 0) - 1, -1):
        started = log.jobs[log.starts.rows[place]]
        if view.started - place > RECENT_STARTS and view.as_of - started.start > ENOUGH_SECONDS:
            break
        if not started.left > started.start:
            continue
        while ended and log.ends.times[ended - 1] > started.start:
            ended -= 1
            other = log.jobs[log.ends.rows[ended]]
            _count(earlier, other, pools[other.held_pool], other.user == job.user, 1.0)
        raise_to(peaks[OF_SITE], earlier[OF_SITE])
        raise_to(peaks[OF_QUEUE], earlier[OF_QUEUE])
        if started.user == job.user:
            raise_to(peaks[OF_USER], earlier[OF_USER])
        if view.started - place <= LATEST_STARTS:
            assign(peaks[OF_LATEST], peaks[OF_SITE])
        _count(earlier, started, pools[started.held_pool], started.user == job.user, -1.0)
    return used, peaks


@inlined
def _count(used: Any, job: Any, in_queue: bool, of_user: bool, sign: float) -> None:
    add(used[OF_SITE], job, sign)
    if in_queue:
        add(used[OF_QUEUE], job, sign)
    if of_user:
        add(used[OF_USER], job, sign)
        used[OF_USER].nodes += sign * (1 - job.nodes)


@inlined
def raise_to(peak: Any, amounts: Any) -> None:
    peak.cpus, peak.nodes = max(peak.cpus, amounts.cpus), max(peak.nodes, amounts.nodes)
    peak.gpus, peak.memory = max(peak.gpus, amounts.gpus), max(peak.memory, amounts.memory)
