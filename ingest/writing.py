"""Writes a job table in the formats that `table` reads back."""

import bz2
import gzip
import io
import json
import lzma
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from jobcast.errors import JobcastError
from jobcast.files import replacing
from jobcast.ingest.batches import BATCH_ROWS
from jobcast.ingest.parsing.cells import strings
from jobcast.ingest.parsing.spreadsheets import inert, quoted
from jobcast.jobs import FLAG_COLUMNS, TIME_COLUMNS

_OPENERS: dict[str, Callable[[Path, str], Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_OPENERS[".zst"] = lambda path, _: pa.CompressedOutputStream(path.open("wb"), "zstd")


def write_jobs(jobs: pd.DataFrame, path: Path) -> None:
    """In the format, and with the compression, that the name's ending says."""
    compressed = path.suffix.lower() in _OPENERS
    ending = (path.with_suffix("") if compressed else path).suffix.lower()
    if ending == ".parquet" and not compressed:
        times = {name: _datetimes(jobs[name]).dt.tz_localize("UTC") for name in TIME_COLUMNS}
        with replacing(path) as draft, draft.open("wb") as file:
            _finite(jobs).assign(**times).to_parquet(file, index=False)
        return
    writers = {".csv": write_csv, "": write_csv, ".jsonl": _write_json_lines, ".json": write_json_array}
    if ending not in writers:
        raise JobcastError(
            f"Cannot tell a format from {path.name}. End its name with .csv, .jsonl or .parquet."
        )
    opener = _OPENERS.get(path.suffix.lower(), Path.open)
    with replacing(path) as draft, io.TextIOWrapper(opener(draft, "wb"), "utf-8", newline="") as text:
        writers[ending](jobs, text)


def write_csv(jobs: pd.DataFrame, stream: IO[str]) -> None:
    """Every CSV file that jobcast writes goes through here, so that no text splits a row or starts a formula."""
    stream.write(",".join(quoted(inert(strings(list(jobs.columns)))).to_pylist()) + "\n")
    for part in _parts(jobs):
        cells = [_cells(column).fill_null("") for _, column in part.items()]
        rows = pc.binary_join_element_wise(*cells, pa.scalar(",", pa.large_string()))
        stream.writelines(f"{row}\n" for row in rows.to_pylist())


def _cells(column: "pd.Series[Any]") -> pa.Array:
    if pd.api.types.is_numeric_dtype(column):
        return strings(column.astype("str").str.removesuffix(".0"))
    return quoted(inert(strings(column.astype("str"))))


def write_json_array(jobs: pd.DataFrame, stream: IO[str]) -> None:
    stream.write("[")
    for number, record in enumerate(_json_records(jobs)):
        stream.write(f"{',' if number else ''}\n{record}")
    stream.write("\n]\n")


def _write_json_lines(jobs: pd.DataFrame, stream: IO[str]) -> None:
    stream.writelines(f"{record}\n" for record in _json_records(jobs))


def _json_records(jobs: pd.DataFrame) -> Iterator[str]:
    def plain(name: str, value: Any) -> Any:
        if name in FLAG_COLUMNS and value is not None:
            return bool(value)
        return int(value) if isinstance(value, float) and value.is_integer() else value

    for part in _parts(jobs):
        for record in pa.Table.from_pandas(part, preserve_index=False).to_pylist():
            yield json.dumps({name: plain(name, value) for name, value in record.items()})


def _parts(jobs: pd.DataFrame) -> Iterator[pd.DataFrame]:
    """With times in ISO 8601, which have a fraction only if the job's did."""
    for begin in range(0, len(jobs), BATCH_ROWS):
        part = _finite(jobs[begin : begin + BATCH_ROWS])
        for name in part.columns.intersection(list(TIME_COLUMNS)):
            iso_times = pd.Series(np.datetime_as_string(_datetimes(part[name]).to_numpy()), part.index, "str")
            part[name] = (iso_times.str.removesuffix(".000000") + "Z").where(part[name].notna())
        yield part


def _finite(jobs: pd.DataFrame) -> pd.DataFrame:
    """A copy in which a job with no time limit has an empty one, since JSON cannot hold infinity."""
    return jobs.replace({"limit_seconds": {np.inf: np.nan}})


def _datetimes(seconds: "pd.Series[float]") -> "pd.Series[pd.Timestamp]":
    return pd.to_datetime((seconds * 1e6).round().astype("Int64"), unit="us").astype("datetime64[us]")
