"""Durations. Schedulers share one grammar, but differ on what `90` or `2:30` means: that is their dialect."""

import math
import re
from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from jobcast.ingest.batches import RowError
from jobcast.ingest.parsing.values import DECIMAL, floats, is_unknown, matches
from jobcast.jobs import Floats

# For each set of the grammar's fields that may be present, the seconds that each of them counts.
Dialect = Mapping[tuple[str, ...], tuple[int, ...]]

_GRAMMAR = re.compile(
    r"^(?:(?P<days>[0-9]+)(?:-| days?,? ))?"
    rf"(?:(?:(?:(?P<a>[0-9]+):)?(?P<b>[0-9]+):)?(?P<c>[0-9]+):)?(?P<d>{DECIMAL})$"
)
_SECONDS = {"D": 86_400, "H": 3600, "M": 60, "S": 1}


def _dialect(*forms: str) -> Dialect:
    dialect = {}
    for form in forms:
        fields = tuple("abcd"[-1 - form.count(":") :])
        units = tuple(_SECONDS[letter] for letter in form[::2])
        dialect[("days", *fields) if "-" in form else fields] = units
    return dialect


_WITH_DAYS = "D-H", "D-H:M", "D-H:M:S"

# What logs and tables hold, and then what each scheduler takes as a time limit.
LOGGED = _dialect("S", "M:S", "H:M:S", *_WITH_DAYS)
SLURM = _dialect("M", "M:S", "H:M:S", *_WITH_DAYS)
PBS = _dialect("S", "M:S", "H:M:S", "D:H:M:S")
OAR = _dialect("H", "H:M", "H:M:S")
LSF = _dialect("M", "H:M")


def duration(value: Any, dialect: Dialect = LOGGED) -> float:
    """Seconds, or NaN for a word that says unknown. Raises `RowError` for anything else."""
    if is_unknown(value):
        return math.nan
    found = _GRAMMAR.fullmatch(str(value).strip())
    fields = {name: digits for name, digits in found.groupdict().items() if digits} if found else {}
    if (units := dialect.get(tuple(fields))) is None:
        raise RowError.is_not(value, "a duration")
    return sum(float(digits) * unit for digits, unit in zip(fields.values(), units, strict=True))


def durations(values: pa.Array, dialect: Dialect = LOGGED) -> Floats:
    """The same for a column of trimmed text, with NaN for what cannot be read."""
    rows = np.flatnonzero(matches(values, _GRAMMAR.pattern))
    plain = values.take(rows)
    if pc.match_substring(plain, " ").true_count:
        plain = pc.replace_substring_regex(plain, " days?,? ", "-")
    has_days = np.asarray(pc.match_substring(plain, "-"))
    fields = pc.split_pattern(pc.replace_substring(plain, "-", ":"), ":")
    counts, offsets = floats(fields.values), fields.offsets.to_numpy()
    seconds = np.full(len(values), np.nan)
    for names, units in dialect.items():
        fitting = (np.diff(offsets) == len(names)) & (has_days == ("days" in names))
        first = offsets[:-1][fitting]
        seconds[rows[fitting]] = sum(counts[first + place] * unit for place, unit in enumerate(units))
    return seconds
