"""What sacct prints for people: a line of dashes shows each column's width, and `+` ends a value that is cut."""

import re
from collections.abc import Iterator
from typing import Self

from jobcast.ingest.batches import Record, RowError
from jobcast.ingest.logs.slurm.messages import message_in
from jobcast.ingest.parsing.delimited import plain_name
from jobcast.ingest.source import Source


class FixedWidth:
    def __init__(self, source: Source, rule_line: int) -> None:
        self._source, self._rule_line = source, rule_line
        self._headings = [_spaced(line).rstrip() for line in source.head_lines[rule_line - 2 : rule_line]]
        self._spans = [dashes.span() for dashes in re.finditer("-+", self._headings[1])]
        self.names = [self._headings[0][begin:end].strip() for begin, end in self._spans]

    @classmethod
    def of(cls, source: Source) -> Self | None:
        lines = [_spaced(line) for line in source.head_lines[:10]]
        rules = (at for at, line in enumerate(lines[1:], 2) if re.fullmatch(r" *-+( -+)+ *", line))
        return next((cls(source, at) for at in rules if re.fullmatch(r"[\w +]+", lines[at - 2])), None)

    def records(self) -> Iterator[Record]:
        for number, line in self._source.lines():
            if message := message_in(line):
                yield number, line, message
            elif number > self._rule_line and line.strip() and _spaced(line).rstrip() not in self._headings:
                yield number, line, self._fields(line)

    def _fields(self, line: str) -> list[str | None] | RowError:
        # sacct pads to a number of bytes. Text that was saved in another encoding is aligned by characters.
        spaced = _spaced(line)
        readings = [("utf-8", each.encode().decode("latin-1")) for each in (spaced, line)]
        for encoding, text in (*readings, (None, spaced)):
            gaps = "".join(text[end : end + 1] for _, end in self._spans) + text[self._spans[-1][1] :]
            if not (text[: self._spans[0][0]] + gaps).strip(" "):
                cells = [text[begin:end] for begin, end in self._spans]
                if encoding:
                    cells = [cell.encode("latin-1").decode(encoding, "replace") for cell in cells]
                return self._whole_values(cells)
        return RowError("the row's values are not under the columns of the header")

    def _whole_values(self, cells: list[str]) -> list[str | None] | RowError:
        """A value that is cut is unknown, except a state or a step's name, whose beginning is enough."""
        values: list[str | None] = [cell.strip() for cell in cells]
        for place, (name, cell) in enumerate(zip(self.names, cells, strict=True)):
            column = plain_name(name)
            if not cell.endswith("+") or cell.startswith(" ") or column == "state":
                continue
            if column.startswith("jobid") and re.search(r"\.[a-z]", cell):
                continue
            if column in ("jobid", "submit", "start", "end"):
                return RowError(f"{name} {cell!r} is cut short. Export with --parsable2")
            values[place] = None
            self._source.findings.note(
                f"Some values of {name} were cut short, so they are unknown. Export with --parsable2."
            )
        return values


def _spaced(line: str) -> str:
    """A web page or a mail keeps a table's alignment with non-breaking spaces."""
    return line.replace("\N{NO-BREAK SPACE}", " ")
