import json
import os
import re
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from jobcast.errors import JobcastError
from jobcast.home import Home
from jobcast.models.registry.versions import Registry
from jobcast.pipeline.operations import backup
from jobcast.pipeline.operations.artifacts import other_homes
from jobcast.pipeline.operations.backup import back_up, restore
from jobcast.pipeline.training.train import train_site
from jobcast.store.database import close_databases, open_database
from jobcast.store.jobs import load_jobs
from support.command import jobcast_here
from support.sites import QUICK, by_user, configured, steady_jobs, store


def stored(home):
    return load_jobs(open_database(home), "s").astype({"script": "str"})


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
    assert stored(home).equals(jobs)
    assert train_site(home, "s").decisions[0].version == 2

    with open_database(home).begin() as connection:  # As Prefect's server does when it first starts.
        connection.exec_driver_sql("CREATE SCHEMA prefect; CREATE EXTENSION pg_trgm WITH SCHEMA prefect")
    back_up(home, tmp_path / "backup.tar.gz")
    with open_database(home).connect().execution_options(isolation_level="AUTOCOMMIT") as server:
        server.exec_driver_sql("CREATE DATABASE restored")
    elsewhere = postgres_url.replace(open_database(home).url.database, "restored", 1)
    new = configured(Home(tmp_path / "new"), f'database_url = "{elsewhere}"\n{QUICK}')
    restore_until("restore_databases", new, tmp_path / "backup.tar.gz")
    check_restored(home, new, tmp_path, jobs)


def test_a_backup_on_sqlite(new_home, tmp_path):
    home, jobs = new_home(), steady_jobs(0, 300, by_user)
    store(home, "s", jobs)
    train_site(home, "s")
    done = jobcast_here("backup", tmp_path / "backup.tar.gz", home=home)
    assert "Sites: s." in done.stdout
    assert "Warning" not in done.stderr
    (tmp_path / "half.tar.gz").write_bytes((tmp_path / "backup.tar.gz").read_bytes()[:5000])
    with pytest.raises(JobcastError, match="not a whole archive"):
        restore(Home(), tmp_path / "half.tar.gz")
    check_restored(home, Home(), tmp_path, jobs)


def test_a_backup_of_the_wrong_home_says_that_it_holds_no_jobs(new_home, tmp_path):
    done = jobcast_here("backup", tmp_path / "backup.tar.gz", "--json", home=(home := new_home()))
    assert f"{home.path} has no site" in done.stderr
    assert json.loads(done.stdout)["sites"] == []


def test_no_table_of_mlflows_keeps_the_old_homes_path(trained, tmp_path):
    """A restore rewrites MLflow's own tables, so this fails if MLflow comes to keep a path elsewhere."""

    def rows_with(path, home):
        with closing(sqlite3.connect(home.path / "mlflow" / "mlflow.db")) as database:
            return [line for line in database.iterdump() if f"{path}/mlflow/artifacts" in line]

    back_up(trained, tmp_path / "backup.tar.gz")
    restore(new := Home(tmp_path / "new"), tmp_path / "backup.tar.gz")
    assert rows_with(trained.path, new) == []
    assert len(rows_with(new.path, new)) == len(rows_with(trained.path, trained)) > 0


def check_restored(old, new, folder, jobs):
    champion = Registry(old, "s").champion("runtime")
    shutil.rmtree(old.path / "mlflow")
    assert restore(new, folder / "backup.tar.gz") == ["s"]
    new = Home(new.path)
    registry = Registry(new, "s")
    assert stored(new).equals(jobs)
    assert registry.champion("runtime") == champion
    assert registry.load(champion).name == "last2"
    store(new, "s", steady_jobs(300, 50, by_user))
    assert train_site(new, "s").decisions[0].promoted
    assert not (old.path / "mlflow").exists()
    with pytest.raises(JobcastError, match="overwrites nothing"):
        restore(new, folder / "backup.tar.gz")


KILLED_RESTORE = """
import os, sys
from pathlib import Path
from jobcast.home import Home
from jobcast.pipeline.operations import backup
step = getattr(backup, sys.argv[1])
setattr(backup, sys.argv[1], lambda *arguments: (step(*arguments), os._exit(9)))
backup.restore(Home(), Path(sys.argv[2]))
"""


def check_is_whole_after_a_second_restore(home, archive):
    assert "has not finished" in jobcast_here("doctor", home=home, ok=False).stdout
    assert "run the same `jobcast restore` again" in jobcast_here("status", home=home, ok=False).stderr
    assert restore(Home(home.path), archive) == ["s"]
    registry = Registry(home := Home(home.path), "s")
    assert other_homes(home) == {}
    assert registry.load(registry.champion("runtime")).name == "last2"
    assert not (home.path / "backup-scratch").exists()


def restore_until(step, home, archive):
    original = getattr(backup, step)

    def stop(*arguments):
        original(*arguments)
        raise KeyboardInterrupt

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(backup, step, stop)
        with pytest.raises(KeyboardInterrupt):
            restore(home, archive)


@pytest.mark.parametrize("step", ["_unpack", "_restore_files", "relink"])
def test_a_restore_that_stops_after_any_step_says_so_and_can_be_run_again(trained, home, tmp_path, step):
    back_up(trained, archive := tmp_path / "backup.tar.gz")
    restore_until(step, home, archive)
    check_is_whole_after_a_second_restore(home, archive)


@pytest.mark.stack
def test_a_killed_restore_can_be_run_again_but_not_from_another_backup(trained, home, tmp_path):
    back_up(trained, archive := tmp_path / "backup.tar.gz")
    back_up(trained, other := tmp_path / "other.tar.gz")
    killed = subprocess.run(
        [sys.executable, "-P", "-c", KILLED_RESTORE, "restore_databases", archive], check=False
    )
    assert killed.returncode == 9
    with pytest.raises(JobcastError, match="half restored from another backup"):
        restore(home, other)
    check_is_whole_after_a_second_restore(home, archive)


def test_doctor_notices_models_that_point_into_another_home_and_mends_them(trained, tmp_path):
    copy = Home(shutil.copytree(trained.path, tmp_path / "a copy"))
    assert f"MLflow looks for them in {trained.path}" in jobcast_here("doctor", home=copy, ok=False).stdout
    shutil.rmtree(trained.path / "mlflow")
    jobcast_here("doctor", "--relink", home=copy)


@pytest.fixture
def small_disk(tmp_path):
    (folder := tmp_path / "small").mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", "size=8m", "tmpfs", folder]
    if not shutil.which("mount") or subprocess.run(mount, capture_output=True, check=False).returncode:
        pytest.skip("this user may not mount a small disk")
    yield folder
    close_databases()
    subprocess.run(["umount", "--lazy", folder], check=True)


@pytest.mark.stack
@pytest.mark.parametrize("free_bytes", [0, 20_000])
def test_a_full_disk_gives_one_message_and_leaves_nothing(trained, small_disk, tmp_path, free_bytes):
    back_up(trained, archive := tmp_path / "backup.tar.gz")
    restore(home := Home(small_disk / "home"), archive)
    (small_disk / "filler").write_bytes(bytes(shutil.disk_usage(small_disk).free - free_bytes))
    for source, command in (
        (home, ["backup", tmp_path / "second.tar.gz"]),
        (trained, ["backup", small_disk / "second.tar.gz"]),
        (trained, ["jobs", "--site", "s", "--out", small_disk / "second.csv"]),
        (Home(small_disk / "new"), ["restore", archive]),
    ):
        (line,) = jobcast_here(*command, home=source, ok=False).stderr.splitlines()
        assert re.search(f"A disk is full.* Free space: [^,]* in {small_disk}", line)
    left = [path.name for folder in (tmp_path, trained.path) for path in folder.rglob("*")]
    assert [name for name in left if re.search("second|scratch|restoring", name)] == []
