"""The file system's bandwidth by the minute, and the threshold above which it is a burst."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from jobcast.jobs import Floats, column_array
from jobcast.simulation.compiled import compiled
from jobcast.targets import IO_TARGETS

MIN_BUSY_MINUTES = 60


@dataclass(frozen=True)
class Minutes:
    """`count` whole minutes, the first of which begins at `first`."""

    first: float
    count: int

    @classmethod
    def between(cls, start: float, end: float) -> Self:
        first = math.ceil(start / 60)
        return cls(60.0 * first, max(0, math.ceil(end / 60) - first))

    @property
    def end(self) -> float:
        return self.first + 60 * self.count


def timeline(starts: Floats, ends: Floats, amounts: Floats, minutes: Minutes) -> Floats:
    """Each minute's mean bytes a second, with a job's bytes spread evenly over its run; a row for each row."""
    began, ended, moved = (np.array(part, np.float64, ndmin=2, order="C") for part in (starts, ends, amounts))
    rates = _spread(began, ended, moved, float(minutes.first), minutes.count)
    return rates if np.ndim(starts) == 2 else rates[0]


def logged_timeline(jobs: pd.DataFrame, minutes: Minutes) -> Floats:
    """A row of reads and a row of writes, from the finished jobs."""
    start, end = column_array(jobs, "start"), column_array(jobs, "end")
    return np.array([timeline(start, end, column_array(jobs, name), minutes) for name in IO_TARGETS])


def measured_timeline(series: pd.DataFrame, minutes: Minutes) -> Floats:
    """A row of reads and a row of writes, NaN where the system-wide series has no value."""
    places = ((series["minute"].to_numpy(dtype=np.float64) - minutes.first) // 60).astype(np.int64)
    inside = (places >= 0) & (places < minutes.count)
    rates = np.full((2, minutes.count), np.nan)
    for row, name in zip(rates, IO_TARGETS, strict=True):
        row[places[inside]] = series[f"{name}_per_second"].to_numpy(dtype=np.float64)[inside]
    return rates


def true_bandwidth(jobs: pd.DataFrame, series: pd.DataFrame, minutes: Minutes) -> Floats:
    """Reads and writes together: the measured series where the site has one, and else the jobs' sum."""
    both = measured_timeline(series, minutes) if len(series) else logged_timeline(jobs, minutes)
    total: Floats = both.sum(axis=0)
    return total


def fit_threshold(bandwidth: Floats) -> float | None:
    """One deviation above the mean of a log-normal fit to the busy minutes, if there are enough."""
    logs = np.log(bandwidth[bandwidth > 0])
    return float(np.exp(logs.mean() + logs.std())) if len(logs) >= MIN_BUSY_MINUTES else None


def share_over(bandwidth: Floats, threshold: float) -> float:
    """The base rate of bursts: the share of busy minutes over the threshold."""
    return int((bandwidth > threshold).sum()) / max(1, int((bandwidth > 0).sum()))


@compiled
def _spread(starts: Floats, ends: Floats, amounts: Floats, first: float, count: int) -> Floats:
    rates = np.zeros((len(starts), count))
    for future in range(len(starts)):
        row, steps, jobs = rates[future], np.zeros(count + 1), np.zeros(count + 1)
        for job in range(starts.shape[1]):
            start, end = starts[future, job], ends[future, job]
            if not (end > max(start, first) and start < first + 60 * count and amounts[future, job] > 0):
                continue
            rate = amounts[future, job] / (end - start)
            opens, closes = max((start - first) / 60, 0.0), min((end - first) / 60, count)
            head, tail = int(opens), int(closes)
            row[head] += rate * (min(closes, head + 1) - opens)
            if head < tail < count:
                row[tail] += rate * (closes - tail)
            if head + 1 < tail:
                steps[head + 1] += rate
                steps[tail] -= rate
                jobs[head + 1] += 1
                jobs[tail] -= 1
        level = active = 0.0
        for minute in range(count):
            # Rounding would leave a trace of each job, and an idle minute must be exactly zero.
            active += jobs[minute]
            level = max(level + steps[minute], 0.0) if active else 0.0
            row[minute] += level
    return rates
