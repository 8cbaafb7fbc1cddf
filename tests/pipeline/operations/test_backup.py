import json
import os
import shutil
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

import pytest

from jobcast.errors import JobcastError
from jobcast.home import Home
from jobcast.models.registry.versions import Registry
from jobcast.pipeline.operations.backup import back_up, restore
from jobcast.pipeline.training.train import train_site
from jobcast.store.database import open_database
from jobcast.store.jobs import load_jobs
from support.command import jobcast_here
from support.sites import QUICK, by_user, configured, steady_jobs, store


def stored(home):
    return load_jobs(open_database(home), "s")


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
    check_restored(
        home, configured(Home(tmp_path / "new"), f'database_url = "{elsewhere}"\n{QUICK}'), tmp_path, jobs
    )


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
