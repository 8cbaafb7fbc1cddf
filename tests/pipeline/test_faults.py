"""Killed half-way, out of disk, or without its database for a while: a rerun loses and doubles nothing."""

import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from jobcast.errors import JobcastError
from jobcast.home import Home
from jobcast.ingest.writing import write_jobs
from jobcast.models.registry.versions import Registry
from jobcast.pipeline.ingest.files import ingest_files
from jobcast.pipeline.operations.backup import back_up, restore
from jobcast.pipeline.report import write_report
from jobcast.pipeline.training.train import train_site
from jobcast.store.database import open_database
from jobcast.store.jobs import load_jobs
from support.command import JOBCAST, jobcast
from support.sites import QUICK, by_size, by_user, configured, steady_jobs, store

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
    return load_jobs(open_database(home), "s")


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
def test_kill_during_training_and_promotion(new_home, function, tmp_path):
    home = new_home()
    store(home, "s", steady_jobs(0, 300, by_user))
    train_site(home, "s")
    store(home, "s", steady_jobs(300, 700, by_size))
    kill_after(f"jobcast.models.registry.{function}", "jobcast.pipeline.training.train:train_site", home)
    registry = Registry(home, "s")
    assert registry.load(registry.champion("runtime")).fitted
    assert train_site(home, "s").decisions[0].family == "rf"
    assert [version.family for version in registry.versions("runtime")] == ["rf", "last2"]
    assert (registry.lineage("runtime"), registry.is_held("runtime")) == ((1, 2), False)
    assert list(write_report(home, "s", tmp_path / "report.html")[0].scores) == ["request", "last2", "rf"]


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
    assert ("full" in said or "No space" in said, "Traceback" in said) == (True, False), said
    for found, expected in ("before.csv", "some.csv"), ("after.csv", "all.csv"):
        assert (tmp_path / found).read_text() == (tmp_path / expected).read_text()


def test_a_database_restart_and_a_backup_on_postgresql(postgres_cluster, postgres_url, tmp_path):
    home, jobs = configured(Home(), f'database_url = "{postgres_url}"\n{QUICK}'), steady_jobs(0, 300, by_user)
    store(home, "s", jobs[:200])
    train_site(home, "s")
    control = Path(Path(postgres_cluster, "data", "postmaster.opts").read_text().split()[0]).with_name(
        "pg_ctl"
    )
    restart = [
        control,
        "-D",
        f"{postgres_cluster}/data",
        "--log",
        f"{postgres_cluster}/log",
        "-m",
        "immediate",
        "restart",
    ]
    subprocess.run(
        restart, user=Path(postgres_cluster).owner() if os.geteuid() == 0 else None, cwd="/", check=True
    )
    store(home, "s", jobs)
    assert (stored(home).equals(jobs), train_site(home, "s").decisions[0].version) == (True, 2)

    back_up(home, tmp_path / "backup.tar.gz")
    with open_database(home).connect().execution_options(isolation_level="AUTOCOMMIT") as server:
        server.exec_driver_sql("CREATE DATABASE restored")
    elsewhere = postgres_url.replace(open_database(home).url.database, "restored", 1)
    check_restored(
        home, configured(Home(tmp_path / "new"), f'database_url = "{elsewhere}"\n{QUICK}'), tmp_path, jobs
    )


def test_a_backup_on_sqlite(new_home, tmp_path):
    home, jobs = new_home(), steady_jobs(0, 300, by_user)
    store(home, "s", jobs)
    train_site(home, "s")
    jobcast("backup", tmp_path / "backup.tar.gz", home=home)
    (tmp_path / "half.tar.gz").write_bytes((tmp_path / "backup.tar.gz").read_bytes()[:5000])
    with pytest.raises(JobcastError, match="not a whole archive"):
        restore(Home(), tmp_path / "half.tar.gz")
    check_restored(home, Home(), tmp_path, jobs)


def check_restored(old, new, folder, jobs):
    champion = Registry(old, "s").champion("runtime")
    shutil.rmtree(old.path / "mlflow")
    assert restore(new, folder / "backup.tar.gz") == ["s"]
    new = Home(new.path)
    registry = Registry(new, "s")
    assert (stored(new).equals(jobs), registry.champion("runtime")) == (True, champion)
    assert registry.load(champion).name == "last2"
    store(new, "s", steady_jobs(300, 50, by_user))
    assert train_site(new, "s").decisions[0].promoted
    assert not (old.path / "mlflow").exists()
    with pytest.raises(JobcastError, match="overwrites nothing"):
        restore(new, folder / "backup.tar.gz")
