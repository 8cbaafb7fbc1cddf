"""The service answers from the last good model, whatever else is down."""

import os
import shutil
import sqlite3
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

import pytest

from jobcast.errors import JobcastError
from jobcast.home import Home
from jobcast.models.registry.versions import Registry
from jobcast.pipeline.operations.service import service_server
from jobcast.pipeline.operations.upkeep import remove_site
from jobcast.pipeline.training.manual import promote_family
from jobcast.pipeline.training.train import train_site
from jobcast.serving.champions import Champions
from jobcast.store.database import close_databases
from support.service import call, runtime_answer, serving
from support.sites import QUICK, by_size, configured, eventually, steady_jobs, store

REQUESTS, CLIENTS = 10_000, 16


@pytest.fixture
def home(trained):
    return trained


def test_a_site_that_was_never_served_fails_with_the_cause(tmp_path):
    home = configured(Home(tmp_path), f'database_url = "sqlite:///{tmp_path}/absent/store.db"')
    with pytest.raises(JobcastError, match=r"not been served before: .*unable to open"):
        Champions(home).refresh("s")


def rename_table(home, old, new):
    with closing(sqlite3.connect(home.path / "mlflow" / "mlflow.db", timeout=60)) as database:
        database.execute(f"ALTER TABLE {old} RENAME TO {new}")


def metrics(url):
    return call(f"{url}/v1/metrics")[1]


def faults(url):
    return 'jobcast_refresh_faults{site="s"} 1.0' in metrics(url)


@pytest.mark.stack
def test_no_request_fails_across_a_champion_swap_and_a_registry_outage(home):
    promote_family(home, "s", "runtime", "rf")
    registry, events_over = Registry(home, "s"), threading.Event()
    registry.promote(registry.version("runtime", 1))
    with serving(home) as url, ThreadPoolExecutor(CLIENTS) as pool:
        assert runtime_answer(url, "s")["version"] == 1

        def client(_):
            versions = []
            while len(versions) < (REQUESTS // CLIENTS if events_over.is_set() else REQUESTS):
                versions.append(runtime_answer(url, "s")["version"])
            return versions

        clients = pool.map(client, range(CLIENTS))
        try:
            registry.promote(registry.version("runtime", 2))
            eventually(lambda: runtime_answer(url, "s")["version"] == 2)
            rename_table(home, "registered_models", "away")
            eventually(lambda: faults(url))
            rename_table(home, "away", "registered_models")
            eventually(lambda: not faults(url))
        finally:
            events_over.set()
        seen = list(clients)
    assert sum(map(len, seen)) >= REQUESTS
    assert all(versions == sorted(versions) and versions[-1] == 2 for versions in seen)


@pytest.mark.stack
def test_the_last_good_model_answers_past_a_corrupt_one_and_with_the_store_down_also_after_a_restart(home):
    broken, registry = promote_family(home, "s", "runtime", "rf"), Registry(home, "s")
    registry.promote(registry.version("runtime", 1))
    next((home.path / "mlflow" / "artifacts" / "s" / broken.run_id).rglob("forest.npz")).write_bytes(
        b"garbage"
    )
    with serving(home) as url:
        good = runtime_answer(url, "s")
        registry.promote(broken)
        eventually(lambda: faults(url))
        assert runtime_answer(url, "s") == good
    with serving(home) as url:
        assert runtime_answer(url, "s") == good
    shutil.rmtree(home.path / "mlflow")
    down = configured(home, f'database_url = "postgresql://jobcast@/jobcast?host={home.path}"\n{QUICK}')
    with serving(down) as url:
        assert (runtime_answer(url, "s"), good["version"], good["estimate"]) == (good, 1, 200)
        assert faults(url)
        assert call(f"{url}/v1/forecast?site=s")[0] == 503
        assert call(f"{url}/v1/predict", {"site": "new", "jobs": []})[0] == 503
    logged = service_server(down, 0).log.read_text()
    assert " s, store: " in logged
    assert ":s, store: " not in logged, "each line is written twice"


@pytest.fixture
def small_disk(tmp_path):
    (disk := tmp_path / "disk").mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", "size=16m", "tmpfs", disk]
    if os.geteuid() or subprocess.run(mount, capture_output=True, check=False).returncode:
        pytest.skip("This needs root, to mount a small disk.")
    yield disk
    close_databases()
    subprocess.run(["umount", "--lazy", disk], check=True)


@pytest.mark.stack
def test_on_a_full_disk_it_restarts_from_its_cache_and_catches_up_once_there_is_room(home, small_disk):
    Champions(home).state("s")
    close_databases()
    full = Home(shutil.copytree(home.path, small_disk / "home"))
    with suppress(OSError), (small_disk / "filler").open("wb", buffering=0) as filler:
        while True:
            filler.write(bytes(4096))
    with serving(full) as url:
        assert 'jobcast_model_version{model="last2",site="s",target="runtime"} 1.0' in metrics(url)
        assert runtime_answer(url, "s")["estimate"] == 200
        assert faults(url)
        (small_disk / "filler").unlink()
        store(full, "s", steady_jobs(400, 10, lambda job: 50))
        eventually(lambda: runtime_answer(url, "s")["estimate"] == 50 and not faults(url))


def test_a_site_that_is_removed_and_added_again_is_not_served_by_its_old_model(home):
    champions = Champions(home)
    assert champions.state("s").models["runtime"].model.name == "last2"
    remove_site(home, "s")
    store(home, "s", steady_jobs(0, 200, by_size))
    train_site(home, "s")
    for state in champions.refresh("s"), Champions(home).state("s"):
        assert (state.models["runtime"].model.name, state.models["runtime"].version) == ("rf", 1)
