"""The file system's traffic in the last weeks, as far as it is known at a moment."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from jobcast.forecasting.snapshot import Situation
from jobcast.jobs import Floats, Mask, column_array, is_queued
from jobcast.simulation.bandwidth import Minutes, logged_timeline, measured_timeline, timeline
from jobcast.targets import IO_TARGETS

KEPT_MINUTES = 28 * 1440
# So long without any traffic is a gap in the data, or an outage. It says nothing of a working day.
GAP_MINUTES = 2 * 1440
# A job's bytes are logged when it ends. A minute is known once jobs with all but this share of its CPUs have.
UNFINISHED_SHARE = 0.1


@dataclass(frozen=True)
class PastTraffic:
    """Reads and writes together, for each minute up to `end`. A minute that is not known is NaN."""

    end: float
    bytes_per_second: Floats
    is_measured: bool

    @classmethod
    def of(cls, now: Situation) -> Self:
        minutes = Minutes(60 * (now.moment // 60 - KEPT_MINUTES), KEPT_MINUTES)
        if len(now.series):
            rates = measured_timeline(now.series, minutes).sum(axis=0)
        else:
            rates = logged_traffic(now.past, minutes, now.complete_since)
        return cls(minutes.end, np.where(_in_gaps(rates), np.nan, rates), len(now.series) > 0)

    def at(self, moments: Floats) -> Floats:
        """The bandwidth of the minutes that begin at `moments`."""
        places = len(self.bytes_per_second) + ((moments - self.end) // 60).astype(np.int64)
        padded = np.concatenate([[np.nan], self.bytes_per_second, [np.nan]])
        rates: Floats = padded.take(places + 1, mode="clip")
        return rates


def logged_traffic(past: pd.DataFrame, minutes: Minutes, complete_since: float = -np.inf) -> Floats:
    """The sum over the finished jobs. It is NaN before the first with IO data, and where much is still running."""
    start, end, cpus = (column_array(past, name) for name in ("start", "end", "cpus"))
    running = is_queued(past)
    end = np.where(running, minutes.end, end)
    work = np.fmax(cpus, 1) * (end - start)
    busy, unfinished = (timeline(start, end, amounts, minutes) for amounts in (work, work * running))
    share = unfinished / np.maximum(busy, 1e-9)
    with_io = np.any([np.isfinite(column_array(past, name)) for name in IO_TARGETS], axis=0) & (end > start)
    times = minutes.first + 60 * np.arange(minutes.count)
    covered = times >= max(start[with_io].min(initial=np.inf), complete_since)
    if not covered.any():
        return np.full(minutes.count, np.nan)
    # Where jobs run for longer than the log reaches, the half of the minutes that is best known has to do.
    known = covered & (share <= max(UNFINISHED_SHARE, np.median(share[covered])))
    return np.where(known, logged_timeline(past, minutes).sum(axis=0), np.nan)


def _in_gaps(rates: Floats) -> Mask:
    busy = rates > 0
    stretches = np.cumsum(busy)
    gaps: Mask = ~busy & (np.bincount(stretches)[stretches] > GAP_MINUTES)
    return gaps
