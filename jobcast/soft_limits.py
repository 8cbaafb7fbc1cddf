"""The rules of soft limits, shared by the service, the Slurm poll and the simulator.

While a job waits, the scheduler plans with its soft limit. When it starts, it gets its whole request back.
So a soft limit that is too short kills nothing: it only delays the job at the head of the queue.
"""

import math

import numpy as np

from jobcast.advice import LIMITS, with_evidence
from jobcast.jobs import Floats
from jobcast.prediction import LEVELS, Prediction

# How long a job may be expected to run past its soft limit.
OVERRUN_SECONDS = 3_600.0
# Once a partition's first waiting job has been first for this long, all that wait there get their requests back.
MAX_DELAY_SECONDS = 86_400
POLL_SECONDS = 300

# Each quantile stands for the outcomes that are nearest to its level.
_WEIGHTS = np.diff((LEVELS[1:] + LEVELS[:-1]) / 2, prepend=0, append=1)[::-1]
_TAIL_WEIGHTS = _WEIGHTS.cumsum()


def backfill_seconds(runtime: Prediction) -> Floats:
    """The shortest time that each job is expected to overrun by at most `OVERRUN_SECONDS`.

    The expectation is over all outcomes, with no overrun counted as 0. A job that is sure to take 3 hours gets
    2 hours. One that takes a minute or 10 hours, each as likely, gets 8 hours: its median would do great harm.
    """
    assert runtime.quantiles is not None
    # If just the k longest outcomes overran, this would be the answer. The true one is the largest of these.
    tails = (runtime.quantiles[:, ::-1] * _WEIGHTS).cumsum(axis=1)
    seconds: Floats = ((tails - OVERRUN_SECONDS) / _TAIL_WEIGHTS).max(axis=1, initial=0)
    return seconds


def as_soft_limits(seconds: Floats, requested_seconds: Floats) -> Floats:
    """In whole minutes, as Slurm has them. NaN for a job that has no request, or would save little."""
    limits = 60 * np.maximum(np.ceil(seconds / 60), 1)
    is_worth_it = (requested_seconds > 0) & LIMITS["runtime"].saves_enough(limits, requested_seconds)
    return np.where(is_worth_it, limits, np.nan)


def soft_limits(runtime: Prediction, requested_seconds: Floats) -> Floats:
    """What the service answers. NaN for a job that keeps its request."""
    return with_evidence(runtime, as_soft_limits(backfill_seconds(runtime), requested_seconds))


def least_soft_seconds(poll_seconds: float) -> int:
    """No limit is set lower, so that a poll can still rescue a job that started without its request."""
    return 60 * math.ceil((1.2 * poll_seconds + 30) / 60)


def is_overdue(first_since: float, now: float, max_delay_seconds: float) -> bool:
    """Whether a partition's soft limits must be given back. `first_since` is of its first waiting job.

    From then on no job is backfilled that could delay that job, so it starts within one more longest request.
    """
    return now >= first_since + max_delay_seconds
