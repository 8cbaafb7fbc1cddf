"""Numbers, sizes and durations as schedulers spell them: a column at a time, and one by one.

The column parsers give NaN for what they cannot read. The single ones raise `RowError`.
"""

import math
import re
from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from jobcast.ingest.batches import RowError
from jobcast.jobs import Floats, Mask

Parser = Callable[[pa.Array], Floats]

UNKNOWN_WORDS = (
    *("", "-", "--", "?", "na", "n/a", "#n/a", "nan", "nat", "null", "(null)", "\\n", "none", "unknown"),
    *("unlimited", "infinite", "partition_limit", "invalid"),
)

_DECIMAL = r"[0-9]+(?:\.[0-9]*)?"
_NUMBER = rf"^[+-]?(?:{_DECIMAL}|\.[0-9]+)(?:[eE][+-]?[0-9]{{1,2}})?$"
_SIZE = rf"(?i)^(?P<count>{_DECIMAL}) ?(?P<unit>[kmgtpe]?)(?P<word>i?b|w|)$"
_DURATION = (
    r"^(?:(?P<days>[0-9]+)(?:-| days?,? ))?(?:(?:(?P<hours>[0-9]+):)?(?P<minutes>[0-9]+):)?"
    rf"(?P<seconds>{_DECIMAL})$"
)
_PREFIXES = ["", "k", "m", "g", "t", "p", "e"]
_SECONDS = {"days": 86400, "hours": 3600, "minutes": 60, "seconds": 1}


def matches(values: pa.Array, pattern: str) -> Mask:
    return np.asarray(pc.match_substring_regex(values, pattern).fill_null(False), dtype=bool)


def captured(values: pa.Array, pattern: str) -> dict[str, pa.Array]:
    """Each named group, null where the pattern does not match."""
    found = pc.extract_regex(values, pattern)
    return dict(zip(found.type.names, found.flatten(), strict=True))


def floats(digits: pa.Array) -> Floats:
    """Of text already known to be a number. Empty is 0, and null is NaN."""
    filled = pc.if_else(pc.equal(digits, ""), "0", digits)
    return np.array(filled.cast(pa.float64()).to_numpy(zero_copy_only=False), dtype=np.float64)


def numbers(values: pa.Array) -> Floats:
    return floats(pc.if_else(matches(values, _NUMBER), values, None))


def sizes(values: pa.Array) -> Floats:
    """Bytes, from `62.50G` or `4gb`. Units are powers of 1024, and a word is 8 bytes."""
    parts = captured(values, _SIZE)
    power = pc.index_in(pc.ascii_lower(parts["unit"]), pa.array(_PREFIXES)).fill_null(0).to_numpy()
    word = np.where(matches(parts["word"], "^[wW]"), 8, 1)
    return np.asarray(np.round(floats(parts["count"]) * 1024.0**power * word))


def durations(values: pa.Array) -> Floats:
    """Seconds, from `[D-]HH:MM:SS`, `MM:SS.mmm` or bare seconds."""
    parts = captured(values, _DURATION)
    return np.asarray(sum(floats(parts[name]) * seconds for name, seconds in _SECONDS.items()))


def _is_unknown(value: Any) -> bool:
    return value is None or (isinstance(value, str) and value.strip().lower() in UNKNOWN_WORDS)


def number(value: Any) -> float:
    if _is_unknown(value):
        return math.nan
    try:
        return float(value)
    except (TypeError, ValueError):
        raise RowError(f"{str(value)[:60]!r} is not a number") from None


def positive(value: Any) -> float:
    """For fields in which 0 or -1 stands for unknown."""
    amount = number(value)
    return amount if amount > 0 else math.nan


def size(value: Any) -> float:
    if _is_unknown(value):
        return math.nan
    if not (parts := re.match(_SIZE, str(value))):
        raise RowError(f"{str(value)[:60]!r} is not a size")
    unit = 1024.0 ** _PREFIXES.index(parts["unit"].lower()) * (8 if parts["word"].lower() == "w" else 1)
    return float(round(float(parts["count"]) * unit))


def duration(value: Any) -> float:
    if _is_unknown(value):
        return math.nan
    if not (parts := re.match(_DURATION, str(value))):
        raise RowError(f"{str(value)[:60]!r} is not a duration")
    return sum(float(parts[name] or 0) * seconds for name, seconds in _SECONDS.items())


def text(value: Any) -> str | None:
    """JSON can spell a NUL or half a character, which no database takes."""
    if value is None or value == "":
        return None
    if isinstance(value, dict | list):
        raise RowError(f"{str(value)[:60]} is not text")
    whole = isinstance(value, float) and value.is_integer()
    spelt = str(int(value) if whole else value).replace("\0", "\N{REPLACEMENT CHARACTER}")
    return spelt if spelt.isascii() else spelt.encode(errors="replace").decode()
