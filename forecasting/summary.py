"""What many futures add up to: each job's range, the band of bandwidth, and the bursts with their causes."""

from typing import Literal

import numpy as np
import pandas as pd

from jobcast.forecast import Band, Burst, Cause, JobForecast, Range
from jobcast.forecasting.futures import Futures
from jobcast.forecasting.snapshot import Snapshot
from jobcast.job_limits import LAST_MOMENT
from jobcast.jobs import Floats, Mask, Submissions, Texts, column_array
from jobcast.prediction import REPORTED_LEVELS

BRIDGED_MINUTES = 10
SHALLOW_DIP = 0.7
CAUSES_NAMED = 5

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


def band(bandwidth: Floats) -> Band:
    return Band(
        **dict(zip(REPORTED_LEVELS, np.quantile(bandwidth, _LEVELS, axis=0).round().tolist(), strict=True))
    )


def likely_windows(chance: Floats, least: float) -> list[tuple[int, int]]:
    """From a minute that is likely enough to one past the last. A brief or shallow dip does not part a window."""
    nearly = np.flatnonzero(chance >= SHALLOW_DIP * least)
    stretches = np.split(nearly, np.flatnonzero(np.diff(nearly) > BRIDGED_MINUTES + 1) + 1)
    likely = (stretch[chance[stretch] >= least] for stretch in stretches)
    return [(int(minutes[0]), int(minutes[-1]) + 1) for minutes in likely if len(minutes)]


def bursts(queue: pd.DataFrame, futures: Futures, threshold: float, least_probability: float) -> list[Burst]:
    """The windows whose minutes are likely enough to be over `threshold`, and what fills them when they are."""
    total, ids = futures.read + futures.write, column_array(queue, "job_id")
    over = total > threshold
    found = []
    for first, stop in likely_windows(over.mean(axis=0), least_probability):
        start, end = (futures.minutes.first + 60 * minute for minute in (first, stop))
        bursting = over[:, first:stop].any(axis=1)
        began, ended = futures.starts[bursting], futures.ends[bursting]
        inside = np.clip(ended, start, end) - np.clip(began, start, end)
        moved = np.nan_to_num(futures.bytes[bursting] * inside / (ended - began))
        rest = [
            60 * part[bursting, first:stop].sum(axis=1) for part in (futures.unsubmitted, futures.background)
        ]
        parts = np.column_stack([moved, *rest])
        # Each future has one vote: bytes are so heavy-tailed that one wild draw would decide a sum.
        shares, (unsubmitted, background) = np.split((parts / parts.sum(axis=1)[:, None]).mean(axis=0), [-2])
        heaviest = np.argsort(-shares, kind="stable")[:CAUSES_NAMED]
        found.append(
            Burst(
                start=start,
                end=end,
                probability=bursting.mean(),
                peak_bytes_per_second=np.median(total[bursting, first:stop].max(axis=1)),
                causes=[Cause(job_id=ids[row], share=shares[row]) for row in heaviest if shares[row] >= 0.01],
                unsubmitted_share=unsubmitted,
                background_share=background,
            )
        )
    return found
