"""A batch of rows that are still text. Reading a column from it notes a fault on each row that is wrong."""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from jobcast.ingest.batches import RowError, typed_rows
from jobcast.ingest.parsing.values import UNKNOWN_WORDS, Parser, text
from jobcast.jobs import Floats, Mask, Rows, Texts


def strings(values: Any) -> pa.Array:
    array = pa.array(values, pa.large_string())
    return array.combine_chunks() if isinstance(array, pa.ChunkedArray) else array


_SAMPLED_ROWS = 4000
_UNKNOWN = strings(UNKNOWN_WORDS)
_LONGEST_WORD = max(map(len, UNKNOWN_WORDS))


class Uncut(NamedTuple):
    """A column that is still in the file's text. Most cells are never read, such as a step's user."""

    cut: Callable[[Rows], pa.Array]
    rows: Rows


def _as_array(column: pa.Array | Uncut) -> pa.Array:
    return column.cut(column.rows) if isinstance(column, Uncut) else column


def _taken(column: pa.Array | Uncut, rows: Rows) -> pa.Array | Uncut:
    return Uncut(column.cut, column.rows[rows]) if isinstance(column, Uncut) else column.take(rows)


class Cells:
    """`columns` go by the reader's names for them; `headings` are the file's, for messages."""

    def __init__(
        self,
        columns: Mapping[str, pa.Array | Uncut],
        lines: Any,
        texts: pa.Array | Uncut,
        faults: Sequence[str | None] | Texts | None = None,
        headings: Mapping[str, str] | None = None,
    ) -> None:
        self.columns, self._texts, self.headings = dict(columns), texts, headings or {}
        self.lines = np.asarray(lines, dtype=np.int64)
        self.faults = np.full(len(self), None) if faults is None else np.array(faults, dtype=object)
        self._distinct: dict[str, tuple[pa.Array, tuple[pa.Array, Any]]] = {}

    @property
    def texts(self) -> pa.Array:
        self._texts = _as_array(self._texts)
        return self._texts

    def __len__(self) -> int:
        return len(self.lines)

    def __contains__(self, name: str) -> bool:
        return name in self.columns

    @classmethod
    def of_records(cls, records: Sequence[Mapping[str, Any]], names: Collection[str]) -> "Cells":
        """Of the dictionaries that `parsed_rows` gives. Each value that is named becomes text."""
        faults = [record.get("fault") for record in records]
        columns: dict[str, list[str | None]] = {
            name: [None] * len(records) for name in names if any(name in record for record in records)
        }
        for row, record in enumerate(records):
            try:
                for name, column in columns.items():
                    column[row] = text(record.get(name))
            except RowError as error:
                faults[row] = str(error)
        lines, texts = (
            [record.get("line", 0) for record in records],
            [record.get("text") for record in records],
        )
        return cls({name: strings(column) for name, column in columns.items()}, lines, strings(texts), faults)

    def select(self, rows: Mask, names: Collection[str] | None = None) -> "Cells":
        chosen = np.flatnonzero(rows)
        columns = {
            name: _taken(values, chosen) for name, values in self.columns.items() if name in (names or self)
        }
        texts = _taken(self._texts, chosen)
        return Cells(columns, self.lines[chosen], texts, self.faults[chosen], self.headings)

    def detached(self) -> "Cells":
        """The same rows, for keeping: they do not hold on to the text around them."""
        return Cells.in_order([self])

    def joined(self, other: "Cells") -> "Cells":
        """The rows of both, in the order of their lines."""
        return Cells.in_order([self, other])

    @classmethod
    def in_order(cls, parts: Sequence["Cells"]) -> "Cells":
        lines = np.concatenate([part.lines for part in parts])
        order = np.argsort(lines, kind="stable")
        names = dict.fromkeys(name for part in parts for name in part.columns)
        columns = {name: pa.concat_arrays([part.raw(name) for part in parts]).take(order) for name in names}
        texts = pa.concat_arrays([part.texts for part in parts]).take(order)
        faults = np.concatenate([part.faults for part in parts])[order]
        return cls(columns, lines[order], texts, faults, parts[0].headings)

    def raw(self, *names: str) -> pa.Array:
        """The first of these columns that the file has."""
        name = next((name for name in names if name in self), None)
        if name is None:
            return pa.nulls(len(self), pa.large_string())
        self.columns[name] = _as_array(self.columns[name])
        return self.columns[name]

    def text(self, *names: str, unknown: Sequence[str] = ()) -> "pd.Series[str]":
        values = self.raw(*names)
        if unknown:
            values = _without(values, pc.is_in(values, strings(unknown)))
        column: pd.Series[str] = _without(values, pc.equal(values, "")).to_pandas()
        return column

    def distinct(self, name: str) -> tuple[pa.Array, Any]:
        """The column's distinct values, null where a word says unknown, and each row's place among them."""
        column = self.raw(name)
        # A reader may put another column in this one's place.
        if name not in self._distinct or self._distinct[name][0] is not column:
            encoded = column.dictionary_encode(null_encoding="encode")
            self._distinct[name] = column, (_known(encoded.dictionary), encoded.indices.to_numpy())
        return self._distinct[name][1]

    def parse(self, name: str, parser: Parser, what: str | None = "a number") -> Floats:
        """With no `what`, a value that cannot be parsed is merely unknown."""
        if name not in self:
            return np.full(len(self), np.nan)
        values, places = self._to_parse(name)
        parsed = parser(values)
        if what:
            self.blame(name, (np.isnan(parsed) & np.asarray(values.is_valid()))[places], what)
        return np.asarray(parsed[places])

    def _to_parse(self, name: str) -> tuple[pa.Array, Any]:
        """Each distinct value once, unless so few are repeated that finding them would cost more than it saves."""
        column = self.raw(name)
        if len(column) > _SAMPLED_ROWS and 2 * len(pc.unique(column[:_SAMPLED_ROWS])) > _SAMPLED_ROWS:
            return _known(column), slice(None)
        return self.distinct(name)

    def blame(self, name: str, wrong: Mask, what: str) -> None:
        rows = np.flatnonzero(wrong)
        rows = rows[pd.isna(self.faults[rows])]
        if not len(rows):
            return
        heading = self.headings.get(name, name)
        values = self.raw(name).take(rows).to_pylist()
        self.faults[rows] = [f"{heading} {(value or '')[:60]!r} is not {what}" for value in values]

    def jobs(self, columns: Mapping[str, Any]) -> pd.DataFrame:
        origin = {"line": self.lines, "text": self.texts.to_pandas(), "fault": self.faults}
        return typed_rows("jobs", {**columns, **origin})


def _without(values: pa.Array, unknown: pa.Array) -> pa.Array:
    return pc.if_else(unknown, None, values) if unknown.true_count else values


def _known(values: pa.Array) -> pa.Array:
    values = pc.utf8_trim_whitespace(values)
    short = np.flatnonzero(np.asarray(pc.binary_length(values).fill_null(0)) <= _LONGEST_WORD)
    unknown = np.zeros(len(values), dtype=bool)
    unknown[short] = np.asarray(pc.is_in(pc.ascii_lower(values.take(short)), _UNKNOWN))
    return _without(values, pa.array(unknown))


def first_known(*choices: Floats) -> Floats:
    known = choices[0]
    for choice in choices[1:]:
        known = np.where(np.isnan(known), choice, known)
    return known


def above_zero(amounts: Floats) -> Floats:
    """For columns in which 0 or -1 stands for unknown."""
    return np.where(amounts > 0, amounts, np.nan)
