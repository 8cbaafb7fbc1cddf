import pytest
from hypothesis import given
from hypothesis import strategies as st

from jobcast.ingest.logs.slurm import multiline
from jobcast.ingest.logs.slurm.layout import Layout
from jobcast.ingest.logs.slurm.multiline import Piece
from jobcast.ingest.parsing.delimited import Header


def layout(*names):
    return Layout(Header(list(names), "|"), names.index("JobID"))


NAME_FIRST = layout("JobName", "JobID", "State", "End")
NAME_IN_MIDDLE = layout("JobID", "State", "JobName", "End")
NAME_LAST = layout("JobID", "State", "End", "JobName")


def joined_name(parser, layout, lines):
    pieces = [Piece(number, line, layout.align(line)) for number, line in enumerate(lines, 1)]
    if (found := parser(layout, pieces, 0)) is None:
        return None
    row, taken = found
    assert row.text == "\n".join(lines[:taken])
    return row.fields[layout.names.index("JobName")]


@pytest.mark.parametrize(
    ("lines", "name"),
    [
        (["7|FAILED|a", "b|5", "c|6"], "a\nb"),
        (["7|FAILED|a", "", "b|c|5"], "a\n\nb|c"),
        (["7|FAILED|a|5", "b|5"], None),
        (["7|FAILED|a", "8|FAILED|b|5"], None),
        (["7|FAILED|a", "8|FAILED|b", "c|5"], None),
        (["7|FAILED|a", "b"], None),
        (["words", "b|5"], None),
    ],
)
def test_a_newline_in_the_middle(lines, name):
    assert joined_name(multiline.newline_in_middle, NAME_IN_MIDDLE, lines) == name


@pytest.mark.parametrize(
    ("lines", "name"),
    [
        (["7|FAILED|5|a", "b", "8|FAILED|5|c"], "a\nb"),
        (["7|FAILED|5|a", "", "b|c", "", "# end"], "a\n\nb|c"),
        (["7|FAILED|5|a", "", "# end"], None),
        (["7|FAILED|5|a", "8|FAILED|5"], None),
        (["7|FAILED|5|a", "JobID|State|End|JobName"], None),
        (["words", "b"], None),
    ],
)
def test_a_newline_in_the_last_column(lines, name):
    assert joined_name(multiline.newline_in_last_column, NAME_LAST, lines) == name


@pytest.mark.parametrize(
    ("layout", "lines", "name"),
    [
        (NAME_FIRST, ["a", "b|7|FAILED|5"], "a\nb"),
        (NAME_FIRST, ["a|b", "", "c|7|FAILED|5"], "a|b\n\nc"),
        (NAME_FIRST, ["# title", "b|7|FAILED|5"], None),
        (NAME_FIRST, ["a|7|FAILED|5", "b|8|FAILED|5"], None),
        (NAME_FIRST, ["a", "b"], None),
        (NAME_LAST, ["a", "7|FAILED|5|b"], None),
    ],
)
def test_a_newline_in_the_first_column(layout, lines, name):
    assert joined_name(multiline.newline_in_first_column, layout, lines) == name


@pytest.mark.parametrize("layout", [NAME_FIRST, NAME_IN_MIDDLE, NAME_LAST])
@given(st.lists(st.lists(st.sampled_from(["7", "FAILED", "a", "", "#"]), max_size=5).map("|".join)))
def test_no_line_is_lost_or_repeated(layout, lines):
    pieces = multiline.join_lines(layout, 3, lines)
    found = [entry for piece in pieces for entry in enumerate(piece.text.split("\n"), piece.line)]
    assert found == list(enumerate(lines, 3))
