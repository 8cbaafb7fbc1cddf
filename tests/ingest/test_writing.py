import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from jobcast.ingest import read_jobs
from jobcast.ingest.writing import write_jobs
from jobcast.jobs import job_table
from support.inputs import T0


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


@pytest.mark.parametrize("name", ["a.csv", "a.json", "a.parquet"])
def test_the_values_in_force_come_last_and_no_limit_is_written_as_none(tmp_path, name):
    job = {"submit": T0, "allocated_queue": "big", "suspended_seconds": 5, "mem_max_node_bytes": 7}
    jobs = job_table(
        [job | {"job_id": "1", "limit_seconds": 60}, job | {"job_id": "2", "limit_seconds": "inf"}]
    )
    write_jobs(jobs, tmp_path / name)
    written = getattr(pd, f"read_{name[2:]}")(tmp_path / name).iloc[:, -5:].fillna(0)
    assert list(written) == [
        "write_bytes",
        "allocated_queue",
        "limit_seconds",
        "suspended_seconds",
        "mem_max_node_bytes",
    ]
    assert written.to_numpy().tolist() == [[0, "big", 60, 5, 7], [0, "big", 0, 5, 7]]
