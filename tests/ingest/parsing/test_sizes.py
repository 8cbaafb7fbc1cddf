import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from jobcast.ingest.batches import RowError
from jobcast.ingest.parsing.cells import strings
from jobcast.ingest.parsing.sizes import size, sizes
from support.inputs import GIB, MIB


@pytest.mark.parametrize(
    ("text", "bare_unit", "expected"),
    [
        ("512", 1, 512),
        ("512", MIB, 512 * MIB),
        ("512b", MIB, 512),
        ("62.50G", 1, 62.5 * GIB),
        ("4gb", MIB, 4 * GIB),
        ("4 GiB", 1, 4 * GIB),
        ("128kw", 1, MIB),
        ("2w", MIB, 16),
        ("0.1K", 1, 102),
    ],
)
def test_sizes(text, bare_unit, expected):
    assert size(text, bare_unit) == expected


@pytest.mark.parametrize("text", ["big", "-1G", "G", "4X", "4Gi", "1e3", "1,5G"])
def test_what_is_no_size(text):
    with pytest.raises(RowError, match="is not a size"):
        size(text)


def single(text, bare_unit):
    try:
        return size(text, bare_unit)
    except RowError:
        return math.nan


TEXTS = st.from_regex(r"[0-9]{0,4}(\.[0-9]{0,2})?( ?[kKmMGTpEx]?(b|B|iB|w|i)?)?", fullmatch=True).map(
    str.strip
)


@given(st.lists(st.none() | TEXTS, max_size=30), st.sampled_from([1, MIB]))
def test_a_column_reads_as_its_values_do_one_by_one(texts, bare_unit):
    expected = [single(text, bare_unit) for text in texts]
    assert sizes(strings(texts), bare_unit).tolist() == pytest.approx(expected, rel=0, nan_ok=True)
