"""The rest of a running job's IO, from what Lustre's job_stats or Colmet have measured of it so far.

A job's first minutes are left out, since it reads its input then and never again. Each future replays a stretch of
what came after. If the IO is periodic, as checkpoints are, the stretch is a whole number of periods, kept in phase.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from scipy.signal import correlate, find_peaks

from jobcast.jobs import Floats, Mask, Rows, column_array
from jobcast.simulation.bandwidth import Minutes, timeline
from jobcast.targets import IO_TARGETS

WATCHED_MINUTES = 720
START_UP_MINUTES = 10
SHORTEST_STRETCH_MINUTES = 15
# The lighter jobs go on at their mean bandwidth.
MOST_PROFILES = 100
LEAST_AUTOCORRELATION = 0.4
# The deviation of the ratio of later periods to the measured one.
PERIOD_SCATTER = 0.03


@dataclass(frozen=True)
class Watched:
    """What was measured of the queue's `rows`, `until` when, and for how many minutes after their start-up.

    `moved` is their bytes so far, and `rates` their mean bandwidth after the start-up, both by direction. `heaviest`
    has, for some places in `rows`, the bandwidth in each of `minutes`.
    """

    rows: Rows
    until: Floats
    steady_minutes: Floats
    moved: Floats
    rates: Floats
    minutes: Minutes
    heaviest: dict[int, Floats]

    @classmethod
    def of(cls, courses: pd.DataFrame, queue: pd.DataFrame, moment: float) -> Self:
        """`courses` are as in `Situation.job_io`."""
        minutes = Minutes(60 * (moment // 60 - WATCHED_MINUTES), WATCHED_MINUTES)
        jobs, at = queue.index.get_indexer(pd.Index(courses["job"])), courses["at"].to_numpy(np.float64)
        totals = np.nan_to_num(courses[list(IO_TARGETS)].to_numpy(np.float64).T)
        firsts = np.flatnonzero(np.diff(jobs, prepend=-2))
        lasts = np.flatnonzero(np.diff(jobs, append=-2))
        firsts, lasts = firsts[jobs[firsts] >= 0], lasts[jobs[lasts] >= 0]
        settled = np.maximum(column_array(queue, "start")[jobs] + 60 * START_UP_MINUTES, minutes.first)
        # A measurement that began in the start-up holds some of its reads, so the steady part begins after that.
        early = np.append(0, (at < settled).cumsum())
        steady = np.minimum(firsts + early[lasts + 1] - early[firsts], lasts)
        seconds, moved = at[lasts] - at[steady], totals[:, lasts] - totals[:, steady]
        edges, heaviest = minutes.first + 60 * np.arange(minutes.count + 1), {}
        for place in np.argsort(-moved.sum(axis=0), kind="stable")[:MOST_PROFILES].tolist():
            own = slice(firsts[place], lasts[place] + 1)
            heaviest[place] = np.diff([np.interp(edges, at[own], part[own]) for part in totals]) / 60
        rates = moved / np.maximum(seconds, 1)
        return cls(jobs[firsts], at[lasts], seconds / 60, totals[:, lasts], rates, minutes, heaviest)

    def steady_part(self, place: int) -> tuple[Floats, float]:
        """The bandwidth of one of the `heaviest` in the whole minutes after its start-up, and when they end."""
        last = (self.until[place] - self.minutes.first) / 60
        first, stop = int(np.ceil(last - self.steady_minutes[place] - 1e-6)), max(int(last), 0)
        steady = self.heaviest[place][:, max(first, 0) : stop].copy()
        if reading := _input_minutes(steady[0]):
            steady[0, :reading] = steady[0, reading:].mean()
        return steady, self.minutes.first + 60 * stop

    def bandwidth(self, starts: Floats, minutes: Minutes) -> Floats:
        """Of all these jobs together, by direction. Where a minute's own is not known, a job's mean stands in."""
        total, edges = np.zeros((2, minutes.count)), minutes.first + 60 * np.arange(minutes.count)
        for place, own in self.heaviest.items():
            known = (edges >= self.minutes.first) & (edges + 60 <= min(self.until[place], self.minutes.end))
            columns = ((edges[known] - self.minutes.first) // 60).astype(np.int64)
            ran = np.clip((edges[known] + 60 - starts[place]) / 60, 0, 1)
            total[:, known] += own[:, columns] - self.rates[:, place, None] * ran
        ends = np.full(len(starts), minutes.end)
        even = [timeline(starts, ends, rates * (ends - starts), minutes) for rates in self.rates]
        return total + np.array(even)


@dataclass(frozen=True)
class Profile:
    """How one job's IO goes on. Each future repeats the last `lengths` minutes of the `measured` ones, which end at
    `until`. It begins `phases` minutes into them, at its own `speeds`. It is `used` by direction and future.
    """

    measured: Floats
    until: float
    lengths: Floats
    phases: Floats
    speeds: Floats
    used: Mask
    is_periodic: bool

    @classmethod
    def drawn(cls, measured: Floats, until: float, futures: int, rng: np.random.Generator) -> Self:
        count, used = measured.shape[1], np.full((2, futures), True)
        if period := period_of(measured.sum(axis=0)):
            lengths = rng.integers(1, min(int(count / period), 3) + 1, futures).astype(np.float64) * period
            speeds = 1 + PERIOD_SCATTER * rng.standard_normal(futures)
            return cls(measured, until, lengths, np.zeros(futures), speeds, used, True)
        # A job may have entered a new phase, so short and recent stretches count as much as long ones.
        lengths = np.exp(rng.uniform(np.log(SHORTEST_STRETCH_MINUTES), np.log(4 * count), futures))
        lengths = lengths.round().clip(max=count)
        return cls(measured, until, lengths, lengths * rng.random(futures), np.ones(futures), used, False)

    @property
    def rates(self) -> Floats:
        """The mean bandwidth, by direction and future."""
        latest = self.measured[:, ::-1].cumsum(axis=1)
        counts = self.lengths.round().astype(np.int64)
        means: Floats = latest[:, counts - 1] / counts
        return means

    def beyond_mean(self, ends: Floats, minutes: Minutes) -> Floats:
        """The bandwidth less its mean, by direction, future and minute, for a job that runs until `ends`."""
        beyond = np.zeros((2, len(ends), minutes.count))
        count = int(np.clip(np.ceil((np.nan_to_num(ends).max() - minutes.first) / 60), 0, minutes.count))
        edges = minutes.first + 60 * np.arange(count)
        gone = self.phases[:, None] + self.speeds[:, None] * (edges + 30 - self.until) / 60
        places = self.measured.shape[1] - self.lengths[:, None] + gone % self.lengths[:, None]
        running = np.nan_to_num((ends[:, None] - edges) / 60).clip(0, 1) * self.used[:, :, None]
        replayed = self.measured.take(places.astype(np.int64), axis=1, mode="clip")
        beyond[:, :, :count] = (replayed - self.rates[:, :, None]) * running
        return beyond


def _input_minutes(reads: Floats) -> int:
    """How long a job went on reading its input, if its reads have since fallen to a fraction and stayed there."""
    if len(reads) < SHORTEST_STRETCH_MINUTES:
        return 0
    count = int((reads - reads.mean()).cumsum().argmax()) + 1
    # A job that reads now and then has fallen too, but was not reading all the time before.
    has_fallen = count < len(reads) - 3 and 3 * reads[count:].mean() < np.median(reads[:count])
    return count if has_fallen else 0


def period_of(bandwidth: Floats) -> float | None:
    """In minutes, if the bandwidth repeats itself. Two peaks are enough."""
    swings = bandwidth - bandwidth.mean()
    if swings.std() <= 0.1 * bandwidth.mean():
        return None
    alike = correlate(swings, swings)[len(swings) - 1 :] / (swings @ swings)
    peaks, _ = find_peaks(alike, height=LEAST_AUTOCORRELATION * 0.75, prominence=LEAST_AUTOCORRELATION)
    if not len(peaks):
        return None
    # Samples that do not divide the period make a later multiple fit better than the first.
    first = peaks[alike[peaks] >= 0.6 * alike[peaks].max()][0]
    period = float(first)
    for peak in peaks[peaks > first]:
        multiple = round(peak / period)
        if abs(peak - multiple * period) < 0.15 * period:
            period = peak / multiple
    return period
