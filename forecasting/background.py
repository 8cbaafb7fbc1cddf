"""What a measured system-wide series adds to a forecast: the IO that no job accounts for.

Tables here are bytes a second, by direction (read, written), by day or future, and by minute.
"""

import numpy as np

from jobcast.forecasting.draws import Draws
from jobcast.forecasting.snapshot import Situation
from jobcast.jobs import Floats, column_array
from jobcast.simulation.bandwidth import Minutes, logged_timeline, measured_timeline, timeline

RECENT_MINUTES = 10
FADE_MINUTES = 480


def background_days(now: Situation, typical: Draws, shifts: list[float], minutes: Minutes) -> Floats:
    """What the series had beyond the jobs' own IO, `shifts` seconds before `minutes`."""
    span = Minutes.between(minutes.first - shifts[-1], minutes.first)
    running = _running(now, typical, span)
    rest = measured_timeline(now.series, span) - logged_timeline(now.past, span) - running
    for row in rest:
        gaps = np.isnan(row)
        row[gaps] = 0 if gaps.all() else np.median(row[~gaps])
    places = (shifts[-1] - np.array(shifts))[:, None] // 60 + np.arange(minutes.count)
    days: Floats = np.maximum(rest, 0)[:, places.astype(np.int64)]
    return days


def in_step_with_the_series(now: Situation, known: Draws, background: Floats, minutes: Minutes) -> Floats:
    """`background`, corrected so that each future opens at the bandwidth last measured.

    The running jobs' bytes are unknown until they end, but their sum is being measured. So the correction
    scales what they and the background do, and fades as that measurement ages. It may be negative.
    """
    day = measured_timeline(now.series, Minutes(minutes.first - 60 * 1440, 1440))
    measured = np.flatnonzero(np.isfinite(day).all(axis=0))[-RECENT_MINUTES:]
    if not len(measured):
        return background
    level = day[:, measured].mean(axis=1)[:, None, None] + 1
    current = _running(now, known, minutes) + background + level / 1000
    ratio = level / current[:, :, :RECENT_MINUTES].mean(axis=2, keepdims=True)
    trust = np.exp(-(1440 - measured[-1] + np.arange(minutes.count)) / FADE_MINUTES)
    corrected: Floats = background + current * (ratio**trust - 1)
    return corrected


def _running(now: Situation, draws: Draws, minutes: Minutes) -> Floats:
    started = np.broadcast_to(column_array(now.queue, "start"), draws.runtime.shape)
    ends = started + np.nan_to_num(column_array(now.queue, "suspended_seconds")) + draws.runtime
    return np.array([timeline(started, ends, amounts, minutes) for amounts in draws.io])
