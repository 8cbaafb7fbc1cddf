"""Cuts pieces out of text by their places in its bytes, which is many times quicker than a pattern's groups."""

import numpy as np
import numpy.typing as npt
import pyarrow as pa
import pyarrow.compute as pc

from jobcast.jobs import Mask, Rows

Places = npt.NDArray[np.int32] | Rows


def cut(data: pa.Buffer, begin: Places, end: Places, known: Mask) -> pa.Array:
    """The UTF-8 text of spans that are in order and do not overlap. Null where not `known`."""
    if not known.any():
        return pa.nulls(len(known), pa.large_string())
    # The spans and the gaps between them are a column of text as they stand.
    offsets = np.empty(2 * len(begin), dtype=np.int64)
    offsets[0::2], offsets[1::2] = begin, end
    pieces = pa.Array.from_buffers(pa.large_string(), len(offsets) - 1, [None, pa.py_buffer(offsets), data])
    return pieces.take(pa.array(np.arange(0, len(offsets), 2), mask=None if known.all() else ~known))


def position(values: pa.Array, mark: str) -> Rows:
    """The byte at which `mark` first comes in each value, or -1."""
    return np.asarray(pc.find_substring(values, mark).fill_null(-1), dtype=np.int64)


def before(values: pa.Array, mark: str) -> pa.Array:
    """Each value up to its first `mark`, or all of it."""
    data, begin, end = _spans(values)
    at = position(values, mark)
    return cut(data, begin, np.where(at < 0, end, begin + at), np.asarray(values.is_valid()))


def after(values: pa.Array, mark: str) -> pa.Array:
    """What follows each value's first `mark`, or all of it."""
    data, begin, end = _spans(values)
    at = position(values, mark)
    return cut(data, np.where(at < 0, begin, begin + at + len(mark)), end, np.asarray(values.is_valid()))


def listed_value(lists: pa.Array, name: str) -> pa.Array:
    """The first value of `name` in each list such as `cpu=2,mem=1G`, or null."""
    data, begin, end = _spans(lists)
    is_first = np.asarray(pc.starts_with(lists, f"{name}=").fill_null(False))
    at = position(lists, f",{name}=")
    found = is_first | (at >= 0)
    skipped = np.where(is_first, 0, at + 1) + len(name) + 1
    return before(cut(data, np.where(found, begin + skipped, end), end, found), ",")


def _spans(values: pa.Array) -> tuple[pa.Buffer, Rows, Rows]:
    values = values.cast(pa.large_string())
    _, offsets, data = values.buffers()
    edges = np.frombuffer(offsets, np.int64, len(values) + 1, 8 * values.offset)
    return data, edges[:-1], edges[1:]
