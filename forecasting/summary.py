"""What many futures add up to: each job's range of starts and of ends."""

from typing import Literal

import numpy as np
import pandas as pd

from jobcast.forecast import JobForecast, Range
from jobcast.forecasting.futures import Futures
from jobcast.forecasting.snapshot import Snapshot
from jobcast.job_limits import LAST_MOMENT
from jobcast.jobs import Floats, Mask, Submissions, Texts, column_array
from jobcast.prediction import REPORTED_LEVELS

Stuck = Literal["blocked", "never"]

_LEVELS = list(REPORTED_LEVELS.values())


def ranges_of(times: Floats) -> Floats:
    """Each job's p10, p50 and p90 of a row for each future. They are NaN unless enough futures have a time."""
    ranges = np.quantile(np.nan_to_num(times, nan=np.inf), _LEVELS, axis=0, method="inverted_cdf").T
    # Absurd limits can add up to a year that no calendar has.
    return np.where(np.isfinite(ranges[:, -1:]), np.minimum(ranges.round(), LAST_MOMENT), np.nan)


def job_forecasts(queue: pd.DataFrame, futures: Futures) -> list[JobForecast]:
    snapshot, jobs = futures.snapshot, Submissions.of_table(queue)
    running = np.isfinite(column_array(queue, "start"))
    starts, ends = ranges_of(futures.starts), ranges_of(futures.ends)
    stuck = without_start(snapshot, jobs.job_id, np.isfinite(starts[:, 0]))
    found = []
    for row in range(len(queue)):
        job = JobForecast(
            job_id=jobs.job_id[row],
            submit=jobs.submit[row],
            user=jobs.user[row] or None,
            name=jobs.name[row] or None,
            cpus=snapshot.cpus[row],
            gpus=jobs.gpus[row] if jobs.gpus[row] >= 0 else None,
            nodes=jobs.nodes[row] if jobs.nodes[row] >= 0 else None,
            status="running" if running[row] else "waiting",
        )
        if row in stuck:
            job.status, job.reason = stuck[row]
        else:
            job.start, job.end = (
                Range(**dict(zip(REPORTED_LEVELS, t[row], strict=True))) for t in (starts, ends)
            )
        found.append(job)
    return found


def without_start(snapshot: Snapshot, job_ids: Texts, timed: Mask) -> dict[int, tuple[Stuck, str]]:
    """The status and the reason of each queued job that is not `timed`, by row."""
    leaders = _stuck_leaders(snapshot, timed)

    def why(row: int) -> tuple[Stuck, str]:
        if row in snapshot.never:
            return "never", snapshot.never[row]
        if row in snapshot.blocked:
            return "blocked", snapshot.blocked[row]
        if row in leaders:
            return "blocked", f"It waits for job {job_ids[leaders[row]]}, which cannot start."
        return "blocked", "It may not fit in its reservation."

    return {row: why(row) for row in np.flatnonzero(~timed).tolist()}


def _stuck_leaders(snapshot: Snapshot, timed: Mask) -> dict[int, int]:
    """For each job or barrier that waits for jobs that have no start, one of those."""
    leaders: dict[int, int] = {}
    for follower, leader, _ in snapshot.workload.dependencies.tolist():
        if leader < 0 and leader in leaders:
            leaders[follower] = leaders[leader]
        elif 0 <= leader < len(timed) and not timed[leader]:
            leaders[follower] = leader
    # What holds up one component of a heterogeneous job holds up all.
    stuck = {*snapshot.never, *snapshot.blocked, *leaders}
    for rows in snapshot.components.sets:
        if own := stuck.intersection(rows.tolist()):
            leaders |= dict.fromkeys([row for row in rows.tolist() if row not in leaders], min(own))
    return leaders
