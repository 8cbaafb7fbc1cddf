"""The job table and SWF, and the values and times that they share with other readers."""

import math
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pandas.testing import assert_frame_equal

from jobcast.errors import InputError
from jobcast.ingest import read_jobs
from jobcast.ingest.batches import RowError
from jobcast.ingest.parsing import values
from jobcast.ingest.parsing.cells import strings
from jobcast.ingest.writing import write_jobs
from jobcast.jobs import job_table
from support.inputs import GIB, MIB, T0, has, read, table_csv


@pytest.mark.parametrize(
    "spelt",
    [
        *(
            "2023-11-14T22:13:20Z",
            "2023-11-14 23:13:20",
            "2023-11-14T17:13:20.000-05:00",
            "2023/11/14 23:13:20",
        ),
        *(
            "14/11/2023 23:13:20",
            "11/14/23 11:13:20 PM",
            "14.11.2023 23:13:20",
            "20231114T221320Z",
            "20231114231320",
        ),
        *("Tue Nov 14 23:13:20 2023", "14-Nov-2023 23:13:20", "Nov 14, 2023 10:13:20 PM UTC"),
        *("Tue Nov 14 23:13:20 CET 2023", "2023-11-14 22:13:20 UTC", "1700000000", "1700000000000", "1.7e9"),
    ],
)
def test_spellings_of_one_moment(spelt):
    has(read(table_csv({"job_id": 1, "submit": spelt}), timezone="Europe/Paris").job, submit=T0)


@pytest.mark.parametrize(
    "spelt", ["2023-02-30T00:00:00", "2023-11-14T25:00:00", "Nov 14", "soon", "9999-01-01", "1e99"]
)
def test_what_is_no_time_is_a_fault(spelt):
    assert read(table_csv({"job_id": 1, "submit": spelt})).faults == {2: f"submit {spelt!r} is not a time"}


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


@given(
    st.integers(1_672_531_200, 1_704_067_200),
    st.sampled_from(["Europe/Dublin", "America/New_York", "Australia/Lord_Howe"]),
)
def test_a_local_time_reads_as_zoneinfo_has_it(moment, zone):
    local = datetime.fromtimestamp(moment, ZoneInfo(zone)).replace(fold=0)
    job = read(f"job_id,submit\n1,{local:%Y-%m-%d %H:%M:%S}\n", timezone=zone).job
    assert job["submit"] == local.astimezone(UTC).timestamp()


@given(st.text("0123456789:-. KMGbiw", min_size=1, max_size=9))
def test_each_column_parser_agrees_with_its_single_twin(spelt):
    for column, single in ((values.sizes, values.size), (values.durations, values.duration)):
        try:
            expected = single(spelt)
        except RowError:
            expected = math.nan
        assert column(strings([spelt]))[0] == pytest.approx(expected, nan_ok=True)


def test_a_sheet_with_a_title_loose_headings_and_blank_rows():
    content = "sep=;\nJobs of May;;\n;;\n Job ID ;SUBMIT;User;State;Interactive;\n"
    content += "1;2024-05-01;NA;Canceled;yes;\n;;;;;\n\n"
    has(read(content).job, job_id="1", user="NA", state="cancelled", interactive=1)


def test_a_bad_row_has_its_line_and_spoils_no_other():
    rows = ['1,5,"two\nlines",2', '2,5,"open,2', "3,5,a,many", "4,5", "5,5,b,2"]
    result = read("\n".join(["job_id,submit,script,cpus", *rows, ""]))
    assert list(result.jobs) == ["1", "5"]
    assert result.faults == {
        4: "a quote is not closed, or has text after it",
        5: "cpus 'many' is not a number",
        6: "has 2 fields, not 4",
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


@pytest.mark.parametrize("name", ["a.csv", "a.csv.zst", "a.jsonl.gz", "a.json", "a.parquet"])
def test_what_is_written_reads_back(tmp_path, name):
    texts = ["=1+1", "'=x", "-5", 'a,"b"\nc', "é", "007", " padded "]
    jobs = job_table(
        [
            {
                "job_id": f"0{n}",
                "submit": T0 + n + 0.25,
                "name": text,
                "interactive": 1,
                "read_bytes": 2.0**60,
            }
            for n, text in enumerate(texts)
        ]
    )
    write_jobs(jobs, tmp_path / name)
    assert_frame_equal(read_jobs(tmp_path / name), jobs, check_exact=True)
    if name == "a.csv":
        assert pd.read_csv(tmp_path / name)["name"].tolist()[:3] == ["'=1+1", "''=x", "'-5"]


SWF_HEADER = (
    "; UnixStartTime: 1700000000\n; MaxProcs: 64\n; Queue: 0 interactive\n; Queue: 2 - Besteffort jobs\n"
)


def swf(number, wait=5, status=1, queue=0, runtime=60):
    return f" {number} 10 {wait} {runtime} 4 30.5 1024 2 90 512 {status} 3 4 5 {queue} -1 -1 -1\n"


def test_swf_values():
    jobs = read(SWF_HEADER + swf(1) + swf(2, wait=-1, status=5, queue=2)).jobs
    has(jobs["1"], submit=T0 + 10, start=T0 + 15, end=T0 + 75, cpus=2, allocated_cpus=4, cpu_seconds=122)
    has(jobs["1"], mem_avg_bytes=4 * MIB, requested_memory_bytes=MIB, user="3", account="4", name="5")
    has(jobs["1"], queue="interactive", interactive=1, besteffort=0, dependency=None)
    has(jobs["2"], start=None, end=None, state="cancelled", interactive=0, besteffort=1)


def test_an_swf_log_with_no_waits_takes_them_as_zero_and_says_so():
    result = read(SWF_HEADER + swf(1, wait=-1))
    has(result.job, start=T0 + 10)
    assert "no waits" in result.notes[0]


def test_parts_of_an_swf_job_are_not_jobs():
    result = read(
        SWF_HEADER + swf(1, status=2, runtime=9) + swf(1) + swf(1, status=3, runtime=51) + swf(2, status=2)
    )
    assert result.table[["job_id", "end"]].to_numpy().tolist() == [["1", T0 + 75], ["2", T0 + 75]]
    assert len(result.batches[0].folded) == 2
