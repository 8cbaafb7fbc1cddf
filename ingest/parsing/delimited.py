"""Finds the header of a delimited file, and splits quoted CSV into records."""

import csv
import re
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

from jobcast.ingest import limits
from jobcast.ingest.batches import Record, RowError
from jobcast.ingest.parsing.cells import Cells, strings
from jobcast.ingest.source import Source

_DELIMITERS = ("\x1f", "|", "\t", ";", ",")
_TITLE_ROWS = 50


def plain_name(name: str) -> str:
    """`Job ID`, `job_id` and `JobID` are one name."""
    return re.sub(r"[\W_]", "", name).lower()


@dataclass(frozen=True)
class Header:
    """`line` is 0 where the file has no header and the user named its columns."""

    names: list[str]
    delimiter: str
    line: int = 0

    @classmethod
    def given(cls, source: Source) -> Self:
        names = source.settings.columns
        if not names:
            raise source.error(
                "the file has no header row that jobcast knows. "
                "If it has none, list its columns with --columns A,B,... "
                "If its columns have other names, map them with --map job_id=COLUMN --map submit=COLUMN."
            )
        lines = [line for line in source.head_lines[:200] if line.strip()]
        runs = {run for line in lines[:5] for run in re.findall(r"[^\w\s\"]{1,4}", line)}

        def fitting(delimiter: str) -> tuple[int, int]:
            counts = [line.count(delimiter) - len(names) for line in lines]
            return sum(count in (-1, 0) for count in counts), sum(count >= -2 for count in counts)

        best = max(sorted([*_DELIMITERS, *sorted(runs)], key=len, reverse=True), key=fitting)
        if lines and not any(fitting(best)):
            widest = max(lines[0].count(delimiter) for delimiter in _DELIMITERS) + 1
            raise source.error(f"--columns names {len(names)} columns, but the first row has {widest}.")
        return cls(list(names), best)


def find_header(source: Source, accept: Callable[[list[str]], bool]) -> Header | None:
    """The first line, under any title rows, whose names `accept` takes with some delimiter."""
    for number, line in enumerate(source.head_lines[:_TITLE_ROWS], 1):
        if len(line) > 20_000:
            continue
        runs = re.findall(r"[^\w \"#]+", line)
        own = [max(runs, key=runs.count)] if runs else []
        common = sorted((mark for mark in _DELIMITERS if mark in line), key=line.count, reverse=True)
        for delimiter in [*(run for run in own if len(set(runs)) == 1 and len(set(run)) > 1), *common, *own]:
            quoted = '"' in line and len(delimiter) == 1
            cells = next(csv.reader([line], delimiter=delimiter)) if quoted else line.split(delimiter)
            names = [cell.strip().strip('"') for cell in cells]
            if accept(names):
                if own and own[0] in (delimiter * 2, delimiter * 3) and set(runs) == {own[0]}:
                    return Header([name.strip() for name in line.split(own[0])], own[0], number)
                return Header(names, delimiter, number)
    return None


def csv_records(source: Source, header: Header) -> Iterator[Record]:
    """Each row's line, text, and fields or `RowError`. A stray quote affects only its own line."""
    if len(header.delimiter) != 1:
        raise source.error(
            f"the columns are separated by {header.delimiter!r}, but CSV allows only one character."
        )
    csv.field_size_limit(limits.LINE_CHARACTERS)
    lines = (entry for entry in source.lines() if entry[0] > header.line)
    again: deque[tuple[int, str]] = deque()
    taken: list[tuple[int, str]] = []
    width, heading = len(header.names), [plain_name(name) for name in header.names]

    spaced = not header.line or f"{header.delimiter} " in source.head_lines[header.line - 1]

    def feed() -> Iterator[str]:
        while entry := again.popleft() if again else next(lines, None):
            taken.append(entry)
            yield entry[1] + "\n"

    def new_reader() -> Iterator[list[str]]:
        return csv.reader(feed(), delimiter=header.delimiter, strict=True, skipinitialspace=spaced)

    reader = new_reader()
    while True:
        taken.clear()
        try:
            fields = next(reader, None)
        except csv.Error as error:
            if source.growing and "end of data" in str(error):
                source.next_line = taken[0][0]
                return
            again.extendleft(reversed(taken[1:]))
            yield *taken[0], RowError("a quote is not closed, or has text after it")
            reader = new_reader()
            continue
        if fields is None:
            return
        if not any(field.strip() for field in fields) or (
            taken[0][1].startswith("#") and len(fields) != width
        ):
            continue
        if plain_name(fields[0]) == heading[0] and [plain_name(field) for field in fields] == heading:
            continue
        text = "\n".join(line for _, line in taken)
        if any(header.names[len(fields) :]) or any(field.strip() for field in fields[width:]):
            yield taken[0][0], text, RowError.wrong_width(len(fields), width)
        else:
            yield taken[0][0], text, fields


def cells_of(run: Sequence[Record], places: Mapping[str, int], names: Sequence[str]) -> Cells:
    """Of records whose value is a list of fields, or a `RowError`."""
    blank = [None] * len(names)
    rows = [blank if isinstance(fields, RowError) else fields for _, _, fields in run]
    return Cells(
        {name: strings([row[place] for row in rows]) for name, place in places.items()},
        [line for line, _, _ in run],
        strings([text for _, text, _ in run]),
        [str(fields) if isinstance(fields, RowError) else None for _, _, fields in run],
        {name: names[place] for name, place in places.items()},
    )
