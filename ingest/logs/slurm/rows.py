"""Splits sacct's unquoted rows, in which a name or a path may hold the delimiter or a newline.

A line with the right number of delimiters is split in bulk. Any other is put back together with its
neighbours: the columns that have a known form (ids, times, states) show where the free text must end.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from jobcast.ingest.batches import RowError
from jobcast.ingest.parsing.cells import Cells, strings
from jobcast.ingest.parsing.delimited import Header, cells_of, plain_name
from jobcast.ingest.parsing.values import matches

_FORMS = {
    "jobid|jobidraw": r"\d[\w+\[\]%,.:-]*",
    "state": r"[A-Z_]*( by \S+)?\+?",
    "submit|eligible|start|end": r"[\d/.T: +-]*|Unknown|None|N/A|NONE",
    "elapsed|suspended|timelimit(raw)?|(total|user|system|ave|min)cpu|cputime": (
        r"[\d:.-]*|UNLIMITED|Partition_Limit|INVALID"
    ),
    "(derived)?exitcode": r"(\d+:\d+)?",
    "[ug]id|priority|(elapsed|cputime)raw|n(cpus|nodes|tasks)|(req|alloc)(cpus|nodes)|reqmem|(max|ave)rss": (
        r"([\d.-]+[KMGTP]?[cn?]?)?"
    ),
}

# Each column of free text, with its usual form and how unlikely it is to be the one that holds a delimiter.
_FREE_TEXT = {
    "submitline": (r"|\S*(sbatch|srun|salloc)\b.*", 0),
    "constraints": (r"|[\w\[(][^\n]*[\w\])]|\w", 0),
    "jobname": (r".*", 1),
    "(admin|system)?comment|extra": (r".*", 2),
    "workdir|std(in|out|err)": (r"|/.*", 3),
}
_LISTS = {
    r"\w*tres\w*": (r"|(?!(.*,)?([\w/:]+)=.*,\2=)[\w/:.-]+=[^,]*(,[\w/:.-]+=[^,]*)*", 0),
    "nodelist": (r"|None assigned|[A-Za-z][\w\[\],.-]*", 0),
    "flags|partition|reason|dependency": (r"|[A-Za-z][^=]*", 1),
}
_UNUSUAL = 10_000
_MOST_EXTRA_FIELDS = 400
MOST_LINES = 2000

Record = tuple[int, str, Any]


class RowSplitter:
    def __init__(self, header: Header, places: Mapping[str, int]) -> None:
        self._header, self._places, self._delimiter = header, places, header.delimiter
        names = [plain_name(name) for name in header.names]
        free = _FREE_TEXT | (_LISTS if header.delimiter == "," else {})
        self._width = len(names)
        self._id_place = places.get("jobid", places.get("jobidraw", 0))
        self._forms = [re.compile(_for(name, _FORMS) or r"[^\n]*", re.DOTALL) for name in names]
        self._free = {
            place: (re.compile(found[0], re.DOTALL), found[1])
            for place, name in enumerate(names)
            if (found := _for(name, free))
        }

    def split(self, first: int, block: str, unended_line: int | None) -> Cells:
        """The block's records, in order. `first` is the number of its first line."""
        lines = pc.split_pattern(strings([block]), "\n").flatten()[:-1]
        numbers = first + np.arange(len(lines))
        words = pc.split_pattern(lines, self._delimiter)
        regular = pc.list_value_length(words).to_numpy() == self._width
        starts = words.offsets.to_numpy()[:-1]
        ids = words.values.take(pa.array(starts + self._id_place, mask=~regular))
        regular &= matches(ids, r"^\s*\d") & (numbers > self._header.line)
        regular &= ~np.asarray(pc.starts_with(lines, "#")) | (0 in self._free)
        doubtful = ~regular
        doubtful[1:] |= ~regular[:-1]
        doubtful[:-1] |= ~regular[1:]
        plain = np.flatnonzero(~doubtful)
        columns = {name: words.values.take(starts[plain] + place) for name, place in self._places.items()}
        headings = {name: self._header.names[place] for name, place in self._places.items()}
        cells = Cells(columns, numbers[plain], lines.take(plain), headings=headings)
        rest = np.flatnonzero(doubtful & (numbers > self._header.line))
        records: list[Record] = []
        for run in np.split(rest, np.flatnonzero(np.diff(rest) > 1) + 1) if len(rest) else ():
            texts = lines[run[0] : run[-1] + 1].to_pylist()
            records += self._mend(int(numbers[run[0]]), texts, unended_line)
        return cells.joined(cells_of(records, self._places, self._header.names)) if records else cells

    def _mend(self, first: int, lines: list[str], unended_line: int | None) -> Iterator[Record]:
        alone = [self._align(line) for line in lines]
        found: list[tuple[int, int, list[str] | None]] = []
        at = 0
        while at < len(lines):
            end, fields = (at + 1, alone[at]) if alone[at] else self._joined_from(at, lines, alone)
            found.append((at, end, fields))
            at = end
        place = 0
        while place < len(found):
            begin, end, fields = found[place]
            loose = self._loose(found, place + (fields is not None), lines)
            if fields is not None:
                # Lines that begin no record go on with the last one's free text, if they can.
                while loose and _is_filler(lines[end + loose - 1]):
                    loose -= 1
                if loose and (longer := self._align("\n".join(lines[begin : end + loose]))):
                    fields, end, place = longer, end + loose, place + loose
            elif loose and not _is_filler(lines[begin]) and place + loose < len(found):
                following = found[place + loose][1]
                if 0 in self._free and (longer := self._align("\n".join(lines[begin:following]))):
                    fields, end, place = longer, following, place + loose
            place += 1
            text = "\n".join(lines[begin:end])
            if fields is not None:
                yield first + begin, text, fields
            elif not _is_filler(text) and not self._is_header(text):
                yield first + begin, text, self._as_it_is(text, first + begin == unended_line)

    def _joined_from(
        self, at: int, lines: list[str], alone: Sequence[object]
    ) -> tuple[int, list[str] | None]:
        """The shortest run of lines from here that is a record, never swallowing one that stands alone."""
        delimiters = lines[at].count(self._delimiter)
        for end in range(
            at + 1, min(at + MOST_LINES, len(lines)) if delimiters and self._begins(lines[at]) else 0
        ):
            if alone[end] or (self._id_place == 0 and self._begins(lines[end], surely=True)):
                break
            delimiters += lines[end].count(self._delimiter)
            if delimiters >= self._width - 1 and (fields := self._align("\n".join(lines[at : end + 1]))):
                return end + 1, fields
            if delimiters > self._width + _MOST_EXTRA_FIELDS:
                break
        return at + 1, None

    def _loose(self, found: Sequence[tuple[int, int, object]], place: int, lines: list[str]) -> int:
        """How many lines from here on are neither records nor damaged records."""
        count = 0
        for begin, _, fields in found[place : place + MOST_LINES]:
            line = lines[begin]
            if fields or self._begins(line, surely=True) or self._is_header(line):
                break
            if line.count(self._delimiter) >= max(self._width - 2, 3):
                break
            count += 1
        return count

    def _begins(self, line: str, surely: bool = False) -> bool:
        """Whether a line's fields fit, as far as the first free text. To be sure, two or more must."""
        fields = line.split(self._delimiter)
        fixed = fields[: min(len(fields) - 1, *self._free, self._width)]
        fits = all(form.fullmatch(field) for form, field in zip(self._forms, fixed, strict=False))
        return fits and (not surely or (len(fixed) > self._id_place and len(fields) > 2))

    def _is_header(self, line: str) -> bool:
        return [name.strip() for name in line.split(self._delimiter)] == self._header.names

    def _as_it_is(self, line: str, unended: bool) -> list[Any] | RowError:
        """Wrong values get their own reasons later. A column added at the end may be missing from old rows."""
        fields = line.split(self._delimiter)
        if len(fields) == self._width:
            return fields
        if len(fields) == self._width - 1 and not unended and self._align(line + self._delimiter):
            return [*fields, None]
        return RowError(f"has {len(fields)} fields, not {self._width}")

    def _align(self, text: str) -> list[str] | None:
        """The record's cells, with the extra fields given to the likeliest columns of free text."""
        fields = text.split(self._delimiter)
        extra = len(fields) - self._width
        if not 0 <= extra <= _MOST_EXTRA_FIELDS:
            return None

        @cache
        def best(column: int, used: int) -> tuple[int, tuple[str, ...]] | None:
            fixed: list[str] = []
            while column < self._width and column not in self._free:
                fixed.append(fields[column + used])
                if not self._forms[column].fullmatch(fixed[-1]):
                    return None
                column += 1
            if column == self._width:
                return (0, tuple(fixed)) if used == extra else None
            usual, cost = self._free[column]
            choices = []
            for more in range(extra - used + 1):
                if rest := best(column + 1, used + more):
                    cell = self._delimiter.join(fields[column + used : column + used + more + 1])
                    total = rest[0] + cost * more + (0 if usual.fullmatch(cell) else _UNUSUAL)
                    choices.append((total, (*fixed, cell, *rest[1])))
            return min(choices, key=lambda choice: choice[0], default=None)

        found = best(0, 0)
        best.cache_clear()
        return list(found[1]) if found else None


def _for(name: str, table: Mapping[str, Any]) -> Any:
    return next((value for pattern, value in table.items() if re.fullmatch(pattern, name)), None)


def _is_filler(line: str) -> bool:
    return line.startswith("#") or not line.strip(" \t|;,\x1f")
