import pytest

from jobcast.errors import InputError
from support.inputs import GIB, MIB, T0, has, read, table_csv


@pytest.mark.parametrize(
    ("row", "flag", "settings", "expected"),
    [
        ("1;01/02/2024;", "--date-format day-first", {"date_format": "day-first"}, {"submit": 1706745600}),
        (
            "1;01/02/2024;",
            "--date-format month-first",
            {"date_format": "month-first"},
            {"submit": 1704153600},
        ),
        ("1;01/02/2024;", "--date-format", {"date_format": "%m/%d/%Y"}, {"submit": 1704153600}),
        ("1;45323,5;", "--date-format spreadsheet", {"date_format": "spreadsheet"}, {"submit": 1706788800}),
        ("1;2024-02-01;1,250", "--decimal comma", {"decimal": "comma"}, {"cpu_seconds": 1.25}),
        ("1;2024-02-01;1.250", "--decimal comma", {"decimal": "comma"}, {"cpu_seconds": 1250}),
    ],
)
def test_what_is_ambiguous_names_the_flag_that_settles_it(row, flag, settings, expected):
    content = f"job_id;submit;cpu_seconds\n{row}\n"
    with pytest.raises(InputError, match=flag):
        read(content)
    has(read(content, **settings).job, **expected)


def test_other_rows_settle_what_one_alone_cannot():
    jobs = read("job_id;submit;cpu_seconds\n1;01/02/2024;1.250\n2;13/02/2024;1 234,5\n").jobs
    has(jobs["1"], submit=1706745600, cpu_seconds=1250)
    has(jobs["2"], cpu_seconds=1234.5)


def test_a_sheet_with_a_title_loose_headings_and_blank_rows():
    content = "sep=;\nJobs of May;;\n;;\n Job ID ;SUBMIT;User;State;Interactive;\n"
    content += "1;2024-05-01;NA;Canceled;yes;\n;;;;;\n\n"
    has(read(content).job, job_id="1", user="NA", state="cancelled", interactive=1)


def test_a_bad_row_has_its_line_and_affects_no_other():
    rows = ['1,5,"two\nlines",2', '2,5,"open,2', "3,5,a,many", "4,5", "5,5,b,2"]
    result = read("\n".join(["job_id,submit,script,cpus", *rows, ""]))
    assert list(result.jobs) == ["1", "5"]
    assert result.faults == {
        4: "a quote is not closed, or has text after it",
        5: "cpus 'many' is not a number",
        6: "the row has 2 fields, not 4",
    }


def test_a_sites_own_columns():
    content = "JobID,Queued,Waited,Ran,Peak,Limit,How,Partition\n7,1700000000,10,00:01:00,2,1G,OK,p\n"
    mapping = {"submit": "queued", "wait_seconds": "Waited", "runtime_seconds": "Ran", "state": "How"}
    mapping |= {"mem_max_bytes": "Peak:MB", "requested_memory_bytes": "Limit"}
    result = read(content, mapping=mapping, states={"ok": "completed"})
    has(
        result.job,
        start=T0 + 10,
        end=T0 + 70,
        mem_max_bytes=2 * MIB,
        requested_memory_bytes=GIB,
        state="completed",
    )
    assert "Partition" in result.notes[0]
    with pytest.raises(InputError, match="no column 'Nope'"):
        read("job_id,submit\n1,5\n", mapping={"user": "Nope"})
    has(read("7.0,5\n", columns=["job_id", "submit"]).job, job_id="7", submit=5)


def test_suspended_time_lengthens_a_job_and_one_nodes_peak_is_the_jobs():
    job = {"job_id": 1, "submit": T0, "start": T0, "runtime_seconds": 60, "suspended_seconds": 40}
    job |= {"nodes": 1, "mem_max_bytes": 9}
    has(read(table_csv(job)).job, end=T0 + 100, mem_max_node_bytes=9)
    has(read(table_csv(job | {"nodes": 2})).job, mem_max_node_bytes=None)
    has(read(table_csv(job | {"mem_max_node_bytes": ""})).job, mem_max_node_bytes=None)
