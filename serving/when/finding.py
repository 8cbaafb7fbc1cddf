"""Which jobs an id stands for: one job, the tasks of an array, or the components of a heterogeneous job."""

import re

import numpy as np
import pandas as pd

from jobcast.features.history import History, derived_by_row
from jobcast.jobs import Rows, is_queued

# Ids recur. The tasks of one array are submitted together, and only a requeued one comes later.
SAME_ARRAY_SECONDS = 30 * 86_400
# What is needed to find a job, and to say how it ended.
COLUMNS = (
    *("job_id", "raw_id", "array_id", "user", "state"),
    *("submit", "eligible", "start", "end", "suspended_seconds"),
)

_STEM = re.compile(r"\D*\d+|.*", re.DOTALL)
_WHOLE_ARRAY = re.compile(r"(\d+)(?:_\*|_\[.*|\[\*?\].*)")
_PART_MARKS = "_[+."


def plain_id(asked: str) -> str:
    """`123_[4-99]`, as squeue shows an array, is `123`. The space that a URL makes of a plus is a plus again."""
    asked = re.sub(r"^(\d+) (\d+)$", r"\1+\2", asked.strip())
    asked = re.sub(r"(?<=\d)\.(batch|extern)$", "", asked)  # sacct lists these steps under each job.
    array = _WHOLE_ARRAY.fullmatch(asked)
    return array[1] if array else asked


def candidates(history: History, job_id: str) -> Rows:
    """The rows among which `named` finds its jobs."""
    found = _stems(history) == hash(_stem(job_id))
    for name in ("array_id", "raw_id"):
        found |= history.hashes(name) == hash(job_id)
    return np.flatnonzero(found & bool(job_id))


def named(jobs: pd.DataFrame, job_id: str) -> pd.DataFrame:
    """The latest attempt of each job that has this id, or is a part of what has it. `jobs` are by submission."""
    ids = jobs["job_id"]
    if len(jobs) == 1 and ids.iloc[0] == job_id:
        return jobs
    own = (ids == job_id) | ids.str.startswith(tuple(job_id + mark for mark in _PART_MARKS))
    # An array may have a number of its own, and so may each of its tasks.
    for name in ("array_id", "raw_id"):
        own = own if own.any() else jobs[name] == job_id
    jobs = jobs[own]
    latest = jobs.take(np.argsort(is_queued(jobs), kind="stable")).drop_duplicates("job_id", keep="last")
    if latest.empty or latest["job_id"].iloc[-1] == job_id:
        return latest.tail(1)
    newest, users = latest.iloc[-1], latest["user"].fillna("")
    together = (users == users.iloc[-1]) & (latest["submit"] > newest["submit"] - SAME_ARRAY_SECONDS)
    parts: pd.DataFrame = latest[(together | is_queued(latest)) & (latest["job_id"] != job_id)]
    return parts.take(np.lexsort((parts["job_id"].to_numpy(str), parts["job_id"].str.len())))


def _stem(job_id: str) -> str:
    found = _STEM.match(job_id)
    return found[0] if found else job_id


@derived_by_row
def _stems(history: History) -> Rows:
    return np.fromiter((hash(_stem(job_id)) for job_id in history.jobs.job_id), np.int64, len(history))
