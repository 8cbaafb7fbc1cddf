"""Which jobs get a prediction of power. Its model knows only jobs whose energy is their own, as on whole nodes."""

import numpy as np
import pandas as pd

from jobcast.features.history import History, derived
from jobcast.jobs import Floats, Mask, Submissions

# With a smaller share of like jobs metered, a job is taken to share its nodes.
_LEAST_SHARE = 0.25


def may_be_metered(jobs: Submissions, history: History) -> Mask:
    """Like jobs are those of its queue with as many CPUs on a node. A job that gives no CPUs may be metered."""
    by_queue, widths, found = _metered_shares(history), _widths(jobs), np.full(len(jobs), True)
    for queue in set(jobs.queue.tolist()) if by_queue else ():
        seen, shares = by_queue.get(queue, by_queue[""])
        rows = np.flatnonzero((jobs.queue == queue) & (widths > 0))
        # A new width counts as the next smaller one: a job with fewer CPUs than a node has does not fill it.
        found[rows] = shares[np.maximum(np.searchsorted(seen, widths[rows], "right") - 1, 0)] >= _LEAST_SHARE
    return found


def _widths(jobs: Submissions) -> Floats:
    return np.nan_to_num(jobs.cpus / np.fmax(jobs.nodes, 1))


@derived
def _metered_shares(history: History) -> dict[str, tuple[Floats, Floats]]:
    """By queue, and for all under "": each width, and the share of its jobs with energy, since the first had any."""
    metered = np.isfinite(history.column("energy_joules"))
    if not metered.any():
        return {}
    ran = np.isfinite(history.start) & (history.end >= np.fmin.reduce(history.end[metered]))
    jobs = pd.DataFrame({"queue": history.jobs.queue, "width": _widths(history.jobs), "metered": metered})[
        ran
    ]
    groups = {**dict(iter(jobs.groupby("queue"))), "": jobs} if len(jobs) else {}
    shares = {str(queue): own.groupby("width")["metered"].mean() for queue, own in groups.items()}
    return {queue: (own.index.to_numpy(), own.to_numpy()) for queue, own in shares.items()}
