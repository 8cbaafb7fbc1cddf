"""Numbers and text as schedulers write them: a column at a time, and one by one.

The column parsers give NaN for what they cannot read. The single ones raise `RowError`.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from jobcast.ingest.batches import RowError
from jobcast.jobs import Floats, Mask
from jobcast.text import storable

Parser = Callable[[pa.Array], Floats]

UNKNOWN_WORDS = (
    *("", "-", "--", "?", "na", "n/a", "#n/a", "nan", "nat", "null", "(null)", "\\n", "none", "unknown"),
    *("unlimited", "infinite", "partition_limit", "not_set", "invalid"),
)

DECIMAL = r"[0-9]+(?:\.[0-9]*)?"
_NUMBER = rf"^[+-]?(?:{DECIMAL}|\.[0-9]+)(?:[eE][+-]?[0-9]{{1,2}})?$"


def matches(values: pa.Array, pattern: str) -> Mask:
    return np.asarray(pc.match_substring_regex(values, pattern).fill_null(False), dtype=bool)


def captured(values: pa.Array, pattern: str) -> dict[str, pa.Array]:
    """Each named group, null where the pattern does not match."""
    found = pc.extract_regex(values, pattern)
    return dict(zip(found.type.names, found.flatten(), strict=True))


def floats(digits: pa.Array) -> Floats:
    """Of text already known to be a number. Empty is 0, and null is NaN."""
    empty = pc.equal(digits, "")
    filled = pc.if_else(empty, "0", digits) if empty.true_count else digits
    return np.array(filled.cast(pa.float64()).to_numpy(zero_copy_only=False), dtype=np.float64)


def numbers(values: pa.Array, pattern: str = _NUMBER) -> Floats:
    """Of the values that match `pattern`, as plain digits must."""
    digits = pc.ascii_is_decimal(values)
    if not digits.false_count:
        return floats(values)
    fitting = np.array(digits.fill_null(False))
    others = np.flatnonzero(~fitting)
    fitting[others] = matches(values.take(others), pattern)
    return floats(pc.if_else(fitting, values, None))


def is_unknown(value: Any) -> bool:
    return value is None or (isinstance(value, str) and value.strip().lower() in UNKNOWN_WORDS)


def number(value: Any) -> float:
    if is_unknown(value):
        return math.nan
    try:
        return float(value)
    except (TypeError, ValueError):
        raise RowError.is_not(value, "a number") from None


def positive(value: Any) -> float:
    """For fields in which 0 or -1 stands for unknown."""
    amount = number(value)
    return amount if amount > 0 else math.nan


def text(value: Any) -> str | None:
    if value is None or value == "":
        return None
    if isinstance(value, dict | list):
        raise RowError(f"{str(value)[:60]} is not text")
    whole = isinstance(value, float) and value.is_integer()
    return storable(str(int(value) if whole else value))
