"""Splits sacct's unquoted rows, in which a name or a path may hold the delimiter or a newline.

Lines with the right number of delimiters are split in bulk. Any other line, with its neighbours, is parsed
one by one. Either way a row is only the places of its cells in the text, until a column is read.
"""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from itertools import accumulate
from typing import Any

import numpy as np
import pyarrow as pa

from jobcast.ingest.batches import Record, RowError
from jobcast.ingest.logs.slurm.layout import Layout
from jobcast.ingest.logs.slurm.messages import message_in
from jobcast.ingest.logs.slurm.multiline import is_blank_or_comment, join_lines
from jobcast.ingest.parsing.cells import Cells, Uncut
from jobcast.ingest.parsing.delimited import Header
from jobcast.ingest.parsing.spans import cut
from jobcast.ingest.parsing.values import matches
from jobcast.jobs import Mask, Rows

# Bytes are searched in pieces that stay in the processor's cache.
_SEARCHED_BYTES = 2**18


class _Grid:
    """A block of lines, and then of rows. `edges` has where each cell begins, and `firsts` each row's first."""

    def __init__(self, block: str, layout: Layout) -> None:
        self._bytes, delimiter = block.encode(), layout.delimiter.encode()
        self._data, self._gap, self._width = pa.py_buffer(self._bytes), len(delimiter), layout.width
        marked = self._bytes
        if len(delimiter) > 1:
            # UTF-8 never has these bytes.
            marked, delimiter = marked.replace(delimiter, b"\xff".rjust(self._gap, b"\xfe")), b"\xff"
        codes = np.frombuffer(marked, np.uint8)
        edges, line_ends = [np.zeros(1, dtype=np.int32)], [np.ones(1, dtype=bool)]
        for begin in range(0, len(codes), _SEARCHED_BYTES):
            piece = codes[begin : begin + _SEARCHED_BYTES]
            found = np.flatnonzero((piece == delimiter[0]) | (piece == ord("\n")))
            edges.append(found.astype(np.int32) + (begin + 1))
            line_ends.append(piece.take(found) == ord("\n"))
        self._edges = np.concatenate(edges)
        firsts = np.flatnonzero(np.concatenate(line_ends))
        self._firsts, self.counts = firsts[:-1], np.diff(firsts)
        self._line_edges = self._edges[firsts]
        self._ends = self._line_edges[1:] - 1
        self.commented: Mask = codes[self._line_edges[:-1]] == ord("#")

    def lines(self, first: int, stop: int) -> list[str]:
        stop = min(stop, len(self.counts))
        return self._bytes[self._line_edges[first] : self._line_edges[stop]].decode().split("\n")[:-1]

    def set_rows(self, rows: Sequence[Record]) -> None:
        """Each row takes the place of its first line, counted from 0. A row with a fault has no cells."""
        edges: list[int] = []
        for line, text, fields in rows:
            cells = [] if isinstance(fields, RowError) else [cell for cell in fields if cell is not None]
            begin = int(self._line_edges[line])
            self._firsts[line], self.counts[line] = len(self._edges) + len(edges), len(cells)
            self._ends[line] = begin + len(text.encode())
            edges += accumulate((len(cell.encode()) + self._gap for cell in cells), initial=begin)
        if edges:
            self._edges = np.append(self._edges, np.array(edges, dtype=np.int32))

    def cells(self, place: int, rows: Rows) -> pa.Array:
        known, ends = self.counts.take(rows) > place, self._ends.take(rows)
        at = self._firsts.take(rows) + place
        begin = self._edges.take(at, mode="clip")
        end = ends if place == self._width - 1 else self._edges.take(at + 1, mode="clip") - self._gap
        if not known.all():
            begin, end = np.where(known, begin, ends), np.where(known, end, ends)
        return cut(self._data, begin, end, known)

    def texts(self, rows: Rows) -> pa.Array:
        return cut(self._data, self._line_edges[rows], self._ends[rows], np.ones(len(rows), dtype=bool))


class RowSplitter:
    def __init__(self, header: Header, places: Mapping[str, int], names: Sequence[str]) -> None:
        self._header, self._places = header, places
        self._layout = Layout(header, places.get("jobid", places.get("jobidraw", 0)), names)

    def split(self, first: int, block: str, unended_line: int | None) -> Cells:
        """The block's records, in order. `first` is the number of its first line."""
        grid = _Grid(block, self._layout)
        below_header = first + np.arange(len(grid.counts)) > self._header.line
        is_row = self._plain(grid, below_header)
        titles = grid.lines(0, max(self._header.line - first, 0))
        records: list[Record] = [
            (number, line, message)
            for number, line in enumerate(titles, first)
            if (message := message_in(line))
        ]
        rest = np.flatnonzero(~is_row & below_header)
        for run in np.split(rest, np.flatnonzero(np.diff(rest) > 1) + 1) if len(rest) else ():
            records += self._records(first + int(run[0]), grid.lines(run[0], run[-1] + 1), unended_line)
        grid.set_rows([(line - first, text, fields) for line, text, fields in records])
        faults = np.full(len(is_row), None)
        for line, _, fields in records:
            is_row[line - first] = True
            faults[line - first] = str(fields) if isinstance(fields, RowError) else None
        rows = np.flatnonzero(is_row)
        columns = {name: Uncut(partial(grid.cells, place), rows) for name, place in self._places.items()}
        headings = {name: self._header.names[place] for name, place in self._places.items()}
        return Cells(columns, first + rows, Uncut(grid.texts, rows), faults[rows], headings)

    def _plain(self, grid: _Grid, below_header: Mask) -> Mask:
        """The lines that are whole rows, as are the lines on both sides of them."""
        layout = self._layout
        regular = (
            (grid.counts == layout.width) & below_header & (~grid.commented | layout.starts_with_free_text)
        )
        rows = np.flatnonzero(regular)
        regular[rows] = matches(grid.cells(layout.id_place, rows), r"^\s*\d")
        plain: Mask = regular.copy()
        plain[1:] &= regular[:-1]
        plain[:-1] &= regular[1:]
        return plain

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
