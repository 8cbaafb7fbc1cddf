"""Keeps one absurd job from stopping a forecast, or from spoiling the others' times. Each gets a note."""

import numpy as np
import pandas as pd

from jobcast.jobs import Floats, Mask, column_array, is_queued, is_waiting, last_moments
from jobcast.remarks import Remark

# Of a larger array, only this many waiting tasks are simulated.
ARRAY_TASKS = 20_000
LONGEST_LIMIT_SECONDS = 10 * 365 * 86_400
LONGEST_TEXT = 4_096

_TEXTS = ("user", "account", "name", "qos", "reservation", "queue", "allocated_queue", "pending_reason")
CLOCK_SLACK_SECONDS = 86_400


def task_numbers(jobs: pd.DataFrame, counted: Mask | None = None) -> Floats:
    """How many of the `counted` tasks of its array come before each of them. It is 0 for any other job."""
    arrays = jobs["array_id"] if counted is None else jobs["array_id"].where(counted)
    return np.asarray(arrays.groupby(arrays).cumcount().fillna(0), dtype=np.float64)


def without_future(jobs: pd.DataFrame, now: float) -> tuple[pd.DataFrame, list[Remark]]:
    """A forecast starts after the log's last event, so one wrong date would move it years ahead.

    A clock or a time zone may be a day off. A log that runs on from the present with no such gap is believed.
    """
    last = last_moments(jobs)
    later = np.sort(last[last > now])
    beyond = later[np.diff(later, prepend=now) > CLOCK_SLACK_SECONDS]
    wrong = last >= beyond.min(initial=np.inf)
    if wrong.all() or not wrong.any():
        return jobs, []
    remarks = [(job_id, "left out, because of a time in the future") for job_id in jobs["job_id"][wrong]]
    return jobs[~wrong].reset_index(drop=True), remarks


def without_excess_tasks(jobs: pd.DataFrame) -> tuple[pd.DataFrame, list[Remark]]:
    """One task too many stays, and gets no time. So neither does a job that waits for the whole array."""
    numbers = task_numbers(jobs, is_waiting(jobs))
    what = f"only the first {ARRAY_TASKS:,} waiting tasks are forecast"
    remarks = [(array, what) for array in jobs["array_id"][numbers == ARRAY_TASKS]]
    return jobs[numbers <= ARRAY_TASKS] if remarks else jobs, remarks


def cut_down(jobs: pd.DataFrame) -> tuple[pd.DataFrame, list[Remark]]:
    """With no text or time limit beyond reason. Only queued jobs get a remark."""
    queued, remarks = is_queued(jobs), []
    for name in _TEXTS:
        if (over := (jobs[name].str.len() > LONGEST_TEXT).to_numpy()).any():
            jobs = jobs.assign(**{name: jobs[name].str.slice(0, LONGEST_TEXT)})
            what = f"the {name} was cut to {LONGEST_TEXT:,} characters"
            remarks += [(job_id, what) for job_id in jobs["job_id"][over & queued]]
    for name in ("requested_seconds", "limit_seconds"):
        seconds = column_array(jobs, name)
        if (over := np.isfinite(seconds) & (seconds > LONGEST_LIMIT_SECONDS)).any():
            jobs = jobs.assign(**{name: np.where(over, LONGEST_LIMIT_SECONDS, seconds)})
            remarks += [
                (job_id, "the time limit was cut to 10 years") for job_id in jobs["job_id"][over & queued]
            ]
    return jobs, remarks
