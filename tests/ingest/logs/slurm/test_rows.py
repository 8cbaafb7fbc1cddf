import pytest
from hypothesis import given
from hypothesis import strategies as st

from jobcast.ingest.logs.slurm.layout import Layout
from jobcast.ingest.logs.slurm.rows import split_damaged
from jobcast.ingest.parsing.delimited import Header
from support.inputs import T0, read, sacct

NAMES = st.text("ab1 |\n\"'é,#", min_size=1, max_size=8).filter(
    lambda name: name.strip("|, \n") == name and "\n#" not in name
)


@given(
    st.lists(NAMES, min_size=1, max_size=3),
    st.permutations(["User", "State", "Submit", "End", "JobName", "ReqCPUS"]),
)
def test_no_name_loses_anything_wherever_its_column_is(names, order):
    usual = {"User": "ann", "State": "FAILED", "Submit": T0, "End": T0 + 9, "ReqCPUS": 2}
    rows = [[str(n), *(str(usual.get(column, name)) for column in order)] for n, name in enumerate(names)]
    result = read("".join("|".join(row) + "\n" for row in [["JobID", *order], *rows]))
    assert not result.faults
    assert result.table[["name", "user", "cpus"]].to_numpy().tolist() == [[name, "ann", 2] for name in names]


def test_a_name_with_a_newline_may_come_first():
    result = read(f"JobName|JobID|Submit|State\nplain|1|{T0}|PENDING\ntwo\nli|nes|2|{T0}|PENDING\n")
    assert result.table["name"].tolist() == ["plain", "two\nli|nes"]


def test_a_cut_row_is_reported_and_does_not_swallow_the_next():
    header, one, two, three = sacct({"JobID": 1}, {"JobID": 2}, {"JobID": 3}).splitlines()
    result = read("\n".join([header, one, two[:8], three, ""]))
    assert list(result.jobs) == ["1", "3"] and result.faults == {3: "the row has 3 fields, not 7"}


@pytest.mark.parametrize(
    ("line", "may_be_cut", "expected"),
    [
        ("7|odd!|5", False, "['7', 'odd!', '5']"),
        ("7|FAILED", False, "['7', 'FAILED', None]"),
        ("7|FAILED", True, "the row has 2 fields, not 3"),
        ("7|odd!", False, "the row has 2 fields, not 3"),
    ],
)
def test_a_damaged_row_keeps_its_fields_if_they_can_be_placed(line, may_be_cut, expected):
    layout = Layout(Header(["JobID", "State", "End"], "|"), id_place=0)
    assert str(split_damaged(layout, line, may_be_cut)) == expected
