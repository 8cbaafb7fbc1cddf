import pytest

from jobcast.ingest.logs.slurm.layout import Layout
from jobcast.ingest.parsing.delimited import Header

LAYOUT = Layout(Header(["JobID", "State", "WorkDir", "JobName", "End"], "|"), id_place=0)


@pytest.mark.parametrize(
    ("text", "fields"),
    [
        ("7|FAILED|/w|run|5", ["7", "FAILED", "/w", "run", "5"]),
        ("7|FAILED|/w|a|b|5", ["7", "FAILED", "/w", "a|b", "5"]),
        ("7|FAILED|/w|a\nb|5", ["7", "FAILED", "/w", "a\nb", "5"]),
        ("7|FAILED|/w|5", None),
        ("7|failed!|/w|run|5", None),
        ("JobID|State|WorkDir|JobName|End", None),
    ],
)
def test_align(text, fields):
    assert LAYOUT.align(text) == fields


@pytest.mark.parametrize(
    ("line", "may", "surely"),
    [("7|FAILED|/w", True, True), ("7|FAI", True, False), ("words", True, False), ("a|b|c", False, False)],
)
def test_which_lines_start_a_row(line, may, surely):
    assert LAYOUT.may_start_row(line) == may
    assert LAYOUT.surely_starts_row(line) == surely
