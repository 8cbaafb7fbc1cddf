import csv
import io

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pandas.testing import assert_frame_equal

from jobcast.ingest import read_jobs
from jobcast.ingest.parsing.cells import strings
from jobcast.ingest.parsing.spreadsheets import restored
from jobcast.ingest.writing import write_csv, write_jobs
from jobcast.jobs import job_table
from support.inputs import T0


@pytest.mark.parametrize("name", ["a.csv", "a.csv.zst", "a.jsonl.gz", "a.json", "a.parquet"])
def test_what_is_written_reads_back(tmp_path, name):
    texts = ["=1+1", "'=x", "-5", 'a,"b"\nc', "é", "007", " padded "]
    texts += ["a\r=2+2", "a\r\nb", "\r", " =1", "\n@x", "a;=1", "\u240d\u2400", "\x1b[2J\x85\u2028"]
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


@pytest.mark.parametrize("name", ["a.csv", "a.json", "a.parquet"])
def test_the_values_in_force_come_last_and_no_limit_is_written_as_none(tmp_path, name):
    job = {"submit": T0, "allocated_queue": "big", "suspended_seconds": 5, "mem_max_node_bytes": 7}
    jobs = job_table(
        [job | {"job_id": "1", "limit_seconds": 60}, job | {"job_id": "2", "limit_seconds": "inf"}]
    )
    write_jobs(jobs, tmp_path / name)
    written = getattr(pd, f"read_{name[2:]}")(tmp_path / name).iloc[:, -11:].astype(object).fillna(0)
    assert list(written) == [
        "write_bytes",
        "gpu_type",
        "allocated_queue",
        "limit_seconds",
        "suspended_seconds",
        "mem_max_node_bytes",
        *("allocated_gpu_type", "gpu_busy_share", "gpu_peak_share", "gpu_mem_max_bytes", "energy_joules"),
    ]
    assert written.to_numpy().tolist() == [[0, 0, "big", limit, 5, 7, *[0] * 5] for limit in (60, 0)]


@given(st.lists(st.text("a08 '\",;=+-@\uff1d\t\n\r\v\x1b\x85\xa0\u2028\u2400\u240d", min_size=1), max_size=8))
def test_no_text_splits_a_row_or_starts_a_formula_and_all_of_it_can_be_restored(texts):
    table = pd.DataFrame({"=heading": pd.Series(texts, dtype=object), "number": -1.0})
    write_csv(table, stream := io.StringIO(newline=""))
    assert stream.getvalue().splitlines() == stream.getvalue().split("\n")[:-1]
    assert "\x1b" not in stream.getvalue()
    heading, *rows = csv.reader(io.StringIO(stream.getvalue(), newline=None))
    assert heading == ["'=heading", "number"]
    assert [number for _, number in rows] == ["-1"] * len(texts)
    assert not [text for text, _ in rows if text.lstrip().startswith(tuple("=+-@\uff1d"))]
    assert restored(strings([text for text, _ in rows])).to_pylist() == texts
