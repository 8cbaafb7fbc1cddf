"""Samples of the file system's traffic, from tables and from Prometheus, and the interval that each stands for.

A sample is the mean rate from its time until the next. Which sample is next is settled on reading, so files may
overlap, grow and come in any order.
"""

import numpy as np
import pandas as pd
from sqlalchemy import Connection, insert, select

from jobcast.ingest.batches import POLLED, RATE_COLUMNS, TRAFFIC_COLUMNS
from jobcast.jobs import Floats
from jobcast.store.schema.jobs import io_samples

DAY = 86_400

# `step` is how far apart the samples around this one were in its own file, if they were evenly spaced.
_PACKED = [*TRAFFIC_COLUMNS, "step"]
_RATES = list(RATE_COLUMNS)
_NEIGHBOURS = 9
_LONE_STEP_SECONDS = 60
# In usual steps. Over a longer gap a sample is missing.
_LONGEST_GAP = 1.75

_own = io_samples.c


class SampleWriter:
    """Gathers one ingest's samples, since only all of them together show their step."""

    def __init__(self, connection: Connection, site_id: int, ingest_id: int) -> None:
        self._connection, self._site_id, self._ingest_id = connection, site_id, ingest_id
        self._source = ""
        self._parts: list[pd.DataFrame] = []
        self._times_by_day: dict[int, Floats] = {}

    def add(self, rows: pd.DataFrame) -> int:
        """Returns how many of their times are new."""
        if rows.empty:
            return 0
        self._source, new = rows["source"].iloc[0], 0
        self._parts.append(rows[list(TRAFFIC_COLUMNS)])
        for times in _by_day(np.unique(rows[["time"]], axis=0)):
            day = int(times[0, 0] // DAY)
            if day not in self._times_by_day:
                held = _load(self._connection, self._site_id, self._source, day * DAY, (day + 1) * DAY)
                self._times_by_day[day] = np.unique(held[:, 0])
            known = self._times_by_day[day]
            self._times_by_day[day] = np.union1d(known, times)
            new += len(self._times_by_day[day]) - len(known)
        return new

    def write(self) -> int:
        """Returns how many times came more than once with different rates."""
        if not self._parts:
            return 0
        by_time = pd.concat(self._parts).groupby("time")
        samples = by_time.max()
        disputed = int((by_time.min() < samples).any(axis=1).sum())
        times = samples.index.to_numpy()
        owner = {"site_id": self._site_id, "ingest_id": self._ingest_id, "source": self._source}
        days = [
            owner | {"last": float(day[-1, 0]), "samples": day.astype("<f8").tobytes()}
            for day in _by_day(np.column_stack([times, samples, _own_steps(times)]))
        ]
        self._connection.execute(insert(io_samples), days)
        return disputed


def _by_day(samples: Floats) -> list[Floats]:
    return np.split(samples, np.flatnonzero(np.diff(samples[:, 0] // DAY)) + 1)


def _own_steps(times: Floats) -> Floats:
    """The step of the evenly spaced run that each sample is in, if it is in one."""
    runs = pd.Series(np.diff(times)).rolling(_NEIGHBOURS)
    least = runs.min()
    even = least.where(runs.quantile(0.75, interpolation="lower") <= 1.2 * least)
    steps = even[::-1].rolling(_NEIGHBOURS, min_periods=1).max().to_numpy()[::-1]
    return np.append(steps, steps[-1] if len(steps) else np.nan)


def _load(connection: Connection, site_id: int, source: str, since: float, until: float) -> Floats:
    """In the order of ingest."""
    query = select(_own.samples).where(_own.site_id == site_id, _own.source == source, _own.last >= since)
    if until < np.inf:
        query = query.where(_own.last < np.ceil(until / DAY).item() * DAY)
    packed = b"".join(connection.scalars(query.order_by(_own.id)))
    samples = np.frombuffer(packed, "<f8").reshape(-1, len(_PACKED))
    return np.asarray(samples[(samples[:, 0] >= since) & (samples[:, 0] < until)])


def sampled_spans(
    connection: Connection, site_id: int, source: str, since: float, until: float
) -> pd.DataFrame:
    """The `start`, `end` and rates of the samples from before `until` that end after `since`."""
    samples = pd.DataFrame(_load(connection, site_id, source, since - 2 * DAY, until), columns=_PACKED)
    if source == POLLED:
        samples = samples.drop_duplicates("time", keep="last")
    if len(samples):
        samples = _finest(samples).groupby("time", as_index=False).max()
    start = samples["time"].to_numpy()
    spans = pd.DataFrame({"start": start, "end": _ends(start, samples["step"].to_numpy())})
    for name in _RATES:
        # A site may measure only one direction. Where one that it does measure is missing, the total is unknown.
        is_measured = samples["time"] - samples["time"].where(samples[name].notna()).ffill() <= DAY
        spans[name] = samples[name].where(is_measured, 0).to_numpy()
    has_rate = samples[_RATES].notna().any(axis=1).to_numpy()
    return spans[has_rate & (spans["end"] > since)].dropna()


def _finest(samples: pd.DataFrame) -> pd.DataFrame:
    """Where files of different steps overlap, drops each sample that samples of half its step or less describe."""
    start, step = samples["time"].to_numpy(), samples["step"].to_numpy()
    is_coarse = np.zeros(len(samples), dtype=bool)
    # Steps that differ only by a clock's jitter are dealt with together.
    scale = np.ceil(4 * np.log2(step))
    for own in np.unique(scale[~np.isnan(scale)]):
        rows = np.flatnonzero(scale == own)
        finer = np.sort(start[step <= 0.55 * step[rows].min()])
        inside = np.searchsorted(finer, [start[rows], start[rows] + 0.9 * step[rows]])
        is_coarse[rows] = inside[1] - inside[0] > 1
    return samples[~is_coarse]


def _ends(start: Floats, own_step: Floats) -> Floats:
    """The usual step is taken from the gaps before a sample, so that later samples do not change it."""
    gaps = pd.Series(np.diff(start, prepend=np.nan))
    usual = gaps.rolling(_NEIGHBOURS, min_periods=3).quantile(0.5, interpolation="lower").bfill()
    step = np.fmax(usual.fillna(gaps.min()).to_numpy(), own_step)
    step = np.minimum(np.nan_to_num(step, nan=_LONE_STEP_SECONDS), DAY)
    following = np.append(start[1:], np.inf)[: len(start)]
    return np.where(following - start <= _LONGEST_GAP * step, following, start + step)
