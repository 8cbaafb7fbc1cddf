"""What the service holds of a site, in memory and in its cache, as the store and the disk change under it."""

import shutil
import sqlite3
import threading
from contextlib import closing

import pytest
from fastapi.testclient import TestClient

from jobcast.home import Home
from jobcast.models.baselines import LastTwo
from jobcast.models.registry.versions import Stamp
from jobcast.pipeline.operations.erasing import erase_user
from jobcast.serving import cache, champions, past, refresher
from jobcast.serving.answers import Served
from jobcast.serving.cache import SiteCache
from jobcast.serving.champions import Champions, NotFoundError
from jobcast.serving.recorder import Recorder
from jobcast.serving.refresher import Refresher
from jobcast.serving.routes import build_app
from jobcast.serving.schemas import PredictRequest
from jobcast.store import sites
from jobcast.store.database import close_databases, open_database
from jobcast.store.history import load_history
from jobcast.store.ingests import undo_ingest
from jobcast.store.tokens import Grant
from jobcast.targets import TARGETS
from support.sites import FIRST, by_user, steady_jobs, store

BOUNDED = "[defaults]\nhistory_jobs = 30\n"


@pytest.fixture(scope="module")
def original(new_home):
    """Two ingests, of which only the second has the user zelda."""
    home = new_home(BOUNDED)
    store(home, "s", steady_jobs(0, 100, by_user))
    store(home, "s", steady_jobs(100, 3, by_user).assign(user="zelda", script="run /home/zelda"))
    close_databases()
    (home.path / "jobs.parquet").unlink()
    return home


@pytest.fixture
def home(original, tmp_path, monkeypatch):
    """A copy whose registry is down."""

    def down(home, site):
        raise OSError("MLflow is down")

    monkeypatch.setattr(champions, "Registry", down)
    return Home(shutil.copytree(original.path, tmp_path / "copy", ignore=shutil.ignore_patterns("mlflow")))


def ids(history):
    return history.jobs.job_id.tolist()


def cached_bytes(home):
    return b"".join(path.read_bytes() for path in (home.path / "cache").rglob("*") if path.is_file())


def replace_store(home, content):
    close_databases()
    (home.path / "jobcast.db").write_bytes(content)


def client_of(home):
    return TestClient(build_app(Champions(home), Recorder(home)))


def counted(monkeypatch, module, name):
    calls, function = [], getattr(module, name)
    monkeypatch.setattr(module, name, lambda *given: calls.append(given) or function(*given))
    return calls


def fill_disk(monkeypatch):
    def full(*_):
        raise sqlite3.OperationalError("database or disk is full")

    monkeypatch.setattr(cache, "write_history", full)
    monkeypatch.setattr(cache, "write_changes", full)


def test_new_jobs_are_added_with_no_reload_and_no_rewrite_and_a_restart_has_them(home, monkeypatch):
    service = Champions(home)
    service.state("s")
    loads, rewrites = (
        counted(monkeypatch, champions, "load_history"),
        counted(monkeypatch, cache, "write_history"),
    )
    store(home, "s", steady_jobs(103, 20, by_user))
    held = ids(service.refresh("s").history)
    assert not loads
    assert not rewrites
    assert held == load_history(open_database(home), "s", 30).jobs["job_id"].tolist()
    assert {"102", "122"} <= set(held)
    replace_store(home, b"not a database" * 100)
    assert ids(Champions(home).state("s").history) == held


@pytest.mark.parametrize("restarts", [False, True])
@pytest.mark.parametrize("disk_is_full", [False, True])
def test_removed_jobs_leave_the_history_and_the_cache(home, monkeypatch, restarts, disk_is_full):
    service = Champions(home)
    service.state("s")
    assert b"zelda" in cached_bytes(home)
    undo_ingest(open_database(home), "s")
    if disk_is_full:
        fill_disk(monkeypatch)
    state = (Champions(home) if restarts else service).refresh("s")
    assert ids(state.history)[-1] == "99"
    assert len(state.history) == 30
    assert b"zelda" not in cached_bytes(home)
    assert ("disk" in state.faults) == disk_is_full


def test_an_erased_user_leaves_the_history_and_the_cache_which_is_then_written_again(home):
    service = Champions(home)
    assert "zelda" in service.state("s").history.jobs.user
    erase_user(home, "s", "zelda")
    assert "zelda" not in service.refresh("s").history.jobs.user
    assert b"zelda" not in cached_bytes(home)
    assert len(SiteCache(home, "s").history()) == 30


def test_jobs_that_are_removed_while_the_cache_is_written_do_not_stay_in_it(home, monkeypatch):
    write = cache.write_history
    monkeypatch.setattr(
        cache, "write_history", lambda *given: undo_ingest(open_database(home), "s") and write(*given)
    )
    Champions(home).state("s")
    assert b"zelda" not in cached_bytes(home)


def test_a_full_disk_keeps_the_older_cache_and_a_deleted_or_damaged_one_is_written_again(home, monkeypatch):
    service, path = Champions(home), home.path / "cache" / "s" / "history.db"
    first = ids(service.state("s").history)
    for spoil in path.unlink, lambda: path.write_bytes(path.read_bytes()[:9_000]):
        spoil()
        service.refresh("s")
        assert ids(SiteCache(home, "s").history()) == first
    path.write_bytes(path.read_bytes()[:8_192] + bytes(4_096) + path.read_bytes()[12_288:])
    Champions(home).state("s")
    assert ids(SiteCache(home, "s").history()) == first
    fill_disk(monkeypatch)
    store(home, "s", steady_jobs(103, 1, by_user))
    assert ids(service.refresh("s").history)[-1] == "103"
    assert ids(SiteCache(home, "s").history()) == first


@pytest.mark.parametrize("damaged", ["cpu.1.5/model.json", "models.json"])
def test_with_the_registry_down_one_damaged_file_costs_no_other_model(home, damaged):
    names = {"runtime", "cpu", "mem_max"}
    SiteCache(home, "s").keep_models({name: Served(LastTwo(TARGETS[name]), Stamp(1, 5)) for name in names})
    (home.path / "cache" / "s" / damaged).write_text('{"form')
    for _ in range(2):
        served = {name for name, each in Champions(home).state("s").models.items() if each.version == 1}
        assert served == names - {damaged.partition(".")[0]}


def emptied_file(home):
    replace_store(home, b"")


def emptied_tables(home):
    with closing(sqlite3.connect(home.path / "jobcast.db")) as database, database:
        database.execute("DELETE FROM sites")


def truncated_file(home):
    close_databases()
    replace_store(home, (home.path / "jobcast.db").read_bytes()[:5_000])


@pytest.mark.parametrize("spoil", [emptied_file, emptied_tables, truncated_file])
def test_the_cache_answers_for_a_spoilt_store_and_no_answer_shows_where_that_is(home, spoil):
    request = {"site": "s", "jobs": [{"user": "u1"}]}
    good = client_of(home).post("/v1/predict", json=request).json()
    spoil(home)
    client = client_of(home)
    assert client.post("/v1/predict", json=request).json() == good
    answers = {
        path: client.get(f"{path}?site=s&job_id=1") for path in ("/v1/when", "/v1/forecast", "/forecast")
    }
    assert {answer.status_code for answer in answers.values()} == {503}
    others = [client.get("/"), client.get("/v1/metrics")]
    assert {answer.status_code for answer in others} == {200}
    for changed in {"as_of": FIRST + 12_000}, {"site": "other"}:
        others.append(client.post("/v1/predict", json=request | changed))
    assert not [each.text for each in (*answers.values(), *others) if str(home.path) in each.text]


@pytest.mark.parametrize("restarts", [False, True])
def test_a_removed_site_leaves_a_replica_and_its_cache(home, restarts):
    service = Champions(home)
    service.state("s")
    sites.remove_site(open_database(home), "s")
    service = Champions(home) if restarts else service
    Refresher(service).refresh_all()
    assert not (home.path / "cache" / "s").exists()
    with pytest.raises(NotFoundError):
        service.state("s")


def as_of(service, job_number):
    request = PredictRequest(site="s", jobs=[], as_of=FIRST + 1200 * job_number)
    return service.state_for(request).history


def test_a_past_moment_gets_its_own_history_which_is_loaded_once_and_only_if_needed(home, monkeypatch):
    service, loads = Champions(home), counted(monkeypatch, past, "load_history")
    assert as_of(service, 500) is service.state("s").history
    assert ids(as_of(service, 50)) == [str(number) for number in range(20, 51)]
    assert as_of(service, 50) is as_of(service, 50)
    assert ids(as_of(service, 20)) == [str(number) for number in range(21)]
    assert as_of(service, 10) is as_of(service, 20)
    assert len(loads) == 2
    undo_ingest(open_database(home), "s", 1)
    service.refresh("s")
    assert set(as_of(service, 20).jobs.user) == {"zelda"}


def test_a_caller_who_steps_forward_in_time_does_not_cause_a_load_at_each_step(home, monkeypatch):
    monkeypatch.setattr(past, "LATER_SHARE", 0.4)
    service, loads = Champions(home), counted(monkeypatch, past, "load_history")
    for number in range(50, 70):
        assert {str(number - 15), str(number)} <= set(ids(as_of(service, number)))
    assert len(loads) <= 5


@pytest.mark.parametrize(("scope", "status"), [("predict", 429), ("read", 200), (None, 200)])
def test_the_shared_token_cannot_make_it_load_past_moments_without_end(home, monkeypatch, scope, status):
    monkeypatch.setattr(past, "BURST_SECONDS", 1e-6)
    monkeypatch.setattr(past, "CORE_SHARE", 1e-6)
    app, grant = client_of(home).app, scope and Grant("s", scope)

    async def granted(request, receive, send):
        await app(request | {"grant": grant}, receive, send)

    client = TestClient(granted)
    first, second, again, present = (
        client.post("/v1/predict", json={"site": "s", "jobs": [{}], "as_of": FIRST + 1200 * number})
        for number in (50, 70, 50, 500)
    )
    assert [each.status_code for each in (first, second, again, present)] == [200, status, 200, 200]
    assert status == 200 or int(second.headers["Retry-After"]) > 0


@pytest.mark.parametrize("hangs", [False, True])
def test_it_is_ready_once_its_sites_are_loaded_and_a_broken_one_does_not_stop_that(home, monkeypatch, hangs):
    store(home, "broken", steady_jobs(0, 1, by_user))
    service, over, seen = Champions(home), threading.Event(), []
    rounds = Refresher(service)

    def load(engine, site, most):
        seen.append(rounds.is_ready)
        if site == "s":
            return load_history(engine, site, most)
        if hangs:
            monkeypatch.setattr(refresher, "LOADING_SECONDS", 0)
            over.wait()
        raise ValueError("a damaged page")

    monkeypatch.setattr(champions, "load_history", load)
    # The other site gets its usual time, once the first has been given up on.
    monkeypatch.setattr(
        refresher.log, "warning", lambda *_: monkeypatch.setattr(refresher, "LOADING_SECONDS", 300)
    )
    rounds.refresh_all()
    over.set()
    assert seen == [False, False]
    assert rounds.is_ready
    assert list(service.states) == ["s"]


def test_it_is_ready_with_no_site_at_all_but_not_with_none_that_it_can_load(home, tmp_path):
    empty, broken = Refresher(Champions(Home(tmp_path / "empty"))), Refresher(Champions(home))
    truncated_file(home)
    for rounds in empty, broken:
        rounds.refresh_all()
    assert empty.is_ready
    assert not broken.is_ready
