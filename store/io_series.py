"""Reads the file system's measured traffic."""

import numpy as np
import pandas as pd
from sqlalchemy import Engine, func, select

from jobcast.store import merge
from jobcast.store.frames import read_frame
from jobcast.store.schema.jobs import io_intervals
from jobcast.store.sites import site_info

# Intervals are found by their end. One that reaches further than this past a window says little of its minutes.
_REACH_SECONDS = 7 * 86_400


def load_io_series(engine: Engine, site: str, since: float = -np.inf, until: float = np.inf) -> pd.DataFrame:
    """The traffic in each whole or partly measured `minute` (its start, in epoch s) that touches the window.

    Lustre's servers see all traffic, so where they measured a minute, Colmet's clients are not used.
    """
    opens, closes = np.floor(since / 60), np.ceil(until / 60)
    spans = _spans(engine, site, float(60 * opens), float(60 * closes))
    first = np.maximum(spans["start"].to_numpy() // 60, opens).astype(np.int64)
    counts = np.minimum(np.ceil(spans["end"].to_numpy() / 60), closes).astype(np.int64) - first
    pieces = spans.take(np.repeat(np.arange(len(spans)), counts))
    minute = 60.0 * (np.repeat(first - np.cumsum(counts) + counts, counts) + np.arange(len(pieces)))
    overlap = np.minimum(pieces["end"], minute + 60) - np.maximum(pieces["start"], minute)
    share = overlap / (pieces["end"] - pieces["start"]) / 60
    rates = {f"{name}_per_second": pieces[name] * share for name in ("read_bytes", "write_bytes")}
    rank = pieces["source"].map(merge.PRECEDENCE["read_bytes"].index)
    series = pd.DataFrame({"minute": minute, "rank": rank, **rates}).groupby(["minute", "rank"]).sum()
    return series.reset_index().drop_duplicates("minute").drop(columns="rank").reset_index(drop=True)


def _spans(engine: Engine, site: str, since: float, until: float) -> pd.DataFrame:
    """Each part's interval counts once. The database adds up the parts, of which there may be hundreds."""
    own, amounts = io_intervals.c, ("read_bytes", "write_bytes")
    inside = [own.site_id == site_info(engine, site).id, own.end > since]
    if until < np.inf:
        inside += [own.start < until, own.end < until + _REACH_SECONDS]
    parts = (
        select(own.source, own.start, *(func.max(own[name]).label(name) for name in ("end", *amounts)))
        .where(*inside)
        .group_by(own.source, own.part, own.start)
        .subquery()
    )
    keys = parts.c["source", "start", "end"]
    sums = select(*keys, *(func.sum(parts.c[name]).label(name) for name in amounts)).group_by(*keys)
    with engine.connect() as connection:
        return read_frame(connection, sums.order_by(*keys))
