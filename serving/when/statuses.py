"""From rows of the job table to what is said of each job."""

import math
from typing import Any

import numpy as np
import pandas as pd

from jobcast.forecast import Range
from jobcast.forecasting.outliers import ARRAY_TASKS, cut_down
from jobcast.job_limits import LAST_MOMENT
from jobcast.jobs import FINAL_STATES, Floats, column_array, eligible_times, runtime_seconds, wait_seconds
from jobcast.prediction import REPORTED_LEVELS
from jobcast.serving.champions import SiteState
from jobcast.serving.when.outlook import PREDICTED_A_REQUEST, Outlook, runtimes
from jobcast.serving.when.reasons import Explainer, Known
from jobcast.units import format_duration
from jobcast.when import JobStatus

_ENDINGS = {
    "completed": "completed",
    "failed": "failed",
    "timeout": "reached its time limit",
    "out_of_memory": "ran out of memory",
    "cancelled": "was cancelled",
    "preempted": "was preempted",
    "node_fail": "was stopped because a node failed",
    "requeued": "was requeued",
}
_NO_START_LOGGED = {
    "cancelled": "It was cancelled before it started.",
    "timeout": "It reached its deadline or its time limit.",
}
_UNKNOWN = "It is not in the queue, and no log says yet how it ended."
NOT_SIMULATED = f"Only the first {ARRAY_TASKS:,} waiting tasks of an array get a time."


def of_past_jobs(jobs: pd.DataFrame) -> list[JobStatus]:
    found = []
    columns = (column_array(jobs, name) for name in ("job_id", "submit", "start", "end", "state"))
    for job_id, submit, start, end, state, waited, ran in zip(
        *columns, wait_seconds(jobs), runtime_seconds(jobs), strict=True
    ):
        job = JobStatus(job_id=job_id, submit=submit, status="unknown", reason=_UNKNOWN, end=_certain(end))
        if math.isfinite(waited):
            job.start, job.waited_seconds, job.ran_seconds = _certain(start), waited, _known(ran)
        if job.end or state in FINAL_STATES:
            job.status, job.state = "finished", state if state in FINAL_STATES else None
            job.reason = _what_happened(job)
        found.append(job)
    return found


def of_running_jobs(state: SiteState, jobs: pd.DataFrame, moment: float) -> list[JobStatus]:
    ran, every_end = np.maximum(runtime_seconds(jobs, moment), 0), running_ends(state, jobs, moment)
    columns = (column_array(jobs, name) for name in ("job_id", "submit", "start"))
    return [
        JobStatus(
            job_id=job_id,
            submit=submit,
            status="running",
            start=_certain(start),
            end=_range(ends),
            waited_seconds=_known(waited),
            ran_seconds=so_far,
        )
        for job_id, submit, start, waited, so_far, ends in zip(
            *columns, wait_seconds(jobs), ran, every_end, strict=True
        )
    ]


def running_ends(
    state: SiteState, jobs: pd.DataFrame, moment: float, most: int = PREDICTED_A_REQUEST
) -> Floats:
    """The p10, p50 and p90 of each running job's end."""
    predicted = runtimes(state, cut_down(jobs)[0], moment, most)
    ran = np.maximum(runtime_seconds(jobs, moment), 0)
    left = np.column_stack([predicted.quantile(level) - ran for level in REPORTED_LEVELS.values()])
    return np.asarray(moment + np.maximum(left, 1))


class WaitingJobs:
    """Answers for the waiting jobs of one poll. Each job or array is worked out once."""

    def __init__(self, outlook: Outlook, timezone: str | None, known: Known) -> None:
        self.moment, self.known = outlook.now.moment, known
        self._outlook, self._explainer = outlook, Explainer(outlook, timezone, known)
        self._found: dict[tuple[int, ...], dict[int, tuple[Floats, Floats, dict[str, Any]]]] = {}

    def statuses(self, state: SiteState, jobs: pd.DataFrame, moment: float) -> list[JobStatus]:
        """`moment` may be later than the outlook's. A job whose start has passed since then is due at once."""
        keys = list(zip(column_array(jobs, "job_id"), column_array(jobs, "submit"), strict=True))
        rows = [self._outlook.rows.get(key, -1) for key in keys]
        worked_out, found = self._worked_out(state, tuple(sorted({*rows} - {-1}))), []
        for (job_id, submit), row, since in zip(keys, rows, eligible_times(jobs), strict=True):
            if row < 0:
                found.append(JobStatus(job_id=job_id, submit=submit, status="blocked", reason=NOT_SIMULATED))
                continue
            starts, ends, fields = worked_out[row]
            job = JobStatus(job_id=job_id, submit=submit, **fields)
            if job.status == "waiting":
                job.start, job.end = _from(moment, starts, ends)
            if job.place:
                job.waited_seconds = max(moment - since, 0)
            found.append(job)
        return found

    def _worked_out(
        self, state: SiteState, key: tuple[int, ...]
    ) -> dict[int, tuple[Floats, Floats, dict[str, Any]]]:
        if key and key not in self._found:
            rows = np.array(key, dtype=np.int64)
            parts = zip(*self._outlook.times(state, rows), self._explainer.fields(rows), strict=True)
            self._found[key] = dict(zip(key, parts, strict=True))
        return self._found.get(key, {})


def brought_forward(job: JobStatus, then: float, now: float) -> JobStatus:
    """Of a job that was queued when the data ended. No estimate stays in the past, so the reason tells what it was."""
    if job.status not in ("waiting", "running") or job.start is None or job.end is None:
        return job
    starts, ends = (np.array([times.p10, times.p50, times.p90]) for times in (job.start, job.end))
    if job.status == "waiting":
        expected, (start, end) = f"start in {format_duration(starts[1] - then)}", _from(now, starts, ends)
    else:
        expected, start = f"end in {format_duration(ends[1] - then)}", job.start
        end = _range(np.maximum(ends, now))
    reason = f"{job.reason or ''} When the data ended, it was expected to {expected}.".lstrip()
    return job.model_copy(update={"start": start, "end": end, "reason": reason})


def _from(moment: float, starts: Floats, ends: Floats) -> tuple[Range | None, Range | None]:
    later = np.maximum(moment - starts, 0)
    return _range(starts + later), _range(np.maximum.accumulate(ends + later))


def _what_happened(job: JobStatus) -> str:
    ending = _ENDINGS.get(job.state or "", "ended")
    if job.waited_seconds is None:
        return _NO_START_LOGGED.get(job.state or "", f"It {ending}.")
    ran = "" if job.ran_seconds is None else f", ran for {format_duration(job.ran_seconds)}"
    return f"It waited for {format_duration(job.waited_seconds)}{ran} and {ending}."


def _known(number: float) -> float | None:
    return number if math.isfinite(number) else None


def _certain(moment: float) -> Range | None:
    return _range(np.full(3, moment))


def _range(moments: Floats) -> Range | None:
    p10, p50, p90 = np.minimum(np.ceil(moments), LAST_MOMENT).tolist()
    return None if math.isnan(p90) else Range(p10=p10, p50=p50, p90=p90)
