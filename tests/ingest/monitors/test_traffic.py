"""Tables of the file system's traffic, and saved answers of Prometheus."""

import io
import json
import os
import time

import numpy as np
import pandas as pd
import pytest

from jobcast.errors import InputError
from jobcast.pipeline.ingest.sources import ingest_sources
from jobcast.store.database import open_database
from jobcast.store.io_series import load_io_series
from support.inputs import range_answer, read, table_csv, traffic, write
from support.sites import configured

NOON = 1_715_947_200  # 2024-05-17T12:00:00Z
CLEAN = traffic(("2024-05-17T12:00:00Z", 1500000.5, 0), ("2024-05-17T12:01:00Z", 2048, 2e9))
FRAME = pd.read_csv(io.StringIO(CLEAN), parse_dates=["time"])
HEADER, _, BODY = CLEAN.partition("\n")
CLOCKS_BACK = 1_729_990_800  # 2024-10-27T01:00:00Z, when 03:00 in Paris became 02:00


def rows(content, **options):
    result = read(content, **options)
    assert not result.faults
    return (
        result.rows[["time", "read_bytes_per_second", "write_bytes_per_second"]]
        .fillna(-1)
        .to_numpy()
        .tolist()
    )


@pytest.mark.parametrize(
    ("content", "options"),
    [
        (CLEAN, {"format": "csv"}),
        (CLEAN, {"mapping": {"job_id": "Number"}, "columns": ["JobID", "Submit"]}),
        (BODY, {"columns": HEADER.split(",")}),
        (FRAME.to_csv(), {}),
        (FRAME.set_index("time").to_parquet(), {}),
        (FRAME.to_json(orient="records", lines=True, date_format="iso"), {}),
        (FRAME.to_json(orient="records", date_format="iso", indent=1), {}),
        (
            "Scratch\n\nTimestamp;Write bytes/s;Read bytes per second\n"
            "17.05.2024 14:00;0;1.500.000,5\n17.05.2024 14:01;2,00E+09;2.048\n",
            {"timezone": "Europe/Berlin"},
        ),
        (
            f'"Time","in","out"\n{NOON}000,1.5000005 MB/s,0 B/s\n{NOON + 60}000,2 KiB/s,2000\n',
            {"mapping": {"read_bytes_per_second": "in", "write_bytes_per_second": "out:MB"}},
        ),
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(content, options):
    expected = [[NOON, 1500000.5, 0], [NOON + 60, 2048, 2e9]]
    assert np.array(rows(content, **options)) == pytest.approx(np.array(expected), rel=1e-12)


def test_a_rounding_error_below_zero_is_an_idle_minute():
    assert rows(traffic((NOON, -3.2e-7, 0.25))) == [[NOON, 0, 0.25]]


def test_a_job_table_stays_one_and_ignores_the_mapping_of_traffic():
    jobs = table_csv({"job_id": 1, "submit": NOON, "time": 5, "read_bytes_per_second": 2})
    assert read(jobs, mapping={"write_bytes_per_second": "out"}).job["job_id"] == "1"


def test_a_job_table_with_rates_stays_one_if_its_ids_are_mapped():
    jobs = pd.DataFrame({"number": ["1"], "time": NOON, "read_bytes_per_second": 2})
    mapping = {"job_id": "number", "submit": "time"}
    assert read(jobs.to_parquet(), mapping=mapping).job["job_id"] == "1"
    assert read(jobs.to_csv(index=False), mapping=mapping, format="csv").job["job_id"] == "1"


def test_a_script_that_prints_the_header_stays_a_script():
    assert read(f"Batch Script for 1\n{'-' * 80}\n#!/bin/sh\necho {HEADER}\n").format == "scripts"


@pytest.mark.parametrize(
    ("content", "options", "cause"),
    [
        ("when,read_bytes_per_second\n1,2\n", {}, "no column 'time'.*--map time=COLUMN"),
        ("time,in,out\n1,2,3\n", {}, "traffic needs the columns time,read_bytes_per_second"),
        ("time,in,out\n1,2,3\n", {"format": "traffic"}, "no header row like.*--map"),
        (f"{HEADER},time\n1,2,3,4\n", {}, "more than one column named 'time'"),
        (f'{HEADER}\n{NOON},"1,234",0\n', {}, "line 2.*--decimal"),
        (range_answer(({}, {NOON: 1, NOON + 60: 1})), {"name": "spreadsheet.json"}, "reads or writes"),
        (range_answer(), {}, "fewer than two times"),
        (range_answer().replace("matrix", "vector"), {}, "instant query"),
        (json.dumps({"status": "error", "errorType": "bad_data", "error": "no end"}), {}, "failed: no end"),
    ],
)
def test_what_cannot_be_read_says_why(content, options, cause):
    with pytest.raises(InputError, match=cause):
        read(content, **options)


def local_table(moments):
    clocks = pd.to_datetime(moments, unit="s", utc=True).tz_convert("Europe/Paris").tz_localize(None)
    return traffic(*((clock, moment, 0) for clock, moment in zip(clocks, moments, strict=True)))


@pytest.mark.parametrize("order", [1, -1])
def test_the_hour_that_comes_twice_is_read_by_the_order_of_the_rows(order):
    moments = list(range(CLOCKS_BACK - 7200, CLOCKS_BACK + 7200, 600))[::order]
    assert rows(local_table(moments), timezone="Europe/Paris") == [[moment, moment, 0] for moment in moments]


def test_a_file_that_grows_a_row_at_a_time_through_that_hour(home, monkeypatch):
    home = configured(
        home, '[sites.s]\ntimezone = "Europe/Paris"\ningest.sources = [{ path = "traffic.csv" }]'
    )
    moments = list(range(CLOCKS_BACK - 4800, CLOCKS_BACK + 4800, 1200))
    monkeypatch.setattr(time, "time", lambda: moments[-1])
    for count in range(1, len(moments) + 1):
        path = write(home.path / "traffic.csv", local_table(moments[:count]) + "2024-10-27 0")
        os.utime(path, (moments[count - 1] + 1200,) * 2)
        (report,) = ingest_sources(home, "s")
        assert (report.read, report.stored) == (1, 1)
    series = load_io_series(open_database(home), "s")
    assert series["read_bytes_per_second"].tolist() == np.repeat(moments, 20).tolist()


def test_a_saved_answer_is_summed_and_moved_to_the_step_that_it_describes():
    one, other = {NOON: 1, NOON + 30: "NaN", NOON + 90: 3}, {NOON: 10, NOON + 30: 20}
    answer = range_answer(({"ost": "0"}, one), ({"ost": "1"}, other), ({"operation": "read"}, {NOON: 7}))
    assert rows(answer, name="scratch_writes.json") == [
        [NOON - 30, 7, 11],
        [NOON, -1, -1],
        [NOON + 60, -1, 3],
    ]
