"""The soft limit that goes with a predicted runtime. The service answers with it, and the simulator tries it."""

from collections.abc import Collection

import numpy as np
import pandas as pd

from jobcast.advice import LIMITS, with_evidence
from jobcast.jobs import Floats, Submissions, column_array
from jobcast.prediction import LEVELS, Prediction
from jobcast.settings.forecast import Cluster
from jobcast.simulation.cluster import partition_shares
from jobcast.soft_limits import least_soft_seconds

# A job with this share of its partition may be expected to run this long past its soft limit.
USUAL_SHARE, USUAL_OVERRUN_SECONDS = 0.05, 5_400
MOST_OVERRUN_SECONDS = 12 * 3600

# Each quantile stands for the outcomes that are nearest to its level. The longest comes first.
_WEIGHTS = np.diff((LEVELS[1:] + LEVELS[:-1]) / 2, prepend=0, append=1)[::-1]
_TAIL_WEIGHTS = _WEIGHTS.cumsum()


def allowed_overrun_seconds(shares: Floats) -> Floats:
    """A narrower job is less in the way, so it may overrun by more."""
    seconds: Floats = USUAL_OVERRUN_SECONDS * np.sqrt(USUAL_SHARE / shares)
    return np.minimum(seconds, MOST_OVERRUN_SECONDS)


def backfill_seconds(runtime: Prediction, overrun_seconds: Floats) -> Floats:
    """The shortest time that each job is expected to overrun by at most `overrun_seconds`.

    The expectation is over all outcomes, with no overrun counted as 0. If 1 hour is allowed, a job that is sure
    to take 3 hours gets 2. One that takes a minute or 10 hours, each as likely, gets 8: its median could let it
    into any gap. With no quantiles, the estimate is taken as sure.
    """
    if runtime.quantiles is None:
        return np.maximum(runtime.estimate - overrun_seconds, 0)
    # Each column is the answer if just that many of the longest outcomes overrun. The true one is the largest.
    tails = (runtime.quantiles[:, ::-1] * _WEIGHTS).cumsum(axis=1)
    seconds: Floats = ((tails - overrun_seconds[:, None]) / _TAIL_WEIGHTS).max(axis=1, initial=0)
    return seconds


def as_soft_limits(seconds: Floats, requested_seconds: Floats) -> Floats:
    """In whole minutes, as Slurm has them. NaN for a job that has no request, or would save little."""
    limits = 60 * np.maximum(np.ceil(seconds / 60), 1)
    is_worth_it = (requested_seconds > 0) & LIMITS["runtime"].saves_enough(limits, requested_seconds)
    return np.where(is_worth_it, limits, np.nan)


def soft_limits(runtime: Prediction, jobs: Submissions, cluster: Cluster) -> Floats:
    """NaN for a job that keeps its request."""
    seconds = backfill_seconds(runtime, allowed_overrun_seconds(partition_shares(jobs, cluster)))
    return with_evidence(runtime, as_soft_limits(seconds, jobs.requested_seconds))


def limits_set(
    soft_seconds: Floats,
    jobs: pd.DataFrame,
    requests: Floats,
    poll_seconds: float,
    partitions: Collection[str] = (),
) -> Floats:
    """What a poll would give each job of a log: its soft limit, or else its entry in `requests`.

    Of the jobs that a poll leaves alone, a log shows those that are interactive, in a reservation or heterogeneous.
    With `partitions`, so is a job that names any other.
    """
    is_special = (column_array(jobs, "interactive") == 1) | (column_array(jobs, "reservation") != "")
    is_special |= jobs["job_id"].str.contains("+", regex=False).to_numpy(dtype=bool)
    if partitions:
        codes, queues = pd.factorize(column_array(jobs, "queue"))
        is_special |= np.array([not {*queue.split(",")} <= {*partitions} for queue in queues], dtype=bool)[
            codes
        ]
    lowered = np.fmin(np.maximum(soft_seconds, least_soft_seconds(poll_seconds)), requests)
    return np.where(is_special, requests, lowered)
