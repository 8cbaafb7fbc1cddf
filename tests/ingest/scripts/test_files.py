import pytest

from jobcast.errors import JobcastError
from jobcast.ingest import limits
from jobcast.pipeline.ingest.files import ingest_files
from jobcast.store.database import close_databases, open_database
from jobcast.store.ingests import quarantined_rows
from support.inputs import T0, ingest, sacct, stored, table_csv, write

RULE = "-" * 80


def test_a_folder_of_scripts_joins_by_any_of_a_jobs_ids(home, tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "SCRIPT_CHARACTERS", 100)
    files = {
        "1.sh": "one",
        "job.2/script": "two",
        "3": "#!/bin/sh\nall",
        "slurm-3_2.sh": "own",
        "9.sh": "x" * 101,
    }
    for name, script in files.items():
        write(tmp_path / "scripts" / name, script)
    (report,) = ingest_files(home, "s", [tmp_path / "scripts"])
    assert (report.read, report.unmatched, report.quarantined) == (5, 4, 1)
    ingest(
        home,
        sacct(*({"JobID": job, "JobIDRaw": raw} for job, raw in [(1, 1), (2, 2), ("3_1", 4), ("3_2", 3)])),
    )
    assert stored(home)["script"].tolist() == ["one", "two", "#!/bin/sh\nall", "own"]


def test_no_secret_reaches_the_disk_by_any_way(home):
    script = "#!/bin/sh\nexport API_TOKEN=madeUp123\n"
    rows = [{"job_id": n, "submit": T0, "script": script, "cpus": cpus} for n, cpus in enumerate([1, 1, -1])]
    ingest(home, table_csv(*rows))
    ingest(home, f"Batch Script for 5\n{RULE}\n{script}")
    assert "API_TOKEN=[redacted]" in quarantined_rows(open_database(home), "s")[0]["text"]
    assert set(stored(home)["script"]) == {"#!/bin/sh\nexport API_TOKEN=[redacted]\n"}
    close_databases()
    assert b"madeUp123" not in b"".join(path.read_bytes() for path in home.path.glob("jobcast.db*"))


def test_a_script_with_no_sign_of_being_one_needs_the_flag(home):
    with pytest.raises(JobcastError, match="--format scripts"):
        ingest(home, "make all\n", name="12.txt")
    assert ingest(home, "make all\n", name="12.txt", format="scripts").unmatched == 1
