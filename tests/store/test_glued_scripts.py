"""The release b89bf1f stored all the scripts of Slurm 24.11's `sacct -B` in the first job."""

import subprocess
import sys

import pytest
from sqlalchemy import select

from jobcast.ingest.scripts.sacct import RULE
from jobcast.store.database import open_database
from jobcast.store.ingests import list_ingests, undo_ingest
from jobcast.store.schema.base import metadata
from jobcast.store.sites import site_info
from support.inputs import T0, ingest, sacct, stored, table_csv, write
from support.releases import run_python, unpack

pytestmark = pytest.mark.stack

_INGEST = """
import sys

from jobcast.home import Home
from jobcast.pipeline.ingest import ingest_files
from jobcast.store.database import open_database
from jobcast.store.jobs import load_jobs
from jobcast.store.sites import site_info

ingest_files(Home(), "s", sys.argv[1:])
engine = open_database(Home())
print(site_info(engine, "s").revision, load_jobs(engine, "s")["script"][0].count("Script for"))
"""

_KILLED_HALF_WAY = """
import os

from sqlalchemy import Engine, event

from jobcast.home import Home
from jobcast.store.database import open_database

@event.listens_for(Engine, "before_cursor_execute")
def die(connection, cursor, statement, *_):
    if statement.startswith("INSERT INTO measurements"):
        os._exit(9)

open_database(Home())
"""


def printed(scripts):
    return "".join(f"Batch Script for {job}\n{RULE}\n{script}" for job, script in scripts.items())


FIRST_POLL = {
    "1": "#!/bin/sh\none\n",
    "2": "#!/bin/sh\nno newline",
    "3": "#!/bin/sh\nAPI_TOKEN=madeUp123",
    "4+0": "#!/bin/sh\nhet\n",
    "4+1": "#!/bin/sh\nhet\n",
    "6_0": "#!/bin/sh\narray\n",
    "6_[1-3:2]": "#!/bin/sh\narray\n",
    "7": "#!/bin/sh\nseven\n" + printed({"8": "#!/bin/sh\nnot of job 8\n"}),
    "8": "#!/bin/sh\neight\n",
    "9": "NONE\n",
}
SECOND_POLL = {"2": FIRST_POLL["2"], "3": FIRST_POLL["3"], "10": "#!/bin/sh\nten\n"}
OWN_FILE = "#!/bin/sh\nexit\n" + printed({"9": "#!/bin/sh\nnot of job 9\n"})
EXPECTED = {
    "1": "#!/bin/sh\none\n",
    "2": "#!/bin/sh\nno newline\n",
    "3": "#!/bin/sh\nAPI_TOKEN=[redacted]\n",
    **dict.fromkeys(["4+0", "4+1"], "#!/bin/sh\nhet\n"),
    **dict.fromkeys(["6_0", "6_1", "6_3"], "#!/bin/sh\narray\n"),
    "7": "#!/bin/sh\nseven\n",
    "10": "#!/bin/sh\nten\n",
    "11": OWN_FILE,
    "12": "#!/bin/sh\n" + "exported\n" * 9,
}


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    return unpack("b89bf1f", tmp_path_factory.mktemp("release"))


def scripts_of(home):
    return dict(stored(home).dropna(subset="script")[["job_id", "script"]].to_numpy())


def test_glued_scripts_go_back_to_their_jobs_and_nowhere_else(any_home, release, tmp_path):
    ids = ["1", "2", "3", "4+0", "4+1", "6_0", "6_1", "6_3", "7", "8", "9", "10", "11"]
    # Enough jobs to fill a page.
    jobs = [{"JobID": job, "Submit": T0 + (job != "1")} for job in [*ids, *range(100, 2200)]]
    exported = EXPECTED["12"] + printed({"9": "NONE\n", "13": "#!/bin/sh\nof another site\n"})
    files = {
        "jobs.psv": sacct(*jobs),
        "first.txt": printed(FIRST_POLL),
        "second.txt": printed(SECOND_POLL),
        "11.sh": OWN_FILE,
        "export.csv": table_csv(
            *({"job_id": 12, "submit": T0 + 1, "script": exported, "cpus": n} for n in (1, -1))
        ),
    }
    paths = [write(tmp_path / "inputs" / name, text) for name, text in files.items()]
    done = run_python(release, "-c", _INGEST, *paths)
    assert done.returncode == 0, done.stderr
    revision, headings = map(int, done.stdout.split())
    assert headings == 10

    assert subprocess.run([sys.executable, "-P", "-c", _KILLED_HALF_WAY]).returncode == 9

    assert scripts_of(any_home) == EXPECTED
    engine = open_database(any_home)
    assert site_info(engine, "s").revision > revision
    with engine.connect() as connection:
        held = [str(row) for table in metadata.tables.values() for row in connection.execute(select(table))]
    assert [row for row in held if "Script for" in row and "not of job 9" not in row] == []
    on_disk = b"".join(path.read_bytes() for path in any_home.path.glob("jobcast.db*"))
    for gone in (b"Script for 2", b"Script for 10", b"not of job 8", b"of another site"):
        assert gone not in on_disk

    # New records make the store work these jobs out again.
    ingest(any_home, sacct(*(job | {"User": "bob"} for job in jobs[: len(ids)])))
    assert scripts_of(any_home) == EXPECTED

    numbers = {each.file.rpartition("/")[2]: each.id for each in list_ingests(engine, "s")}
    undo_ingest(engine, "s", numbers["first.txt"])
    assert scripts_of(any_home) == {job: EXPECTED[job] for job in ("2", "3", "10", "11", "12")}
    undo_ingest(engine, "s", numbers["second.txt"])
    assert scripts_of(any_home).keys() == {"11", "12"}


def test_a_script_that_only_holds_a_heading_stays_whole(any_home, release, tmp_path):
    def holding(job):
        return "#!/bin/sh\ncat <<EOF\n" + printed({job: "#!/bin/sh\nan example\n"}) + "EOF\n./work\n"

    scripts = {"1": holding("999"), "2": holding("3"), "3": "#!/bin/sh\nthree\n"}
    files = {"jobs.psv": sacct(*({"JobID": job} for job in scripts))}
    files |= {f"poll-{job}.txt": printed({job: script}) for job, script in scripts.items()}
    paths = [write(tmp_path / "inputs" / name, text) for name, text in files.items()]
    done = run_python(release, "-c", _INGEST, *paths)
    assert done.returncode == 0, done.stderr
    assert scripts_of(any_home) == scripts
