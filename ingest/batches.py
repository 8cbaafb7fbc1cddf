"""What readers yield. Every input row is in some batch, whether or not it could be read."""

from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
import pyarrow as pa

from jobcast.jobs import COLUMNS, TEXT_COLUMNS, USAGE_COLUMNS

BATCH_ROWS = 50_000
_BATCH_CHARACTERS = 32 * 2**20

# The `source` of rows that say only that a job was deleted at their `moment`. If it was waiting, that ends it.
DELETIONS = "deletions"

# The `source` of the usage of Slurm steps whose job is in another file.
STEPS = "steps"

# The file system's total traffic. A row has the mean rates from its time until the next row's.
RATE_COLUMNS = ("read_bytes_per_second", "write_bytes_per_second")
TRAFFIC_COLUMNS = ("time", *RATE_COLUMNS)

# The `source` of traffic from a file, and from polls. A poll replaces earlier ones, so a query can be corrected.
TABLE, POLLED = "table", "prometheus"

# A `course` has a part's counters about this often, as numbers with spaces: a time, bytes read, bytes written, ...
COURSE_SECONDS = 300

# A record's first line number, its text, and its value for a parser (or a `RowError`).
Record = tuple[int, str, Any]

Kind = Literal["jobs", "usage", "scripts", "lustre", "traffic"]

# Usage is cumulative within a `part` of a job (a host, a program's run), and adds up over parts. `read_base`
# and `write_base` are where counters stood when the job began. `moment` tells apart jobs that share an id.
_KIND_COLUMNS: dict[Kind, tuple[str, ...]] = {
    "jobs": COLUMNS,
    "usage": ("source", "monitor_id", "part", "moment", *USAGE_COLUMNS, "read_base", "write_base", "course"),
    "scripts": ("source", "monitor_id", "moment", "script"),
    "lustre": ("taken_at", "target", "entry", "monitor_id", "moment", "began", "read_bytes", "write_bytes"),
    "traffic": ("source", *TRAFFIC_COLUMNS),
}
_TEXTS = TEXT_COLUMNS | {"source", "monitor_id", "part", "target", "entry", "course", "text", "fault"}


@dataclass(frozen=True)
class Listing:
    """The rows are the whole live queue at `listed_at`, which is certainly no earlier than `complete_until`."""

    listed_at: float
    complete_until: float


@dataclass
class Batch:
    """Besides its kind's columns, a row has the `line` and `text` that it came from, and any `fault`.

    `folded` has the `line` and `text` of further input rows, such as steps, and the `row` that took each in.
    `io` has a system-wide series: `source`, `part`, `start`, `end`, `read_bytes`, `write_bytes`.
    `targets` has the `taken_at` and `target` of every Lustre target in the dumps, with entries or none.
    """

    kind: Kind
    rows: pd.DataFrame
    folded: pd.DataFrame | None = None
    listing: Listing | None = None
    io: pd.DataFrame | None = None
    targets: pd.DataFrame | None = None

    @property
    def rows_read(self) -> int:
        """Its own rows, and those folded into them."""
        return len(self.rows) + (0 if self.folded is None else len(self.folded))


def typed_rows(
    kind: Kind, given: pd.DataFrame | Mapping[str, Any] | Sequence[Mapping[str, Any]]
) -> pd.DataFrame:
    """A table with all the columns of a batch of this kind, each in its type."""
    names = [*_KIND_COLUMNS[kind], "line", "text", "fault"]
    frame = pd.DataFrame(given).reset_index(drop=True)
    return pd.DataFrame({name: _typed(frame, name) for name in names}, frame.index, copy=False)


def _typed(frame: pd.DataFrame, name: str) -> Any:
    if name not in _TEXTS:
        return (
            frame[name].astype("float64").to_numpy(copy=True)
            if name in frame
            else np.full(len(frame), np.nan)
        )
    if name not in frame:
        return pd.array(pa.nulls(len(frame), pa.large_string()), dtype="str")
    column = frame[name].astype("str")
    empty = column == ""
    return (column.mask(empty) if empty.any() else column).array


def in_runs(records: Iterable[Record]) -> Iterator[list[Record]]:
    """Cuts records into runs of a batch's size."""
    run, length = [], 0
    for record in records:
        run.append(record)
        length += len(record[1])
        if len(run) >= BATCH_ROWS or length >= _BATCH_CHARACTERS:
            yield run
            run, length = [], 0
    if run:
        yield run


def read_ahead(batches: Iterator[Batch]) -> Generator[Batch, None, None]:
    """Reads the next batch on another core while this one is stored. Close it before closing the file."""
    with ThreadPoolExecutor(1) as reader:
        coming = reader.submit(next, batches, None)
        while (batch := coming.result()) is not None:
            coming = reader.submit(next, batches, None)
            yield batch


class RowError(ValueError):
    """One record cannot be read. The message is the reason that quarantine shows."""

    @classmethod
    def is_not(cls, value: object, what: str) -> Self:
        return cls(f"{str(value)[:60]!r} is not {what}")

    @classmethod
    def wrong_width(cls, count: int, expected: int) -> Self:
        return cls(f"the row has {count} fields, not {expected}")


def parsed_rows(run: Iterable[Record], parse: Callable[[Any], Mapping[str, Any]]) -> list[dict[str, Any]]:
    """Applies `parse` to each record's value. A record of the wrong shape gets a fault, and the rest go on."""
    rows = []
    for line, text, value in run:
        try:
            if isinstance(value, RowError):
                raise value
            row = dict(parse(value))
        except RowError as error:
            row = {"fault": str(error)}
        except KeyError as error:
            row = {"fault": f"the record has no {error.args[0]}"}
        except (ValueError, TypeError, AttributeError, IndexError, OverflowError) as error:
            row = {"fault": f"a value has the wrong form ({str(error)[:120]})"}
        rows.append(row | {"line": line, "text": text})
    return rows


def job_batches(records: Iterable[Record], parse: Callable[[Any], Mapping[str, Any]]) -> Iterator[Batch]:
    """For formats read a record at a time: `parse` gives a job's columns, numbers as floats."""
    for run in in_runs(records):
        yield Batch("jobs", typed_rows("jobs", parsed_rows(run, parse)))
