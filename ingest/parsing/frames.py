"""Tables as data frames save them, in JSON records or Parquet, read as cells of text."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet

from jobcast.ingest.batches import BATCH_ROWS, RowError, in_runs, parsed_rows
from jobcast.ingest.parsing.cells import Cells, strings
from jobcast.ingest.parsing.json_records import loose_records, opens_json
from jobcast.ingest.parsing.values import text
from jobcast.ingest.source import Source

# Given a file's column names, the first says where the wanted ones are, and the second refuses a useless file.
Places = Callable[[Sequence[str]], dict[str, int]]
Check = Callable[[Sequence[str]], None]
FrameReader = Callable[[Source, Places, Check], Iterator[Cells]]


def json_names(source: Source) -> list[str]:
    keys = re.findall(r'"([^"\\]{1,80})"\s*:', source.head) if opens_json(source) else []
    return list(dict.fromkeys(keys))


def json_parts(source: Source, places: Places, check: Check) -> Iterator[Cells]:
    known: dict[tuple[str, ...], list[tuple[str, str]]] = {}

    def parse(record: Any) -> dict[str, str | None]:
        if not isinstance(record, dict):
            raise RowError("the record is not a JSON object")
        keys = tuple(record)
        if keys not in known:
            known[keys] = [(name, keys[place]) for name, place in places(keys).items()]
        return {name: text(record[key]) for name, key in known[keys]}

    for run in in_runs(loose_records(source)):
        rows = pd.DataFrame(parsed_rows(run, parse))
        if known:
            check(list(dict.fromkeys(key for keys in known for key in keys)))
        columns = {
            str(name): strings(rows[name].astype("str"))
            for name in rows
            if name not in ("line", "text", "fault")
        }
        faults = rows["fault"].tolist() if "fault" in rows else None
        yield Cells(columns, rows["line"], strings(rows["text"]), faults)


def parquet_names(source: Source) -> list[str]:
    with _parquet_file(source) as file:
        return list(file.schema_arrow.names)


def parquet_parts(source: Source, places: Places, check: Check) -> Iterator[Cells]:
    with _parquet_file(source) as file:
        names, first = file.schema_arrow.names, 1
        check(names)
        wanted = {name: names[place] for name, place in places(names).items()}
        for part in file.iter_batches(BATCH_ROWS // 5, columns=sorted(set(wanted.values()))):
            columns = {name: _as_text(part[heading]) for name, heading in wanted.items()}
            shown = [column.cast(pa.string()) for name, column in columns.items() if name != "script"]
            texts = pc.binary_join_element_wise(*shown, ",", null_handling="replace")
            yield Cells(columns, first + np.arange(len(part)), texts)
            first += len(part)


@contextmanager
def _parquet_file(source: Source) -> Iterator[pyarrow.parquet.ParquetFile]:
    try:
        with source.as_path() as path, pyarrow.parquet.ParquetFile(path) as file:
            yield file
    except (pa.ArrowException, OSError, UnicodeError) as error:
        raise source.error(
            f"the Parquet file is cut short or damaged, or has nested columns ({str(error)[:200]})"
        ) from None


def _as_text(column: pa.Array) -> pa.Array:
    if pa.types.is_duration(column.type):
        column = pc.divide(
            column.cast(pa.duration("ns")).cast(pa.int64()).cast(pa.float64(), safe=False), 1e9
        )
    if pa.types.is_floating(column.type) and pc.all(pc.equal(pc.floor(column), column)).as_py():
        # Large whole numbers would be written with an exponent.
        with suppress(pa.ArrowInvalid):
            column = column.cast(pa.int64())
    texts = column.cast(pa.large_string())
    texts.validate(full=True)
    return pc.replace_substring(texts, "\0", "\N{REPLACEMENT CHARACTER}")
