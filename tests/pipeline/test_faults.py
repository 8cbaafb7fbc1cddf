"""Killed half-way, or out of disk: a rerun loses and doubles nothing."""

import os
import signal
import subprocess
import sys

import pytest

from jobcast.ingest.writing import write_jobs
from jobcast.models.registry.versions import Registry
from jobcast.pipeline.ingest.files import ingest_files
from jobcast.pipeline.report import write_report
from jobcast.pipeline.training.train import train_site
from jobcast.store.database import open_database
from jobcast.store.jobs import load_jobs
from support.command import JOBCAST
from support.sites import by_size, by_user, steady_jobs, store

# Runs a step, and kills its own process for real just after the named function first returns.
KILLED = """
import os, pkgutil, signal, sys
from jobcast.home import Home
owner, name = sys.argv[1].rsplit(".", 1)
owner = pkgutil.resolve_name(owner)
real = getattr(owner, name)
def fatal(*arguments, **options):
    real(*arguments, **options)
    os.kill(os.getpid(), signal.SIGKILL)
setattr(owner, name, fatal)
pkgutil.resolve_name(sys.argv[2])(Home(sys.argv[3]), "s", *[sys.argv[4:]] * bool(sys.argv[4:]))
"""


def kill_after(function, step, home, *paths):
    assert (
        subprocess.run([sys.executable, "-c", KILLED, function, step, home.path, *paths]).returncode
        == -signal.SIGKILL
    )


def stored(home):
    return load_jobs(open_database(home), "s").astype({"script": "str"})


def test_kill_during_ingest(any_home, tmp_path):
    jobs = steady_jobs(0, 300, by_user)
    store(any_home, "s", jobs[:100])
    write_jobs(jobs, tmp_path / "all.csv")
    kill_after(
        "jobcast.store.ingests:Ingest.add",
        "jobcast.pipeline.ingest.files:ingest_files",
        any_home,
        tmp_path / "all.csv",
    )
    assert len(stored(any_home)) == 100
    assert ingest_files(any_home, "s", [tmp_path / "all.csv"])[0].stored == 200
    assert stored(any_home).equals(jobs)


@pytest.mark.parametrize(
    "function", ["tracking:Tracking.log", "versions:Registry.register", "versions:Registry.set_alias"]
)
@pytest.mark.stack
def test_kill_during_training_and_promotion(trained, function, tmp_path):
    home = trained
    store(home, "s", steady_jobs(400, 1_000, by_size))
    kill_after(f"jobcast.models.registry.{function}", "jobcast.pipeline.training.train:train_site", home)
    registry = Registry(home, "s")
    assert registry.load(registry.champion("runtime")).fitted
    assert train_site(home, "s").decisions[0].family == "rf"
    assert [version.family for version in registry.versions("runtime")] == ["rf", "last2"]
    assert registry.lineage("runtime") == (1, 2)
    assert registry.tracking.running() == []
    assert not registry.champion("runtime").abandoned
    assert not registry.is_held("runtime")
    assert list(write_report(home, "s", tmp_path / "report.html")[0].scores) == ["request", "last2", "rf"]


@pytest.mark.stack
def test_a_full_disk_gives_a_message_and_loses_nothing(tmp_path):
    if os.geteuid() != 0 or subprocess.run(["unshare", "--mount", "true"]).returncode:
        pytest.skip("a small disk to fill needs root and a mount namespace")
    jobs = steady_jobs(0, 5_000, by_user)
    write_jobs(jobs[:100], tmp_path / "some.csv")
    write_jobs(jobs, tmp_path / "all.csv")
    steps = """
        mkdir home && mount -t tmpfs -o size=40m tmpfs home
        "$0" ingest some.csv --site s
        head -c 200000 /dev/zero > home/room; cat /dev/zero > home/filler 2>/dev/null; rm home/room
        "$0" ingest all.csv --site s 2> said && exit 1
        rm home/filler
        "$0" jobs --site s --out before.csv && "$0" ingest all.csv --site s && "$0" jobs --site s --out after.csv
    """
    subprocess.run(["unshare", "--mount", "sh", "-c", steps, JOBCAST], cwd=tmp_path, check=True)
    said = (tmp_path / "said").read_text()
    assert "full" in said or "No space" in said, said
    assert "Traceback" not in said, said
    for found, expected in ("before.csv", "some.csv"), ("after.csv", "all.csv"):
        assert (tmp_path / found).read_text() == (tmp_path / expected).read_text()
