"""Reads the file system's measured traffic, minute by minute. Each minute comes from one source alone."""

import numpy as np
import pandas as pd
from sqlalchemy import Connection, Engine, func, select

from jobcast.ingest.batches import POLLED, RATE_COLUMNS, TABLE
from jobcast.store.frames import read_frame
from jobcast.store.io_samples import sampled_spans
from jobcast.store.schema.jobs import io_intervals, io_samples
from jobcast.store.sites import site_info

# Most trusted first. job_stats lacks the entries that expired between dumps, and Colmet sees only its own nodes.
_SAMPLED, _COUNTED = (TABLE, POLLED), ("lustre", "colmet-lustre")
_RATES = list(RATE_COLUMNS)

# Intervals are found by their end. One that reaches further than this past a window says little of its minutes.
_REACH_SECONDS = 7 * 86_400
_WHOLE_MINUTE_SECONDS = 59
_SERVERS_COMPARED_MINUTES = 60


def load_io_series(engine: Engine, site: str, since: float = -np.inf, until: float = np.inf) -> pd.DataFrame:
    """The traffic in each whole or partly measured `minute` (its start, in epoch s) that touches the window.

    This is what happened, for scoring. It may draw on measurements that ended after `until`, so a forecast must
    use `load_known_io` instead.
    """
    opens, closes = float(60 * np.floor(since / 60)), float(60 * np.ceil(until / 60))
    by_source = [
        _minutes(spans, opens, closes, is_sampled=source in _SAMPLED)
        for source, spans in _spans(engine, site, opens, closes).items()
    ]
    return _most_trusted(by_source)[["minute", *_RATES]]


def load_known_io(engine: Engine, site: str, since: float = -np.inf, moment: float = np.inf) -> pd.DataFrame:
    """The wholly measured minutes whose measurements had all ended by `moment`, which they did at `known_at`."""
    opens, by_source = float(60 * np.floor(since / 60)), []
    for source, spans in _spans(engine, site, opens, moment).items():
        minutes = _minutes(spans[spans["end"] <= moment], opens, np.inf, is_sampled=source in _SAMPLED)
        minutes = minutes[(minutes["seconds"] >= _WHOLE_MINUTE_SECONDS) & (minutes["known_at"] <= moment)]
        by_source.append(_with_every_server(minutes) if source == "lustre" else minutes)
    return _most_trusted(by_source)[["minute", *_RATES, "known_at"]]


def last_measured(engine: Engine, site: str, before: float) -> float | None:
    """About when the series ends. What a wrong clock has put after `before` is left out."""
    site_id = site_info(engine, site).id
    with engine.connect() as connection:
        ends = [
            connection.scalar(select(func.max(end)).where(end.table.c.site_id == site_id, end <= before))
            for end in (io_intervals.c.end, io_samples.c.last)
        ]
    return max((float(end) for end in ends if end is not None), default=None)


def _spans(engine: Engine, site: str, since: float, until: float) -> dict[str, pd.DataFrame]:
    """Each source's intervals: their `start`, `end` and rates, and how many `parts` were added up."""
    site_id = site_info(engine, site).id
    with engine.connect() as connection:
        found = {
            source: sampled_spans(connection, site_id, source, since, until).assign(parts=1)
            for source in _SAMPLED
        }
        counted = _counted_spans(connection, site_id, since, until)
    for name in _RATES:
        counted[name] = counted[name.removesuffix("_per_second")] / (counted["end"] - counted["start"])
    found |= {source: counted[counted["source"] == source] for source in _COUNTED}
    return {source: spans for source, spans in found.items() if len(spans) or source == TABLE}


def _counted_spans(connection: Connection, site_id: int, since: float, until: float) -> pd.DataFrame:
    """Each part's interval counts once. The database adds up the parts, of which there may be hundreds."""
    own, amounts = io_intervals.c, ("read_bytes", "write_bytes")
    inside = [own.site_id == site_id, own.end > since]
    if until < np.inf:
        inside += [own.start < until, own.end < until + _REACH_SECONDS]
    parts = (
        select(own.source, own.start, *(func.max(own[name]).label(name) for name in ("end", *amounts)))
        .where(*inside)
        .group_by(own.source, own.part, own.start)
        .subquery()
    )
    keys = parts.c["source", "start", "end"]
    sums = select(
        *keys, *(func.sum(parts.c[name]).label(name) for name in amounts), func.count().label("parts")
    )
    return read_frame(connection, sums.group_by(*keys).order_by(*keys))


def _minutes(spans: pd.DataFrame, opens: float, closes: float, is_sampled: bool) -> pd.DataFrame:
    """`seconds` is how much of each minute was measured, added up over the parts."""
    first = np.maximum(spans["start"].to_numpy() // 60, opens / 60).astype(np.int64)
    counts = np.minimum(np.ceil(spans["end"].to_numpy() / 60), closes / 60).astype(np.int64) - first
    pieces = spans.take(np.repeat(np.arange(len(spans)), counts)).reset_index(drop=True)
    minute = 60.0 * (np.repeat(first - np.cumsum(counts) + counts, counts) + np.arange(len(pieces)))
    overlap = np.minimum(pieces["end"], minute + 60) - np.maximum(pieces["start"], minute)
    sums = pieces[_RATES].mul(overlap / 60, axis=0).assign(seconds=overlap * pieces["parts"])
    minutes = sums.groupby(minute).sum()
    if is_sampled:
        minutes[_RATES] = minutes[_RATES].div(minutes["seconds"] / 60, axis=0)
    minutes["known_at"] = np.maximum(pieces["end"], minute + 60).groupby(minute).max()
    return minutes.reset_index(names="minute")


def _with_every_server(minutes: pd.DataFrame) -> pd.DataFrame:
    """Servers are dumped one by one, so the last minutes may hold the traffic of only some."""
    last = minutes["seconds"].tail(_SERVERS_COMPARED_MINUTES)
    return minutes.loc[: last.index[last > last.median() - 1].max()] if len(last) else minutes


def _most_trusted(by_source: list[pd.DataFrame]) -> pd.DataFrame:
    return pd.concat(by_source).drop_duplicates("minute").sort_values("minute", ignore_index=True)
