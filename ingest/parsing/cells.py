"""A batch of rows that are still text. Reading a column from it notes a fault on each row that is wrong."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from jobcast.ingest.batches import RowError, typed_rows
from jobcast.ingest.parsing.values import UNKNOWN_WORDS, Parser, text
from jobcast.jobs import Floats, Mask, Texts


def strings(values: Any) -> pa.Array:
    array = pa.array(values, pa.large_string())
    return array.combine_chunks() if isinstance(array, pa.ChunkedArray) else array


class Cells:
    """`columns` go by the reader's names for them; `headings` are the file's, for messages."""

    def __init__(
        self,
        columns: Mapping[str, pa.Array],
        lines: Any,
        texts: pa.Array,
        faults: Sequence[str | None] | Texts | None = None,
        headings: Mapping[str, str] | None = None,
    ) -> None:
        self.columns, self.texts, self.headings = dict(columns), texts, headings or {}
        self.lines = np.asarray(lines, dtype=np.int64)
        self.faults = np.full(len(texts), None) if faults is None else np.array(faults, dtype=object)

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
        chosen = pa.array(rows)
        columns = {
            name: values.filter(chosen) for name, values in self.columns.items() if name in (names or self)
        }
        return Cells(columns, self.lines[rows], self.texts.filter(chosen), self.faults[rows], self.headings)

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
        found = next((self.columns[name] for name in names if name in self), None)
        return pa.nulls(len(self), pa.large_string()) if found is None else found

    def text(self, *names: str, unknown: Sequence[str] = ()) -> "pd.Series[str]":
        column: pd.Series[str] = self.raw(*names).to_pandas()
        return column.mask(column.isin(["", *unknown]))

    def distinct(self, name: str) -> tuple[pa.Array, Any]:
        """The column's distinct values, null where a word says unknown, and each row's place among them."""
        encoded = self.raw(name).dictionary_encode(null_encoding="encode")
        values = pc.utf8_trim_whitespace(encoded.dictionary)
        unknown = pc.is_in(pc.ascii_lower(values), strings(UNKNOWN_WORDS))
        return pc.if_else(unknown, None, values), encoded.indices.to_numpy()

    def parse(self, name: str, parser: Parser, what: str | None = "a number") -> Floats:
        """With no `what`, a value that cannot be parsed is merely unknown."""
        if name not in self:
            return np.full(len(self), np.nan)
        values, places = self.distinct(name)
        parsed = parser(values)
        if what:
            self.blame(name, (np.isnan(parsed) & np.asarray(values.is_valid()))[places], what)
        return np.asarray(parsed[places])

    def blame(self, name: str, wrong: Mask, what: str) -> None:
        rows = np.flatnonzero(wrong)
        rows = rows[pd.isna(self.faults[rows])]
        heading = self.headings.get(name, name)
        values = self.raw(name).take(rows).to_pylist()
        self.faults[rows] = [f"{heading} {(value or '')[:60]!r} is not {what}" for value in values]

    def jobs(self, columns: Mapping[str, Any]) -> pd.DataFrame:
        origin = {"line": self.lines, "text": self.texts.to_pandas(), "fault": self.faults}
        return typed_rows("jobs", {**columns, **origin})


def first_known(*choices: Floats) -> Floats:
    known = choices[0]
    for choice in choices[1:]:
        known = np.where(np.isnan(known), choice, known)
    return known


def above_zero(amounts: Floats) -> Floats:
    """For columns in which 0 or -1 stands for unknown."""
    return np.where(amounts > 0, amounts, np.nan)
