"""Numbers as spreadsheets write them: with a decimal point or comma, and with thousands separators."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from jobcast.ingest.parsing.cells import Cells
from jobcast.ingest.parsing.values import matches
from jobcast.ingest.source import Source

DecimalMark = Literal["point", "comma"]

_SPACES = "[ '\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}\N{THIN SPACE}\N{RIGHT SINGLE QUOTATION MARK}]"


def decimal_mark(
    source: Source, cells: Cells, names: Sequence[str], delimiter: str, advice: str
) -> DecimalMark | None:
    """The mark that the numbers in these columns show, or None if no number depends on it.

    1,234 and 1.234 are each a thousand to some people and one to others. If the other numbers do not show
    which is meant, the file is refused with `advice`.
    """
    values = pa.concat_arrays([cells.distinct(name)[0] for name in names])
    points = matches(values, _only_with(r"\.", ",")).sum()
    commas = matches(values, _only_with(",", r"\.")).sum()
    if points != commas:
        return "point" if points > commas else "comma"
    ambiguous = r"^\s*[1-9]\d{0,2}" + ("[.,]" if delimiter == ";" else ",") + r"\d{3}\s*$"
    for name in names:
        for row in np.flatnonzero(matches(cells.raw(name), ambiguous))[:1]:
            raise source.error(
                f"cannot tell whether {name} {cells.raw(name)[row].as_py()} has decimals or thousands. {advice}",
                int(cells.lines[row]),
            )
    return None


def plain_numbers(values: pa.Array, mark: DecimalMark | None) -> pa.Array:
    """The same text with no thousands separators, and with a decimal point."""
    separator = r"\." if mark == "comma" else ","
    either = f"(?:{_SPACES}|{separator})"
    # Indian numbering has groups of two digits, but the last group always has three.
    grouped = matches(values, rf"^-?\d{{1,3}}({either}\d{{3}}|{separator}\d\d)*{either}\d{{3}}([.,]\d+)?$")
    plain = pc.if_else(grouped, pc.replace_substring_regex(values, either, ""), values)
    return pc.replace_substring(plain, ",", ".") if mark == "comma" else plain


def _only_with(decimal: str, separator: str) -> str:
    """Matches the numbers that make sense only with this decimal mark."""
    return "|".join(
        [
            rf"^-?\d+{decimal}(\d\d?|\d{{4,}}|\d+[eE][+-]?\d+)$",
            rf"^-?(0|\d{{4,}}){decimal}\d+$",
            rf"^-?\d+({separator}|{_SPACES})\d{{3}}{decimal}\d+$",
            rf"^-?\d+({separator}\d{{2,3}}){{2,}}({decimal}\d+)?$",
        ]
    )
