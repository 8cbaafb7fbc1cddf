"""The rules of soft limits, shared by the Slurm poll and the simulator. `models/backfill.py` gives their values.

While a job waits, the scheduler plans with its soft limit. When it starts, it gets its whole request back.
So a soft limit that is too short kills nothing: it only delays the job at the head of the queue.
"""

import math

# Once a partition's first waiting job has been first for this long, all that wait there get their requests back.
MAX_DELAY_SECONDS = 43_200
POLL_SECONDS = 300


def least_soft_seconds(poll_seconds: float) -> int:
    """No limit is set lower, so that a poll can still rescue a job that started without its request."""
    return 60 * math.ceil((1.2 * poll_seconds + 30) / 60)


def is_overdue(first_since: float, now: float, max_delay_seconds: float) -> bool:
    """Whether a partition's soft limits must be given back. `first_since` is of its first waiting job.

    From then on no job is backfilled that could delay that job. So it starts once those that run have ended, which
    takes at most the longest request.
    """
    return now >= first_since + max_delay_seconds
