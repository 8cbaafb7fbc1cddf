"""The answers to Prometheus's range queries, as the file system's traffic.

`rate()` looks back, so a value at time t is the traffic of the step that ends at t.
"""

import re
from collections.abc import Iterator
from pathlib import PurePath
from typing import Any

import numpy as np
import pandas as pd

from jobcast.ingest.batches import RATE_COLUMNS, TABLE, Batch, RowError, typed_rows
from jobcast.ingest.parsing.json_records import Document, has_keys
from jobcast.ingest.source import Source

READ, WRITE = RATE_COLUMNS
_WORDS = {READ: r"(?i)(?<![a-z])reads?(?![a-z])", WRITE: r"(?i)(?<![a-z])writ(es?|ten)(?![a-z])"}


def series_of(answer: Any) -> list[tuple[str, "pd.Series[float]"]]:
    """Each series' labels, as text, and its values by time. Raises `RowError` for anything but such an answer."""
    try:
        if answer["status"] != "success":
            raise RowError(f"the query failed: {str(answer['error'])[:300]}")
        if answer["data"]["resultType"] != "matrix":
            raise RowError("the answer is of an instant query. Use /api/v1/query_range")
        found = []
        for series in answer["data"]["result"]:
            points = np.array(series["values"], dtype=np.float64).reshape(len(series["values"]), 2)
            found.append((" ".join(series["metric"].values()), pd.Series(points[:, 1], points[:, 0])))
    except RowError:
        raise
    except (KeyError, TypeError, ValueError, AttributeError, OverflowError):
        raise RowError("the answer is not that of a Prometheus range query of plain numbers") from None
    return found


def total_of(series: "list[pd.Series[float]]") -> "pd.Series[float]":
    """The sum of the series that exist at each time. If one of them is NaN there, so is the sum."""
    values = pd.concat(series) if series else pd.Series(index=np.empty(0), dtype="float64")
    return values.groupby(level=0, dropna=False).sum(skipna=False)


def traffic_batch(rates: pd.DataFrame, step_seconds: float, source: str) -> Batch:
    """`rates` has Prometheus's times for its index."""
    rows = rates.reindex(columns=RATE_COLUMNS).reset_index(names="time")
    texts = [f"{moment:.0f} {read} {written}" for moment, read, written in rows.itertuples(index=False)]
    rows = rows.assign(time=rows["time"] - step_seconds, source=source, text=texts)
    return Batch("traffic", typed_rows("traffic", rows))


def is_answer(source: Source) -> bool:
    return has_keys(source, "status", "resultType|errorType")


def read_answer(source: Source) -> Iterator[Batch]:
    """A saved answer does not hold its query, so labels or the file's name must say which way the bytes went."""
    line, _, answer = Document(source).record()
    try:
        series = series_of(answer)
    except RowError as error:
        raise source.error(f"{error}.") from None
    by_direction: dict[str, list[pd.Series[float]]] = {READ: [], WRITE: []}
    for labels, values in series:
        if not (direction := _direction(labels) or _direction(PurePath(source.name).name)):
            raise source.error(
                "cannot tell whether these are reads or writes. Put read or write in the file's name."
            )
        by_direction[direction].append(values)
    rates = pd.DataFrame({name: total_of(own) for name, own in by_direction.items()}).sort_index()
    if len(rates) < 2:
        raise source.error("the answer has values at fewer than two times. Check the query and its range.")
    batch = traffic_batch(rates, float(np.diff(rates.index).min()), TABLE)
    batch.rows["line"] = float(line)
    yield batch


def _direction(text: str) -> str | None:
    named = [name for name, words in _WORDS.items() if re.search(words, text)]
    return named[0] if len(named) == 1 else None
