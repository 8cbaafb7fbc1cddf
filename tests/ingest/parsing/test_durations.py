import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from jobcast.ingest.batches import RowError
from jobcast.ingest.parsing.cells import strings
from jobcast.ingest.parsing.durations import LOGGED, LSF, OAR, PBS, SLURM, duration, durations

DIALECTS = LOGGED, SLURM, PBS, OAR, LSF
BAD = None


def single(text, dialect):
    try:
        return duration(text, dialect)
    except RowError:
        return BAD


@pytest.mark.parametrize(
    ("text", "in_each_dialect"),
    [
        ("90", [90, 5400, 90, 324_000, 5400]),
        ("2:30", [150, 150, 150, 9000, 9000]),
        ("01:02.500", [62.5, 62.5, 62.5, 3750, 3750]),
        ("100:00:05", [360_005, 360_005, 360_005, 360_005, BAD]),
        ("1:00:00:05", [BAD, BAD, 86_405, BAD, BAD]),
        ("1-12", [129_600, 129_600, BAD, BAD, BAD]),
        ("1-12:30", [131_400, 131_400, BAD, BAD, BAD]),
        ("2-01:02:03", [176_523, 176_523, BAD, BAD, BAD]),
        ("2 days, 1:02:03", [176_523, 176_523, BAD, BAD, BAD]),
        *((text, [BAD] * 5) for text in ("soon", "-5", "1:", ":30", "1::3", "1.5:00", "1e3")),
    ],
)
def test_each_dialect(text, in_each_dialect):
    assert [single(text, dialect) for dialect in DIALECTS] == in_each_dialect


@pytest.mark.parametrize("word", [None, "", "UNLIMITED", "Partition_Limit"])
def test_a_word_for_unknown_is_no_error(word):
    assert math.isnan(duration(word))


PARTS = st.sampled_from(["0", "7", "59", "0:", "3:", "12:", "1-", "2 days ", ".", ".25", ":", "-", "x"])


@pytest.mark.parametrize("dialect", DIALECTS)
@given(st.lists(st.none() | st.lists(PARTS, max_size=5).map("".join).map(str.strip), max_size=30))
def test_a_column_reads_as_its_values_do_one_by_one(dialect, texts):
    expected = [math.nan if (found := single(text, dialect)) is BAD else found for text in texts]
    assert durations(strings(texts), dialect).tolist() == pytest.approx(expected, nan_ok=True)
