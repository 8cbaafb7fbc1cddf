"""A home that an earlier release wrote opens whole with today's code, on SQLite and on PostgreSQL.

Today's answers may have more in them than a release's: what the release gave must be there, unchanged.
"""

import json
import os
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import mlflow
import numpy as np
import pandas as pd
import psycopg
import pytest
from prefect.flows import load_flow_from_entrypoint
from starlette.testclient import TestClient
from typer.testing import CliRunner

from jobcast.cli.main import app
from jobcast.flows.runtime import client_environment, prefect_server
from jobcast.home import Home
from jobcast.models.registry.tracking import backend_url, connect
from jobcast.pipeline.operations.processes import free_port
from jobcast.serving.champions import Champions
from jobcast.serving.recorder import Recorder
from jobcast.serving.routes import build_app
from jobcast.store.database import close_databases
from jobcast.targets import TARGETS
from support import release_site
from support.release_site import CHAMPIONS, REPORTS, SETTINGS, SITE, SITE_WITH_SOURCES
from support.releases import RELEASES, ROOT, run_python, unpack
from support.service import call, serving

pytestmark = pytest.mark.stack

WRITER = Path(release_site.__file__).with_name("release_writer.py")


@dataclass(frozen=True)
class Written:
    """`record` is what the release itself answered to `plan`. `folder` has its backup and its service's cache."""

    home: Home
    folder: Path
    plan: dict
    record: dict


@pytest.fixture(scope="module", params=RELEASES)
def release(request, tmp_path_factory):
    return unpack(request.param, tmp_path_factory.mktemp("release"))


@pytest.fixture(scope="module", params=["sqlite", "postgresql"])
def new_database(request):
    """Gives the line of settings that names a new, empty database."""
    if request.param == "sqlite":
        yield lambda name: ""
        return
    cluster = request.getfixturevalue("postgres_cluster")

    def create(name):
        with psycopg.connect(host=cluster, user="jobcast", dbname="postgres", autocommit=True) as server:
            server.execute(f'CREATE DATABASE "{name}"')
        return f'database_url = "postgresql://jobcast@/{name}?host={cluster}"\n'

    yield create
    close_databases()


@pytest.fixture(scope="module")
def old(release, new_database, new_home, tmp_path_factory):
    folder = tmp_path_factory.mktemp("written")
    home = new_home(new_database(folder.name) + SETTINGS)
    plan = release_site.write_inputs(folder, home)
    # Written out, since today's `backend_url` would make the store's tables before the release does.
    mlflow_url = f"sqlite:///{home.path}/mlflow/mlflow.db"
    if home.settings.database_url:
        mlflow_url = (
            home.settings.database_url.replace(":", "+psycopg:", 1) + "&options=-csearch_path%3Dmlflow"
        )
    done = run_python(release, WRITER, folder, JOBCAST_HOME=str(home.path), MLFLOW_TRACKING_URI=mlflow_url)
    assert done.returncode == 0, done.stderr
    return Written(home, folder, plan, json.loads((folder / "record.json").read_text()))


@pytest.fixture(scope="module")
def service(old):
    with serving(old.home) as url:
        yield url


@pytest.fixture
def restored(old, new_database, tmp_path_factory):
    """A new home, filled from the release's backup. A test may change it."""
    path = tmp_path_factory.mktemp("restored")
    if database := new_database(path.name):
        (path / "jobcast.toml").write_text(database + SETTINGS)
    jobcast(Home(path), "restore", old.folder / "backup.tar.gz")
    return Home(path)


def jobcast(home, *arguments):
    """In this process, to save the imports."""
    words, environment = [*map(str, arguments), "--json"], {"JOBCAST_HOME": str(home.path)}
    result = CliRunner().invoke(app, words, env=environment, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)


def assert_kept(released, today, place="the answer"):
    """Equal, but that today's objects may have more fields."""
    if isinstance(released, dict):
        for name, value in released.items():
            assert name in today, f"{place} has lost {name}"
            assert_kept(value, today[name], f"{place}.{name}")
    elif isinstance(released, list):
        assert len(today) == len(released), place
        for number, (value, own) in enumerate(zip(released, today, strict=True)):
            assert_kept(value, own, f"{place}[{number}]")
    else:
        assert today == released, place


def assert_same_reports(old, home):
    for command in REPORTS:
        assert old.record["reports"][command], f"`jobcast {command}` had nothing to compare"
        assert_kept(old.record["reports"][command], jobcast(home, *command.split(), "--site", SITE), command)


def in_order(numbers, estimate, limit):
    """An estimate is served between p10 and p90, and within the job's limit, which a release did not ensure."""
    widened = {"p10": np.minimum(numbers["p10"], estimate), "p90": np.maximum(numbers["p90"], estimate)}
    return {name: np.fmin(value, limit).tolist() for name, value in (numbers | widened).items()}


def assert_same_answers(old, response):
    """The models' own numbers, as far as the job's limit: what is served beyond it is the service's choice."""

    def numbers(job, answers):
        kept = {}
        for target, family in CHAMPIONS.items():
            own = answers[target]
            assert own["model"] == family
            limit = job["requested_seconds"] if target == "runtime" else float("inf")
            kept[target] = {name: own[name] for name in ("estimate", "p10", "p50", "p90") if name in own}
            if "p10" in own:
                kept[target] = in_order(kept[target], own["estimate"], limit)
            kept[target] |= {"version": own["version"], "probabilities": own.get("probabilities")}
        return kept

    assert "predictions" in response, response
    for job, released, today in zip(
        old.plan["request"]["jobs"], old.record["served"]["predictions"], response["predictions"], strict=True
    ):
        assert numbers(job, today) == numbers(job, released)
        for target in CHAMPIONS:
            assert today[target].keys() >= released[target].keys() - {"advice"}


def answers_of(home, request):
    """From the service's routes, without the seconds that starting its server takes."""
    return TestClient(build_app(Champions(home), Recorder(home))).post("/v1/predict", json=request).json()


def test_the_release_cannot_import_a_module_that_only_today_has(release):
    moved = release / "jobcast" / "errors.py"
    assert (ROOT / "jobcast" / moved.name).exists()
    hidden = moved.rename(moved.with_suffix(".hidden"))
    try:
        done = run_python(release, "-c", "import jobcast.errors")
    finally:
        hidden.rename(moved)
    assert "No module named 'jobcast.errors'" in done.stderr


def test_the_release_alone_wrote_the_home_with_a_champion_of_every_family(release, old):
    assert old.record["files"]
    assert [file for file in old.record["files"] if not Path(file).is_relative_to(release)] == []
    assert set(CHAMPIONS.values()) == set(old.record["families"])


def test_settings_mean_the_same(old):
    assert_kept(old.record["settings"], old.home.settings.model_dump(mode="json", by_alias=True), "settings")


def test_jobs_ingests_models_and_tokens_are_the_same(old):
    assert_same_reports(old, old.home)


def test_mlflow_loads_each_champion_and_it_predicts_the_same(old, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", backend_url(old.home))
    jobs = pd.read_parquet(old.folder / "asked.parquet")
    for target, family in CHAMPIONS.items():
        model = mlflow.pyfunc.load_model(f"models:/{SITE}.{target}@champion")
        released = old.record["pyfunc"][target]
        if not TARGETS[target].is_class:
            amounts = {name: released[name] for name in ("predicted", "p10", "p50", "p90")}
            limits = jobs["requested_seconds"].to_numpy() if target == "runtime" else np.inf
            released = released | in_order(amounts, released["predicted"], limits)
        assert_kept(released, model.predict(jobs).to_dict("list"), f"{family} of {target}")


def test_the_token_opens_the_service_which_answers_the_same(old, service):
    assert call(f"{service}/v1/predict", old.plan["request"])[0] == 401
    assert_same_answers(old, call(f"{service}/v1/predict", old.plan["request"], old.record["token"])[1])


def test_the_forecast_is_served_as_it_was_made(old, service):
    assert old.record["forecast"]["jobs"]
    assert old.record["forecast"]["io"]
    status, forecast = call(f"{service}/v1/forecast?site={SITE}", token=old.record["token"])
    assert status == 200
    assert_kept(old.record["forecast"], forecast, "forecast")
    assert call(f"{service}/forecast?site={SITE}", token=old.record["token"])[0] == 200


def test_the_cache_alone_answers_the_same_while_the_database_is_down(old, tmp_path):
    shutil.copytree(old.folder / "cache", tmp_path / "cache")
    (tmp_path / "jobcast.toml").write_text(f'database_url = "sqlite:///{tmp_path}/absent/store.db"')
    assert_same_answers(old, answers_of(Home(tmp_path), old.plan["request"]))


def test_the_backup_restores_and_needs_nothing_of_the_old_home(old, restored):
    assert_same_reports(old, restored)
    assert restored.settings.sites == old.home.settings.sites
    for version in connect(restored).search_model_versions():
        assert version.source.startswith(restored.path.as_uri())
    artifacts = old.home.path / "mlflow" / "artifacts"
    hidden = artifacts.rename(artifacts.with_name("hidden"))
    try:
        assert_same_answers(old, answers_of(restored, old.plan["request"]))
    finally:
        hidden.replace(artifacts)


def test_the_last_ingest_can_be_undone(old, restored):
    assert old.record["jobs_before_last_ingest"] != old.record["reports"]["jobs"]
    jobcast(restored, "undo", "--site", SITE)
    assert_kept(old.record["jobs_before_last_ingest"], jobcast(restored, "jobs", "--site", SITE), "jobs")


def test_deployments_load_and_a_waiting_run_goes_on_where_the_release_stopped(old):
    port = free_port()
    environment = client_environment(old.home, f"http://127.0.0.1:{port}")
    release_site.write_source_file(old.home, 2)
    with prefect_server(old.home, port, scheduling=False) as server:
        server.wait_until_ready()
        deployments = release_site.ask_prefect(environment, "deployments/filter")
        flows = {load_flow_from_entrypoint(each["entrypoint"]).name: each for each in deployments}
        assert flows.keys() >= {f"scheduled-{job}" for job in ("ingest", "slurm-poll", "check", "forecast")}
        for name, deployment in flows.items():
            assert name in deployment["tags"]
        of_ingest = {"deployments": {"id": {"any_": [flows["scheduled-ingest"]["id"]]}}}
        (run,) = release_site.ask_prefect(environment, "flow_runs/filter", of_ingest)
        command = [sys.executable, "-P", "-m", "prefect", "flow-run", "execute", run["id"]]
        done = subprocess.run(
            command, env=os.environ | environment, capture_output=True, text=True, timeout=600
        )
        (run,) = release_site.ask_prefect(environment, "flow_runs/filter", of_ingest)
    assert run["state_type"] == "COMPLETED", done.stderr
    ingests = jobcast(old.home, "ingests", "--site", SITE_WITH_SOURCES)["ingests"]
    assert [Path(each["file"]).name for each in ingests] == ["source-2.csv", "source-1.csv"]
