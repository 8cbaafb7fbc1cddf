"""The records that the compiled code reads and writes. Times are in seconds, and unknown is NaN."""

from typing import Any, NamedTuple

import numpy as np

from jobcast.simulation.first_start import AMOUNTS


def _floats(*names: str) -> list[tuple[str, type]]:
    return [(name, float) for name in names]


def _integers(*names: str) -> list[tuple[str, type]]:
    return [(name, np.int64) for name in names]


# The amounts are what the job asked for. `user` is a code, and the other labels are hashes.
# `request` is equal for one user's identical requests, and `standing` for jobs that get the same priority.
REQUEST = np.dtype(
    [
        *AMOUNTS.descr,
        *_floats("submit", "limit"),
        *_integers("job_id", "user", "account", "request", "standing", "name", "depends"),
    ]
)
# `start` and `eligible` are infinite until they come. `left` is when the job left the system.
# `pool` is the code of the queues and GPU type that it asked for, and `held_pool` of those that it got.
JOB = np.dtype(
    [
        *REQUEST.descr,
        *_floats("eligible", "start", "left", "wait", "runtime"),
        *_integers("pool", "held_pool"),
    ]
)
# A job in the system at one moment. Its times are what is left: by its limit, as expected, and at the shortest.
# A job is `passed` if a later one that asked for no less has started: something other than its turn holds it.
# It `is_deep` behind many of its own user's jobs, where fair share and limits let other users go first.
PRESENT = np.dtype(
    [
        *AMOUNTS.descr,
        *_floats("limit", "expected", "shortest", "since", "rank"),
        *_integers("row", "passed", "is_deep", "groups"),
    ]
)

GROUPS = ("site", "queue", "account", "similar", "user", "identical")
SITE, QUEUE, ACCOUNT, SIMILAR, USER, IDENTICAL = range(len(GROUPS))
# Of the other jobs in one group. `ahead` are those that have waited longer than the job has.
GROUP = np.dtype(
    _floats(
        *("jobs_ahead", "cpus_ahead", "hours_ahead", "jobs_behind", "jobs_running", "cpus_running"),
        *("oldest_age", "newest_age", "last_wait", "median_wait", "longest_wait", "immediate_starts"),
        *("since_last_start", "wait_by_pace", "until_same_hour"),
    )
)
# The job's start in each simulation.
STARTS = np.dtype(
    _floats(
        *("in_turn", "by_limits", "unpassed", "early_ends", "by_rank", "first_in_line", "first_by_limits"),
        *(
            "recent_capacity",
            "own_queue",
            "user_peak",
            "user_level",
            "user_alone",
            "rank_early_ends",
            "rank_by_limits",
            "by_size",
            "first_early_ends",
        ),
    )
)
SITUATION = np.dtype(
    _floats(
        *("cpus", "nodes", "gpus", "memory_gib", "limit", "expected_runtime", "waited", "depends", "passed"),
        *("free_cpus", "free_percent", "size_percent", "free_over_size", "recent_peak_percent"),
        *("queue_free_percent", "gpus_free_percent", "memory_free_percent"),
        *("user_peak_cpus", "user_peak_jobs", "user_room_cpus", "user_room_jobs"),
        *("user_usage_percent", "account_usage_percent", "jobs_ranked_ahead", "hours_ranked_ahead"),
        *("jobs_unpassed", "hours_unpassed", "priority_percentile", "since_last_end", "same_name"),
    )
)
FEATURES = (
    *(SITUATION.names or ()),
    *(f"start.{name}" for name in STARTS.names or ()),
    *(f"{group}.{name}" for group in GROUPS for name in GROUP.names or ()),
)


class Events(NamedTuple):
    """`rows` of `JOB` records in order of their `times`, and `History.by_user` of them."""

    rows: Any
    times: Any
    by_user: Any


class Log(NamedTuple):
    """`holds` say whether the scheduler holds each job, if known. That, and a waiting job's priority, are of the
    latest poll, and may be used only after `latest_moment`.
    """

    jobs: Any
    priorities: Any
    holds: Any
    starts: Events
    ends: Events
    users: int
    latest_moment: float


class View(NamedTuple):
    """The system at `as_of`, by when `started` jobs had started and `ended` had ended.

    `running` are in order of their expected ends, and `waiting` in order of age. `usage` is each user's share.
    """

    as_of: float
    started: int
    ended: int
    running: Any
    waiting: Any
    usage: Any
    has_priorities: bool
