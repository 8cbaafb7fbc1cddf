"""Sizes such as `62.50G`, `4gb` and `128kw`. Prefixes are powers of 1024, and a word (`w`) is 8 bytes."""

import math
import re
import string
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from jobcast.ingest.batches import RowError
from jobcast.ingest.parsing.values import DECIMAL, is_unknown, numbers
from jobcast.jobs import Floats

UNIT_BYTES = {
    prefix + suffix: 1024.0**power * factor
    for power, prefix in enumerate(["", *"kmgtpe"])
    for suffix, factor in {"": 1, "b": 1, "ib": 1, "w": 8}.items()
    if prefix or suffix
}

_GRAMMAR = re.compile(rf"^(?P<count>{DECIMAL}) *(?P<unit>[A-Za-z]*)$")


def size(value: Any, bare_unit: float = 1) -> float:
    """Bytes, or NaN for a word that says unknown. A number with no unit counts `bare_unit` bytes each."""
    if is_unknown(value):
        return math.nan
    found = _GRAMMAR.fullmatch(str(value).strip())
    unit = found and (UNIT_BYTES.get(found["unit"].lower()) if found["unit"] else bare_unit)
    if not found or not unit:
        raise RowError.is_not(value, "a size")
    return round(float(found["count"]) * unit, 0)


def sizes(values: pa.Array, bare_unit: float = 1) -> Floats:
    """The same for a column of trimmed text, with NaN for what cannot be read."""
    counts = numbers(pc.ascii_rtrim(values, f"{string.ascii_letters} "), f"^{DECIMAL}$")
    units = {"": bare_unit, **UNIT_BYTES}
    named = pc.ascii_lower(pc.ascii_ltrim(values, f"{string.digits}. "))
    places = pc.index_in(named, pa.array(list(units))).fill_null(-1).to_numpy()
    return np.asarray(np.round(counts * np.array([*units.values(), np.nan])[places]))
