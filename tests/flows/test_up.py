"""`jobcast up` for three sites on PostgreSQL, with shortened schedules."""

import base64
import json
import signal
import subprocess
from urllib.parse import quote

import psutil
import psycopg
import pytest

from jobcast.home import Home
from jobcast.ingest.writing import write_jobs
from jobcast.models.registry.versions import Registry
from jobcast.pipeline.operations.processes import free_port, is_answering
from jobcast.pipeline.training.manual import roll_back
from jobcast.pipeline.training.train import train_site
from jobcast.store.database import open_database
from jobcast.store.jobs import load_jobs
from support.browser import page_at
from support.command import JOBCAST, jobcast
from support.service import call, runtime_answer
from support.sites import by_size, by_user, configured, ending_now, eventually, steady_jobs, store

pytestmark = pytest.mark.stack

PATIENCE_SECONDS = 600


def site_settings(site, check_seconds=3600, ingest_seconds=3600, training=""):
    return f"""
        [sites.{site}]
        schedule = {{ ingest_seconds = {ingest_seconds}, check_seconds = {check_seconds} }}
        ingest.sources = [{{ path = "{site}-*.csv" }}]
        training = {{ {training} }}
    """


class Running:
    def __init__(self, url):
        self.base = f"""
            database_url = "{url}"
            service = {{ port = {free_port()}, refresh_seconds = 1 }}
            up = {{ mlflow_port = {free_port()}, prefect_port = {free_port()}, poll_seconds = 2 }}
            defaults.training = {{ targets = ["runtime"], models = ["rf"], retrain_every_jobs = 150 }}
        """
        self.home = configured(Home(), self.base)
        self.better = ending_now(
            steady_jobs(0, 1400, lambda job: (by_user if int(job["job_id"]) < 400 else by_size)(job))
        )
        self.worse = ending_now(steady_jobs(0, 600, by_size))

    def settle(self, *sites):
        self.home = configured(self.home, self.base + "".join(sites))

    def prefect(self, path, body):
        password = base64.b64encode(f"admin:{self.home.password()}".encode()).decode()
        return call(
            f"{self.addresses['prefect']}/api/{path}", body, headers={"Authorization": f"Basic {password}"}
        )[1]


def test_three_sites_learn_are_gated_roll_back_and_are_forecast(postgres_url, site_jobs):
    up = Running(postgres_url)
    home = up.home
    for site, jobs in ("better", up.better[:400]), ("worse", up.worse[:400]):
        store(home, site, jobs)
        train_site(home, site)
    write_jobs(up.better[400:], home.path / "better-1.csv")
    # The third site's source is missing for now, and from now on the second's fresh fits are crippled.
    store(home, "worse", up.worse[400:])
    up.settle(
        site_settings("better", check_seconds=45),
        site_settings("late"),
        "[sites.worse.training]\nfit_jobs = 1\n",
    )
    with subprocess.Popen([JOBCAST, "up", "--json"], stdout=subprocess.PIPE, text=True) as process:
        try:
            up.addresses = json.loads("".join(process.stdout.readline() for _ in range(5)))
            check_learning(up)
            check_a_site_added_without_a_restart(up, site_jobs)
            check_dashboards(up)
            check_restarts(up, process)
            servers = psutil.Process(process.pid).children(recursive=True)
        except BaseException:
            for log in home.folder("logs").iterdir():
                print(log.name, log.read_text()[-6000:], sep="\n")
            raise
        finally:
            process.send_signal(signal.SIGTERM)
    assert process.returncode == 0
    assert not psutil.wait_procs(servers, timeout=10)[1]


def check_learning(up):
    service = up.addresses["service"]
    eventually(lambda: runtime_answer(service, "better")["model"] == "rf", PATIENCE_SECONDS)
    assert len(load_jobs(open_database(up.home), "better")) == 1400
    roll_back(up.home, "better", "runtime")
    eventually(lambda: runtime_answer(service, "better")["version"] == 1)
    tracking = Registry(up.home, "worse").tracking
    eventually(
        lambda: "worse than the champion" in tracking.latest_contest("runtime")[0].tags["decision"],
        PATIENCE_SECONDS,
    )
    assert runtime_answer(service, "worse")["version"] == 1
    failing = {"flow_runs": {"name": {"any_": ["ingest late"]}}}
    eventually(
        lambda: any(run["run_count"] > 1 for run in up.prefect("flow_runs/filter", failing)), PATIENCE_SECONDS
    )


def check_a_site_added_without_a_restart(up, site_jobs):
    write_jobs(ending_now(site_jobs[:300]), up.home.path / "late-1.csv")
    training = 'targets = ["runtime", "cpu_class"], models = ["rf", "svm", "cnn2d"], options.cnn2d.epochs = 1'
    up.settle(site_settings("better"), site_settings("late", ingest_seconds=3599, training=training))
    service = up.addresses["service"]
    for site in "better", "worse", "late":
        eventually(lambda site=site: call(f"{service}/v1/forecast?site={site}")[0] == 200, PATIENCE_SECONDS)
    eventually(lambda: Registry(up.home, "late").tracking.latest_contest("cpu_class"), PATIENCE_SECONDS)
    eventually(lambda: runtime_answer(service, "late")["version"] == 1)


def check_dashboards(up):
    mlflow = up.addresses["mlflow"]
    assert call(f"{mlflow}/")[0] == call(f"{up.addresses['prefect']}/api/flows/filter", {})[0] == 401
    tracking = Registry(up.home, "late").tracking
    experiment = tracking.client.get_experiment_by_name("jobcast-late").experiment_id
    runs = [
        run.id for run in tracking.latest_contest("cpu_class") if run.tags["model"] in ("cnn2d", "rf", "svm")
    ]
    signed_in = {"http_credentials": {"username": "admin", "password": up.home.password()}}
    with page_at(f"{mlflow}/#/experiments/{experiment}/runs", **signed_in) as (page, requested):
        for family in "cnn2d", "rf", "svm":
            page.get_by_text(f"cpu_class/{family}").first.wait_for()
        page.goto(
            f"{mlflow}/#/compare-runs?runs={quote(json.dumps(runs))}&experiments={quote(json.dumps([experiment]))}"
        )
        page.get_by_text("Comparing 3 Runs").first.wait_for()
        page.get_by_text("kappa").first.wait_for(state="attached")
        assert not [address for address in requested if not address.startswith((mlflow, "data:", "blob:"))]
        assert page.request.get(f"{mlflow}/ajax-api/3.0/mlflow/assistant/config").text() == "Switched off."
    with psycopg.connect(up.home.database_url.replace("+psycopg", "")) as database:
        assert database.execute("SELECT count(*) FROM prefect.flow_run, mlflow.runs").fetchone()[0] > 0


def check_restarts(up, process):
    assert "already running" in jobcast("up", home=up.home, ok=False).stderr

    def service():
        children = psutil.Process(process.pid).children(recursive=True)
        return next(each for each in children if each.cmdline()[3:5] == ["jobcast.cli", "serve"])

    killed = service()
    killed.kill()
    eventually(lambda: is_answering(f"{up.addresses['service']}/readyz") and service() != killed)
    assert runtime_answer(up.addresses["service"], "better")["version"] == 1
