import os
import sqlite3
import time
from contextlib import closing

from jobcast.models.registry.versions import Registry
from jobcast.pipeline.operations import upkeep
from jobcast.pipeline.operations.erasing import erase_user
from jobcast.pipeline.training.train import train_site
from jobcast.store.audit import DONE, load_changes, record_change
from jobcast.store.bookmarks import Bookmark, load_bookmarks, save_bookmarks
from jobcast.store.database import open_database
from jobcast.store.ingests import changing
from jobcast.store.sites import site_names
from support.inputs import ingest, job_stats, stored, table_csv
from support.sites import by_user, serve_for, steady_jobs


def pruned(home, **options):
    return {kind: count for kind, count in upkeep.prune(home, "s", **options).items() if count}


def in_mlflow(home, query):
    with closing(sqlite3.connect(home.path / "mlflow" / "mlflow.db")) as database:
        return [value for (value,) in database.execute(query)]


def test_pruning_keeps_the_champion_and_erasing_and_removing_leave_nothing(trained):
    serve_for(trained, steady_jobs(0, 10, by_user), 1)
    assert erase_user(trained, "s", "u1") == 80
    assert train_site(trained, "s").decisions[0].version == 2
    assert pruned(trained) == {"predictions": 8}
    assert pruned(trained, days=0) == {"versions": 1, "runs": 3}
    assert in_mlflow(trained, "SELECT lifecycle_stage FROM runs") == ["active"] * 3
    assert in_mlflow(trained, "SELECT version FROM model_versions") == [2]
    registry = Registry(trained, "s")
    champion = registry.champion("runtime")
    registry.tracking.client.delete_run(champion.run_id)  # As in the MLflow UI.
    upkeep.prune(trained, "s", days=0)
    assert registry.load(champion).name == "last2"
    upkeep.remove_site(trained, "s")
    assert site_names(open_database(trained)) == []
    assert registry.aliases() == {}
    assert in_mlflow(trained, "SELECT run_uuid FROM runs UNION SELECT run_uuid FROM metrics") == []
    assert not list((trained.path / "mlflow" / "artifacts" / "s").iterdir())


def test_the_audit_log_bookmarks_and_what_kills_left_go_when_they_are_old(trained, monkeypatch, tmp_path):
    engine, now = open_database(trained), time.time()
    record_change(engine, "s", "1", "limits", "60", "30", DONE)
    paths = [tmp_path / "gone.log", tmp_path / "unmounted" / "a.log", trained.path / "jobcast.toml"]
    with changing(engine, "s") as site:
        save_bookmarks(site, [Bookmark(str(path), stamp="1 2 3") for path in paths])
    old, fresh = (trained.folder("sites", "s") / f".{digit * 8}-slurm.json" for digit in "01")
    copies = [trained.folder(name) / "store.db" for name in ("tmpab_12345", "backup-scratch")]
    failure = trained.folder("prefect", "storage") / "0123"
    for path in (old, fresh, failure, *copies):
        path.touch()
    for path in (old, failure):
        os.utime(path, (0, 0))
    assert pruned(trained, days=0) == {"bookmarks": 1, "temporary_files": 2}
    assert {mark.path for mark in load_bookmarks(engine, "s")} == set(map(str, paths[1:]))
    assert [path for path in (old, fresh, *copies) if path.exists()] == [fresh]
    monkeypatch.setattr(time, "time", lambda: now + 91 * upkeep.DAY)
    assert pruned(trained)["audit_entries"] == 1
    assert load_changes(engine, "s") == []


def test_a_long_jobs_counters_wait_for_it_however_few_days_are_kept(new_home, monkeypatch):
    home, real, began = new_home(), time.time, time.time() // 1
    for day in (0, 20, 45):
        monkeypatch.setattr(time, "time", lambda day=day: real() + day * upkeep.DAY)
        ingest(home, job_stats(("OST0000", [(1, 100 + day, 0)]), at=began + day * upkeep.DAY - 5))
        upkeep.prune(home, "s", days=0)
    job = {"job_id": "1", "submit": began - 9, "start": began - 9, "end": began + 45 * upkeep.DAY}
    ingest(home, table_csv(job))
    assert list(stored(home)["read_bytes"]) == [145]
