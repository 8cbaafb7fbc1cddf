"""Splits sacct's unquoted rows, in which a name or a path may hold the delimiter or a newline.

Lines with the right number of delimiters are split in bulk. Any other line, with its neighbours, is parsed
one by one.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from jobcast.ingest.batches import Record, RowError
from jobcast.ingest.logs.slurm.layout import Layout
from jobcast.ingest.logs.slurm.messages import message_in
from jobcast.ingest.logs.slurm.multiline import is_blank_or_comment, join_lines
from jobcast.ingest.parsing.cells import Cells, strings
from jobcast.ingest.parsing.delimited import Header, cells_of
from jobcast.ingest.parsing.values import matches


class RowSplitter:
    def __init__(self, header: Header, places: Mapping[str, int], names: Sequence[str]) -> None:
        self._header, self._places = header, places
        self._layout = Layout(header, places.get("jobid", places.get("jobidraw", 0)), names)

    def split(self, first: int, block: str, unended_line: int | None) -> Cells:
        """The block's records, in order. `first` is the number of its first line."""
        layout = self._layout
        lines = pc.split_pattern(strings([block]), "\n").flatten()[:-1]
        numbers = first + np.arange(len(lines))
        words = pc.split_pattern(lines, layout.delimiter)
        regular = pc.list_value_length(words).to_numpy() == layout.width
        starts = words.offsets.to_numpy()[:-1]
        ids = words.values.take(pa.array(starts + layout.id_place, mask=~regular))
        regular &= matches(ids, r"^\s*\d") & (numbers > self._header.line)
        regular &= ~np.asarray(pc.starts_with(lines, "#")) | layout.starts_with_free_text
        suspect = ~regular
        suspect[1:] |= ~regular[:-1]
        suspect[:-1] |= ~regular[1:]
        plain = np.flatnonzero(~suspect)
        columns = {name: words.values.take(starts[plain] + place) for name, place in self._places.items()}
        headings = {name: self._header.names[place] for name, place in self._places.items()}
        cells = Cells(columns, numbers[plain], lines.take(plain), headings=headings)
        rest = np.flatnonzero(suspect & (numbers > self._header.line))
        titles = lines[: max(self._header.line - first, 0)].to_pylist()
        records: list[Record] = [
            (number, line, message)
            for number, line in enumerate(titles, first)
            if (message := message_in(line))
        ]
        for run in np.split(rest, np.flatnonzero(np.diff(rest) > 1) + 1) if len(rest) else ():
            texts = lines[run[0] : run[-1] + 1].to_pylist()
            records += self._records(int(numbers[run[0]]), texts, unended_line)
        return cells.joined(cells_of(records, self._places, self._header.names)) if records else cells

    def _records(self, first: int, lines: list[str], unended_line: int | None) -> Iterator[Record]:
        for line, text, fields in join_lines(self._layout, first, lines):
            if fields:
                yield line, text, fields
            elif message := message_in(text):
                yield line, text, message
            elif not is_blank_or_comment(text) and not self._layout.is_header(text):
                yield line, text, split_damaged(self._layout, text, may_be_cut=line == unended_line)


def split_damaged(layout: Layout, line: str, may_be_cut: bool) -> list[Any] | RowError:
    """Wrong values get their own reasons later. A column added at the end may be missing from old rows."""
    fields = line.split(layout.delimiter)
    if len(fields) == layout.width:
        return fields
    if len(fields) == layout.width - 1 and not may_be_cut and layout.align(line + layout.delimiter):
        return [*fields, None]
    return RowError.wrong_width(len(fields), layout.width)
