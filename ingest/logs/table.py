"""The job table as CSV, JSON Lines or Parquet, under jobcast's column names or a site's own."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet

from jobcast.ingest.batches import BATCH_ROWS, Batch, RowError, in_runs, parsed_rows
from jobcast.ingest.parsing import values
from jobcast.ingest.parsing.cells import Cells, first_known, strings
from jobcast.ingest.parsing.decimals import decimal_mark, plain_numbers
from jobcast.ingest.parsing.delimited import Header, cells_of, csv_records, find_header, plain_name
from jobcast.ingest.parsing.durations import durations
from jobcast.ingest.parsing.json_records import is_json_lines, loose_records, opens_json
from jobcast.ingest.parsing.sizes import UNIT_BYTES, sizes
from jobcast.ingest.parsing.states import read_states
from jobcast.ingest.parsing.times import Clock
from jobcast.ingest.source import Source
from jobcast.jobs import COLUMNS, FLAG_COLUMNS, TEXT_COLUMNS, TIME_COLUMNS, Floats

# A site's own table may have lengths of time in place of `start` and `end`.
_READABLE = (*COLUMNS, "wait_seconds", "runtime_seconds")
_AMOUNTS = [name for name in _READABLE if name not in {*TEXT_COLUMNS, *TIME_COLUMNS, *FLAG_COLUMNS}]
_UNITS: dict[str, dict[str, float]] = {
    "_seconds": {"ms": 1e-3, "seconds": 1, "minutes": 60, "hours": 3600, "days": 86400},
    "_bytes": {unit: count for unit, count in UNIT_BYTES.items() if unit.endswith("b")},
}
_FLAGS = dict.fromkeys(("1", "1.0", "1,0", "true", "t", "yes", "y"), 1.0)
_FLAGS |= dict.fromkeys(("0", "0.0", "0,0", "false", "f", "no", "n"), 0.0)

FORMULA_START = r"'*[=+\-@\t\r]"


def is_csv(source: Source) -> bool:
    return not opens_json(source) and (bool(source.settings.columns) or _header(source) is not None)


def is_json(source: Source) -> bool:
    keys = re.findall(r'"([^"\\]{1,80})"\s*:', source.head) if opens_json(source) else []
    return len(_Table(source).places(dict.fromkeys(keys)).keys() & {"job_id", "submit"}) > 0


def is_mapped(source: Source) -> bool:
    """Whether it has every column of the user's mapping, which makes it their own table whatever it resembles."""
    wanted = [_Table(source).plain_heading(name) for name in source.settings.mapping]
    if not wanted or is_parquet(source):
        return False
    if opens_json(source):
        return is_json_lines(source) and set(wanted) <= set(
            map(plain_name, re.findall(r'"([^"]*)"\s*:', source.head))
        )
    header = _header(source)
    return set(wanted) <= set(map(plain_name, header.names if header else source.settings.columns or ()))


def is_parquet(source: Source) -> bool:
    return source.magic.startswith(b"PAR1")


def read_csv(source: Source) -> Iterator[Batch]:
    header = _header(source) or Header.given(source)
    table = _Table(source, header.delimiter)
    places = table.places(header.names)
    table.require(header.names)
    for run in in_runs(csv_records(source, header)):
        cells = cells_of(run, places, header.names)
        for name in TEXT_COLUMNS.intersection(places):
            # `jobcast jobs` puts a quote before text that a spreadsheet would run.
            cells.columns[name] = pc.replace_substring_regex(cells.raw(name), f"^'({FORMULA_START})", r"\1")
        yield table.batch(cells)


def read_json(source: Source) -> Iterator[Batch]:
    table = _Table(source)
    known: dict[tuple[str, ...], list[tuple[str, str]]] = {}

    def parse(record: Any) -> dict[str, str | None]:
        if not isinstance(record, dict):
            raise RowError("the record is not a JSON object")
        keys = tuple(record)
        if keys not in known:
            known[keys] = [(name, keys[place]) for name, place in table.places(keys).items()]
        return {name: values.text(record[key]) for name, key in known[keys]}

    for run in in_runs(loose_records(source)):
        rows = pd.DataFrame(parsed_rows(run, parse))
        if known:
            table.require(list(dict.fromkeys(key for keys in known for key in keys)))
        columns = {name: strings(rows[name].astype("str")) for name in rows if name in _READABLE}
        faults = rows["fault"].tolist() if "fault" in rows else None
        yield table.batch(Cells(columns, rows["line"], strings(rows["text"]), faults))


def read_parquet(source: Source) -> Iterator[Batch]:
    table, first = _Table(source), 1
    try:
        with source.as_path() as path, pyarrow.parquet.ParquetFile(path) as file:
            names = file.schema_arrow.names
            places = table.places(names)
            table.require(names)
            for part in file.iter_batches(
                BATCH_ROWS // 5, columns=sorted({names[p] for p in places.values()})
            ):
                columns = {name: _parquet_text(part[names[place]]) for name, place in places.items()}
                shown = [column.cast(pa.string()) for name, column in columns.items() if name != "script"]
                texts = pc.binary_join_element_wise(*shown, ",", null_handling="replace")
                yield table.batch(Cells(columns, first + np.arange(len(part)), texts))
                first += len(part)
    except (pa.ArrowException, OSError, UnicodeError) as error:
        raise source.error(
            f"the Parquet file is cut short or damaged, or has nested columns ({str(error)[:200]})"
        ) from None


def _parquet_text(column: pa.Array) -> pa.Array:
    if pa.types.is_duration(column.type):
        column = pc.divide(
            column.cast(pa.duration("ns")).cast(pa.int64()).cast(pa.float64(), safe=False), 1e9
        )
    texts = column.cast(pa.large_string())
    texts.validate(full=True)
    return pc.replace_substring(texts, "\0", "\N{REPLACEMENT CHARACTER}")


def _header(source: Source) -> Header | None:
    table = _Table(source)
    return find_header(source, lambda names: len(table.places(names)) >= 2)


class _Table:
    def __init__(self, source: Source, delimiter: str | None = None) -> None:
        self._source, self._delimiter, self._clock = source, delimiter, Clock(source)
        self._decimal = source.settings.decimal
        self._headings = {name: name for name in _READABLE}
        self._factors: dict[str, float] = {}
        for name, heading in source.settings.mapping.items():
            if name not in _READABLE:
                raise source.error(f"cannot map to {name!r}. The columns are: {', '.join(_READABLE)}.")
            stem, _, unit = heading.rpartition(":")
            units = next((units for ending, units in _UNITS.items() if name.endswith(ending)), {})
            if stem and unit.lower() in units:
                heading, self._factors[name] = stem, units[unit.lower()]
            self._headings[name] = heading
        self._plain = {name: plain_name(heading) for name, heading in self._headings.items()}

    def plain_heading(self, name: str) -> str:
        return self._plain[name]

    def places(self, names: Iterable[str]) -> dict[str, int]:
        """Where each of the job table's columns is among a file's."""
        found = {plain_name(name): place for place, name in reversed(list(enumerate(names)))}
        wanted = {name: found.get(plain, found.get(plain_name(name))) for name, plain in self._plain.items()}
        return {name: place for name, place in wanted.items() if place is not None}

    def require(self, names: Sequence[str]) -> None:
        places = self.places(names)
        for name in ("job_id", "submit", *self._source.settings.mapping):
            if name not in places:
                raise self._source.error(
                    f"the file has no column {self._headings[name]!r}. Its columns are {', '.join(names)[:400]}. "
                    f"Say which holds {name} with --map {name}=COLUMN."
                )
        plain = [plain_name(name) for name in names]
        for name, place in places.items():
            if self._delimiter and plain.count(plain[place]) > 1:
                raise self._source.error(
                    f"the file has more than one column named {names[place]!r}. Remove one."
                )
            if plain[place] != self._plain[name]:
                self._factors.pop(name, None)
        if unused := [name for place, name in enumerate(names) if name and place not in places.values()]:
            self._source.findings.note(
                f"These columns were not used: {', '.join(unused)[:400]}. To use one, give --map NAME=COLUMN."
            )

    def batch(self, cells: Cells) -> Batch:
        jobs: dict[str, Any] = {name: cells.text(name) for name in TEXT_COLUMNS}
        for name in TEXT_COLUMNS - {"script", "name"}:
            jobs[name] = jobs[name].str.strip()
        for name in ("job_id", "raw_id", "array_id"):
            # A data frame with a gap in a column of whole numbers saves them as 101.0.
            jobs[name] = jobs[name].str.replace(r"^(\d+)\.0$", r"\1", regex=True)
        if self._delimiter and not self._decimal:
            advice = "Give --decimal point or --decimal comma."
            self._decimal = decimal_mark(self._source, cells, _AMOUNTS, self._delimiter, advice)
        jobs |= {name: self._amounts(cells, name) for name in _AMOUNTS}
        jobs |= {name: cells.parse(name, _flags, "true or false") for name in FLAG_COLUMNS}
        jobs |= self._clock.read(cells, {name: name for name in TIME_COLUMNS}, jobs["runtime_seconds"])
        runtime = jobs["runtime_seconds"]
        jobs["start"] = first_known(
            jobs["start"], jobs["submit"] + jobs["wait_seconds"], jobs["end"] - runtime
        )
        what = "a known state (the setting ingest.states can translate it)"
        jobs["state"] = read_states(cells, self._source.settings.states, what)
        ended = np.where(jobs["state"].isin(["pending", "running"]), np.nan, jobs["start"] + runtime)
        jobs["end"] = first_known(jobs["end"], ended)
        return Batch("jobs", cells.jobs(jobs))

    def _amounts(self, cells: Cells, name: str) -> Floats:
        def parse(texts: pa.Array) -> Floats:
            plain = plain_numbers(texts, self._decimal)
            amounts = values.numbers(plain) * self._factors.get(name, 1)
            if name.endswith(tuple(_UNITS)):
                return first_known(amounts, sizes(plain) if name.endswith("_bytes") else durations(plain))
            return amounts

        return cells.parse(name, parse)


def _flags(texts: pa.Array) -> Floats:
    return np.array([_FLAGS.get(re.sub(r"\s", "", word or "").lower(), np.nan) for word in texts.to_pylist()])
