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
