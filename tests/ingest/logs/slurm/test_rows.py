import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from jobcast.errors import InputError
from jobcast.ingest.logs.slurm.layout import Layout
from jobcast.ingest.logs.slurm.rows import RowSplitter, split_damaged
from jobcast.ingest.parsing.delimited import Header, cells_of
from support.inputs import T0, has, read, sacct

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


@given(
    st.lists(st.tuples(NAMES | st.just("plain"), st.sampled_from([4, 4, 4, 4, 3, 1])), max_size=12),
    st.permutations(["JobID", "State", "JobName", "Submit"]),
    st.sampled_from(["|", "\x1f", "^|^", "||", "§"]),
)
def test_splitting_in_bulk_gives_what_parsing_every_line_gives(rows, order, delimiter):
    lines = [delimiter.join(order)]
    for number, (name, width) in enumerate(rows, 100):
        values = {"JobID": str(number), "State": "FAILED", "Submit": str(T0), "JobName": name}
        lines += delimiter.join(values[column] for column in order[:width]).split("\n")
    places = {name.lower(): place for place, name in enumerate(order)}
    splitter = RowSplitter(Header(order, delimiter, 1), places, list(places))
    found = splitter.split(1, "\n".join([*lines, ""]), None)
    expected = cells_of(list(splitter._records(2, lines[1:], None)), places, order)
    assert found.lines.tolist() == expected.lines.tolist()
    assert found.faults.tolist() == expected.faults.tolist()
    assert found.texts.equals(expected.texts)
    for name in places:
        assert found.raw(name).to_pylist() == expected.raw(name).to_pylist()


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


_ORDERS = st.permutations(["JobID", "User", "State", "Submit", "End", "JobName", "WorkDir", "Partition"])


@settings(max_examples=60)
@given(_ORDERS, st.lists(st.tuples(st.integers(0, 5), st.booleans()), min_size=2, max_size=4), st.booleans())
def test_mending_a_row_never_swallows_another_job(order, damage, trailing):
    """Rows lose fields at their end, or the newline between them. Each must be read alone or be reported."""
    text, lines = "|".join(order) + ("|" if trailing else ""), []
    for number, (lost, glued) in enumerate(damage):
        row = {"JobID": 900 + number, "User": "ann", "State": "FAILED", "Submit": T0, "End": T0 + 9}
        row |= {"JobName": "run", "WorkDir": "/w", "Partition": "cpu"}
        fields = [str(row[name]) for name in order][: len(order) - lost]
        text += ("" if glued and not lost and lines and len(lines[-1]) == len(order) else "\n") + "|".join(
            fields
        )
        lines.append(fields)
    result = read(text + "\n")
    reported = "\n".join(result.rows.dropna(subset="fault")["text"])
    for number, fields in enumerate(lines, 900):
        assert str(number) in result.jobs or str(number) in reported or str(number) not in fields
    for job in result.jobs.values():
        assert str(T0) not in job.get("name", "") + job.get("workdir", "")


@pytest.mark.parametrize(
    "message",
    [
        "sacct: error: Problem talking to the database: Connection refused",
        "slurm_load_jobs error: Socket timed out on send/recv operation",
        "Connection to login1 closed by remote host.",
        "Killed",
        "[ann@login1 ~]$ ",
        "(base) ann@login1:~$ exit",
        "srun: error: Unable to allocate resources",
        "error: slurmdbd: Getting response to message type: DBD_GET_JOBS_COND",
        "/bin/sh: line 1: 123 Killed sacct",
        "Timeout, server login1 not responding.",
        "real\t0m1.204s",
        "^C",
    ],
)
@pytest.mark.parametrize("place", [0, 2, 3])
def test_a_message_is_reported_wherever_it_is(message, place):
    lines = ["JobID|Submit|JobName", f"1|{T0}|a", f"2|{T0}|b"]
    result = read("\n".join([*lines[:place], message, *lines[place:], ""]))
    assert result.table["name"].tolist() == ["a", "b"]
    assert repr(message) in result.faults[place + 1]


def test_a_listing_that_broke_off_is_not_the_whole_queue():
    result = read(f"JOBID|ST|SUBMIT_TIME|NAME\n1|PD|{T0}|a|b\nsqueue: error: Socket timed out\n")
    has(result.jobs["1"], name="a|b")
    assert result.batches[0].listing is None


def test_rows_may_end_in_a_delimiter_that_the_header_lacks():
    result = read(f"JobID|Submit|JobName|Partition\n1|{T0}|a|cpu|\n2|{T0}|b|gpu|\n")
    assert result.table[["name", "queue"]].to_numpy().tolist() == [["a", "cpu"], ["b", "gpu"]]


@pytest.mark.parametrize("cut", ["102", "102|bo", "2|bo"])
@pytest.mark.parametrize("after", ["", "\n", f"\n103|cy|{T0}|c\n"])
def test_a_row_that_broke_off_after_its_id_is_no_part_of_the_name_before_it(cut, after):
    result = read(f"JobID|User|Submit|JobName\n101|ann|{T0}|a\n{cut}{after}")
    has(result.jobs["101"], name="a")
    assert list(result.faults) == [3]


def test_a_message_in_the_middle_of_a_name_is_reported():
    result = read(f"JobID|Submit|JobName\n1|{T0}|mesacct: error: slurmdbd has gone\nsh\n")
    assert "slurmdbd has gone" in result.faults[2]


def test_squeues_header_may_be_in_lower_case_if_it_leaves_no_doubt():
    has(
        read(f"jobid|st|submit_time|time_limit\n1|PD|{T0}|5:00\n").job, state="pending", requested_seconds=300
    )
    with pytest.raises(InputError, match="has no"):
        read(f"jobid,state,submit_time,time_limit\n1,pending,{T0},300\n")
