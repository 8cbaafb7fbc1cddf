"""The one table of the pages. The service sorts, filters and pages it, so it works without scripts.

Its state is in the address, as `NAME.sort`, `NAME.find` and `NAME.page`. An export has every row, and a script that
does the same in the browser.

Work on every row uses `map`, since in a page each call from Python passes the check that pauses it for predictions.
"""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import repeat
from string import digits
from typing import Any

from jobcast.reports.shell import Shell

PAGE_ROWS = 50
# A table with fewer rows is read at a glance, and has no filter.
FILTERED_FROM_ROWS = 12

_NUMBER_FORMATS = ("count", "bytes", "duration", "percent", "share", "chance")


@dataclass(frozen=True)
class Column:
    """`key` is the rows' item or attribute that it sorts by, and that it shows unless `show` makes the cell.

    `format` names a filter of the templates. A `number` is set to the right. A `wide` cell holds sentences.
    """

    key: str
    label: str
    format: str | None = None
    show: Callable[[Any], str] | None = None
    number: bool | None = None
    wide: bool = False
    sortable: bool = True

    @property
    def is_number(self) -> bool:
        return self.format in _NUMBER_FORMATS if self.number is None else self.number

    @property
    def style(self) -> str:
        return "number" if self.is_number else "wide" if self.wide else ""

    def value(self, row: Any) -> Any:
        return self.values([row])[0]

    def values(self, rows: Sequence[Any]) -> list[Any]:
        """None for what is unknown. The rows are all of one kind."""
        get: Any = dict.get if rows and isinstance(rows[0], dict) else getattr
        values = list(map(get, rows, repeat(self.key), repeat(None)))
        return [
            None if is_float and not -math.inf < value < math.inf else value
            for value, is_float in zip(values, map(isinstance, values, repeat(float)), strict=True)
        ]


class Table:
    """`rows` are those to show, of the `matching` ones among `total`. `sort` is a key, with `-` for descending."""

    def __init__(
        self,
        shell: Shell,
        name: str,
        rows: Iterable[Any],
        columns: Sequence[Column],
        sort: str = "",
        page_rows: int = PAGE_ROWS,
        has_filter: bool = True,
    ) -> None:
        self.name, self.columns, self.page_rows, self._shell = name, columns, page_rows, shell
        asked = shell.query.get(f"{name}.sort", "")
        by_key = {column.key: column for column in columns if column.sortable}
        self.sort = asked if asked.removeprefix("-") in by_key else sort
        self.find = shell.query.get(f"{name}.find", "").strip() if has_filter else ""
        every = list(rows)
        found = _filtered(every, columns, self.find) if self.find else every
        if column := by_key.get(self.sort.removeprefix("-")):
            found = _sorted(found, column, self.sort.startswith("-"))
        self.total, self.matching = len(every), len(found)
        self.has_filter = has_filter and (self.total >= FILTERED_FROM_ROWS or bool(self.find))
        self.pages = max(math.ceil(self.matching / page_rows), 1)
        number = shell.query.get(f"{name}.page", "")
        self.page = min(max(int(number), 1), self.pages) if number.isdecimal() and len(number) < 10 else 1
        self.first = (self.page - 1) * page_rows
        self.rows = found if shell.is_export else found[self.first : self.first + page_rows]

    def direction(self, column: Column) -> str | None:
        return {column.key: "ascending", f"-{column.key}": "descending"}.get(self.sort)

    def sort_url(self, column: Column) -> str:
        """Numbers begin with the largest. A second click turns the order round."""
        direction = self.direction(column)
        is_descending = direction == "ascending" if direction else column.is_number
        return self._url(sort=f"-{column.key}" if is_descending else column.key, page=None)

    def page_url(self, page: int) -> str:
        return self._url(page=page if page > 1 else None)

    @property
    def unfiltered_url(self) -> str:
        return self._url(find=None, page=None)

    @property
    def kept(self) -> Mapping[str, str]:
        """The parameters that the filter's form must send again."""
        own = f"{self.name}.find", f"{self.name}.page"
        return {name: value for name, value in self._shell.query.items() if name not in own}

    def _url(self, **changes: object) -> str:
        named = {f"{self.name}.{name}": value for name, value in changes.items()}
        return f"{self._shell.here(named)}#{self.name}"


def _filtered(rows: list[Any], columns: Sequence[Column], find: str) -> list[Any]:
    """The rows with a text that is exactly this, or else those with one that holds it. So user1 is not user10."""
    wanted, exact, partly = find.casefold(), set[int](), set[int]()
    for column in (each for each in columns if not each.is_number):
        for place, text in enumerate(column.values(rows)):
            if isinstance(text, str) and wanted in (folded := text.casefold()):
                (exact if folded == wanted else partly).add(place)
    return [rows[place] for place in sorted(exact or partly)]


def _sorted(rows: list[Any], column: Column, is_descending: bool) -> list[Any]:
    """What is unknown comes last, either way."""
    keys = column.values(rows)
    if isinstance(next((key for key in keys if key is not None), None), str):
        natural = _natural(list({*keys} - {None}))
        keys = list(map(natural.get, keys))
    known = [place for place, key in enumerate(keys) if key is not None]
    known.sort(key=keys.__getitem__, reverse=is_descending)
    return [rows[place] for place in known] + [
        row for row, key in zip(rows, keys, strict=True) if key is None
    ]


def _natural(texts: list[str]) -> dict[str, str]:
    """A key for each, which puts job 9 before job 10, task 7_9 before 7_10, and user2 before user10."""
    folded = list(map(str.casefold, texts))
    stems = list(map(str.rstrip, folded, repeat(digits)))
    middles = list(map(str.lstrip, stems, repeat(digits)))
    firsts, lasts = map(str.removesuffix, stems, middles), map(str.removeprefix, folded, stems)
    return {
        text: f"{first and f'{first:0>20}'}{middle}{last:0>20}"
        for text, first, middle, last in zip(texts, firsts, middles, lasts, strict=True)
    }
