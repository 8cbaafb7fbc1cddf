import json
import os
import signal
import subprocess
import sys
import time

import pytest
from typer.testing import CliRunner

from jobcast.cli.ingest import app
from jobcast.errors import JobcastError
from jobcast.ingest.exports import EXPORTS, SACCT_COLUMNS
from support.command import JOBCAST, jobcast_json
from support.inputs import T0, ingest, read, sacct, stored, table_csv, write


def run(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).stdout


def test_from_ingest_to_undo(home, tmp_path):
    rows = "Nr;When;Name;Cores\n1;01/02/2024;=1+1;2\n2;01/02/2024;b;2\n3;01/02/2024;<script>\x1b[2J;-1\n"
    options = [
        "--site",
        "s",
        "--map",
        "job_id=Nr,submit=When",
        "--map",
        "cpus=Cores",
        "--date-format",
        "day-first",
    ]
    said = run("ingest", write(tmp_path / "own.csv", rows), *options, "--timezone", "Europe/Paris")
    assert "3 read, 2 stored, 0 merged, 1 quarantined" in said and "jobcast quarantine 1 --site s" in said
    assert "\n1,2024-01-31T23:00:00Z,,,,'=1+1,,,2," in run("jobs", "--site", "s")
    assert json.loads(run("jobs", "--site", "s", "--json"))[1]["name"] == "b"
    assert json.loads(run("quarantine", "--site", "s", "--json"))[0]["line"] == 4
    assert "cpus is negative" in run("quarantine", "--site", "s") and "\x1b" not in run(
        "quarantine", "--site", "s"
    )
    assert "own.csv" in run("ingests", "--site", "s")
    assert "end is not before start" not in run("validation", "--site", "s", "--out", tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text()
    assert "cpus is negative" in page and "&lt;script&gt;" in page and "2024;<script>" not in page
    with pytest.raises(JobcastError, match="no ingest 9"):
        run("undo", 9, "--site", "s")
    assert "Undid ingest 1" in run("undo", "--site", "s")
    assert stored(home).empty and json.loads(run("quarantine", "--site", "s", "--json")) == []


def test_standard_input_and_a_refusal_with_json(home, tmp_path):
    said = jobcast_json(
        "ingest", "-", write(tmp_path / "empty", ""), "--site", "s", input=sacct({}), ok=False
    )
    assert (said["read"], said["stored"]) == (1, 1)
    assert said["files"][0]["file"] == "standard input" and "empty" in said["files"][1]["refused"]


def test_a_killed_ingest_changes_nothing(home, tmp_path):
    ingest(home, sacct({}))
    big = write(tmp_path / "big.csv", table_csv(*({"job_id": f"b{n}", "submit": T0} for n in range(150_000))))
    log = home.path / "jobcast.db-wal"
    before = log.stat().st_size
    with subprocess.Popen([JOBCAST, "ingest", big, "--site", "s"], stderr=subprocess.DEVNULL) as process:
        while process.poll() is None and log.stat().st_size <= before:
            time.sleep(0.01)
        process.send_signal(signal.SIGKILL)
    assert process.returncode == -signal.SIGKILL and len(stored(home)) in (1, 150_001)
    assert ingest(home, sacct({"JobID": 8})).stored == 1


def test_every_export_is_a_shell_command_and_slurms_reads_back(tmp_path):
    assert set(json.loads(run("export-command", "--json"))) == set(EXPORTS)
    subprocess.run(["sh", "-n"], input=run("export-command"), text=True, check=True)
    stand_in = f"""#!{sys.executable}
import sys
options = dict(word.partition("=")[::2] for word in sys.argv)
names = options["--format"].split(",")
print(*names, sep=options["--delimiter"])
print(*({{"JobID": 7, "Submit": {T0}, "JobName": "a|b"}}.get(name, "") for name in names), sep=options["--delimiter"])
"""
    write(tmp_path / "sacct", stand_in).chmod(0o755)
    environment = {"PATH": f"{tmp_path}:{os.environ['PATH']}"}
    subprocess.run(["sh", "-c", EXPORTS["slurm"][0].command], cwd=tmp_path, env=environment, check=True)
    assert read(tmp_path / "sacct.txt").job["name"] == "a|b" and SACCT_COLUMNS[-1] == "JobName"
