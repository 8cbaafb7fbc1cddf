"""What becomes of jobs that a what-if would refuse. None is dropped, since less work would look like a gain."""

from dataclasses import replace

import numpy as np

from jobcast.errors import JobcastError
from jobcast.jobs import Floats, Mask, Rows
from jobcast.simulation.workload import AMOUNTS, OWNER, Priorities, Workload, amounts_of

MOST_RESTARTS = 2_000_000
# A job that is killed at its limit is logged as a little longer. That is no reason to restart it.
_GRACE_SHARE, _GRACE_SECONDS = 0.05, 300
_CENTURY_SECONDS = 100 * 365 * 86_400.0


def oversize(workload: Workload) -> Floats:
    """How many times its partition each job needs, of the resource that is shortest."""
    needs, has = amounts_of(workload.jobs), amounts_of(workload.partitions)[workload.jobs["partition"]]
    with np.errstate(divide="ignore"):
        times: Floats = np.divide(needs, has, out=np.zeros_like(needs), where=needs > 0).max(axis=1)
    return times


def narrowed(workload: Workload, rows: Mask) -> Workload:
    """These jobs shrink until they fit their partition, and run that much longer."""
    jobs, factor = workload.jobs.copy(), oversize(workload)[rows]
    for name in AMOUNTS:
        has = workload.partitions[name][jobs["partition"][rows]]
        jobs[name][rows] = np.minimum(np.ceil(jobs[name][rows].T / factor).T, has)
    for name in ("runtime", "estimate", "request"):
        jobs[name][rows] = np.ceil(jobs[name][rows] * factor)
    return replace(workload, jobs=jobs)


def pieces_under(workload: Workload, limits_seconds: Floats) -> Rows:
    """In how many pieces each job has to run."""
    jobs, pieces = workload.jobs, np.ones(len(workload.jobs))
    over = jobs["request"] > limits_seconds
    limits = limits_seconds[over]
    grace = np.minimum(_GRACE_SHARE * limits, _GRACE_SECONDS)
    pieces[over] = np.maximum(np.ceil((jobs["runtime"][over] - grace) / limits), 1)
    if (restarts := pieces.sum() - len(pieces)) > MOST_RESTARTS:
        raise JobcastError(
            f"That time limit would restart jobs {restarts:,.0f} times, and {MOST_RESTARTS:,} is the most that "
            "can be simulated. Try a longer limit."
        )
    return pieces.astype(np.int64)


def in_pieces(workload: Workload, limits_seconds: Floats, submits: Floats) -> tuple[Workload, Rows, Floats]:
    """No job asks for more than its limit. One that needs more goes on in further jobs, as from a checkpoint.

    Each piece joins the back of the queue when the one before it ends. The first pieces keep their rows. Also
    gives each job's last row, and how long it runs before that.
    """
    count, restarts = len(workload.jobs), pieces_under(workload, limits_seconds) - 1
    owners = np.repeat(np.arange(count), restarts)
    further = count + np.arange(len(owners))
    numbers = np.append(np.zeros(count), further - count - np.searchsorted(owners, owners) + 1)
    rows = np.append(np.arange(count), owners)
    pieces = workload.take(rows)
    jobs, limits = pieces.jobs, limits_seconds[rows]
    done = numbers * np.where(numbers > 0, limits, 0)
    jobs["runtime"] = np.where(numbers < restarts[rows], limits, jobs["runtime"] - done)
    jobs["request"] = np.where(jobs["request"] > done, np.minimum(jobs["request"] - done, limits), limits)
    jobs["estimate"] = np.minimum(
        np.where(jobs["estimate"] > done, jobs["estimate"] - done, np.inf), jobs["request"]
    )
    last_rows = np.where(restarts > 0, count + restarts.cumsum() - 1, np.arange(count))
    if len(owners):
        leaders = np.where(numbers[further] == 1, owners, further - 1)
        pieces = replace(pieces, dependencies=np.column_stack([further, leaders, np.ones_like(further)]))
    if len(owners) and pieces.priorities is None:
        # Without priorities the rows give the order, and later pieces would be behind every job for ever.
        jobs["since"][:count] = submits
        by_age = Priorities(_CENTURY_SECONDS, _CENTURY_SECONDS, 0, _CENTURY_SECONDS, np.ones(1, OWNER))
        pieces = replace(pieces, priorities=by_age)
    return pieces, last_rows, done[last_rows]
