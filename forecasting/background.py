"""What a measured series adds to a forecast: the IO that no job accounts for, and the swings around the jobs' means.

Tables here are bytes a second, by direction (read, written), by day or future, and by minute.
"""

import numpy as np
from scipy.ndimage import median_filter
from scipy.signal import correlate

from jobcast.forecasting.measured import Traffic
from jobcast.jobs import Floats, Rows

# The level last measured is the median of this many minutes.
RECENT_MINUTES = 3
# What lasts for less than half of this is a swing.
SMOOTHED_MINUTES = 31
MEMORY_MINUTES = 1440
# The latest level is compared with the minutes between these.
STEP_MINUTES, LAG_MINUTES = 360, 10


def background(
    traffic: Traffic,
    shifts: Floats,
    turns: Rows,
    jobs: Floats,
    unlogged: Floats | None,
    rng: np.random.Generator,
) -> Floats:
    """Each future borrows the day that lies `shifts` seconds back, turned by `turns` minutes, and opens at the level
    last measured. `jobs` is the bandwidth of the future's jobs. The result may be negative, but not their sum.

    Where the log has no bytes, a borrowed day holds all jobs' traffic. The running jobs' bandwidth is then
    `unlogged`, and stands in for its share of that for as long as they run.
    """
    measured = np.flatnonzero(np.isfinite(traffic.rest).all(axis=0))
    if not len(measured):
        return np.zeros_like(jobs)
    backs, days = np.unique(shifts, return_inverse=True)
    count = jobs.shape[2]
    rest, of_jobs = _days(traffic, measured, backs, count)
    smooth = np.array([[median_filter(day, SMOOTHED_MINUTES, mode="reflect") for day in way] for way in rest])
    places = days[:, None] * count + (np.arange(count) - turns[:, None]) % count
    level, rest, of_jobs = (
        part.reshape(2, -1).take(places, axis=1) for part in (smooth.clip(0), rest, of_jobs)
    )
    # The swings of busy jobs are not those of quiet ones.
    borrowed = level + (rest - level) * np.minimum(1, (jobs + level + 1) / (of_jobs + level + 1))
    latest = np.median(traffic.rest[:, measured[-RECENT_MINUTES:]], axis=1)[:, None, None]
    if unlogged is not None:
        replaced = level * np.minimum(1, unlogged / (unlogged[:, :, :1] + latest.clip(0) + 1))
        level, borrowed = level - replaced, borrowed - replaced
    age = traffic.minutes.count - measured[-1]
    # A level unlike any of the last hours is a step, such as that of a job whose start is not in the log yet.
    both, earlier = latest.sum(), traffic.rest[:, measured[-STEP_MINUTES:-LAG_MINUTES]].sum(axis=0)
    is_step = len(earlier) and np.abs(both - np.median(earlier)) > 3 * np.ptp(
        np.quantile(earlier, [0.02, 0.98])
    )
    model = traffic.rest + traffic.jobs if is_step else traffic.rest
    lasts = age + np.arange(count) <= _persistence(model.sum(axis=0), len(days), rng)[:, None]
    # A borrowed day that falls must not take the jobs' traffic with it.
    opened = np.maximum(level + latest - level[:, :, :1], np.minimum(latest, 0))
    added: Floats = np.maximum(borrowed + lasts * (opened - level), -jobs)
    return added


def _days(traffic: Traffic, measured: Rows, backs: Floats, count: int) -> Floats:
    """The rest and the jobs' part of each day. A gap is filled from the nearest day that has none at that hour."""
    places = traffic.minutes.count - (backs[:, None] // 60).astype(np.int64) + np.arange(count)
    days = np.array([traffic.rest, traffic.jobs]).take(places, axis=2, mode="clip")
    known = np.isfinite(days[0]).all(axis=0) & (places >= 0)
    if known.all():
        return days
    apart = np.abs(backs[:, None] - backs)[:, :, None]
    nearest = np.where(known, apart, np.inf).argmin(axis=1)
    usual = np.median(np.array([traffic.rest, traffic.jobs])[:, :, measured], axis=2)[:, :, None, None]
    return np.where(known.any(axis=0), days[:, :, nearest, np.arange(count)], usual)


def _persistence(rest: Floats, futures: int, rng: np.random.Generator) -> Floats:
    """For how many minutes an unusual level lasts in each future. The share in which it still does after some time
    is the autocorrelation of the last week at that lag, so noise is soon forgotten and a slow drift is not.
    """
    week = rest[np.flatnonzero(np.isfinite(rest))[-1] :: -1][: 7 * 1440]
    swings = np.nan_to_num(week - np.nanmedian(week))
    alike = correlate(swings, swings)[len(swings) - 1 :][:MEMORY_MINUTES] / (swings @ swings + 1)
    return np.searchsorted(-np.minimum.accumulate(alike), -rng.random(futures)).astype(np.float64) - 1
