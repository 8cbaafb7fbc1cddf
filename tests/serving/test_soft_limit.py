"""The soft limit that is served, and that it is the one that is simulated."""

import sys

import pytest

from jobcast.client import jobcast_client
from jobcast.jobs import job_table
from jobcast.pipeline.forecast.site import Site
from jobcast.pipeline.simulate.compare import compare_schedules
from jobcast.pipeline.training.manual import promote_family
from jobcast.pipeline.training.train import train_site
from jobcast.serving.answers import answer
from jobcast.serving.champions import Champions
from jobcast.serving.schemas import PredictRequest
from jobcast.settings.forecast import Cluster
from support.queues import DAY, HOUR
from support.sites import FIRST, store

JOB = {"user": "ada", "cpus": 80, "requested_seconds": DAY}
RUNTIME = 5 * HOUR - 30


@pytest.fixture(scope="module")
def home(new_home):
    """One job at a time, so the machine seems to have 80 CPUs."""
    home = new_home('[defaults.training]\ntargets = ["runtime"]\nmodels = ["last2"]')
    starts = range(int(FIRST), int(FIRST + 150 * DAY), int(DAY))
    jobs = [{"job_id": str(at), "submit": at, "start": at, "end": at + RUNTIME} for at in starts]
    store(home, "s", job_table([JOB | {"state": "completed"} | job for job in jobs]))
    train_site(home, "s")
    promote_family(home, "s", "runtime", "last2")
    return home


@pytest.fixture(scope="module")
def ask(home):
    state = Champions(home).state("s")

    def ask(*jobs, **options):
        request = PredictRequest(site="s", jobs=jobs, **options)
        return answer(home, request, state.models, state.history, state.info)

    return ask


def served(ask, **job):
    return ask(JOB | job)[0]["runtime"].get("soft_limit_seconds")


def test_the_served_limit_is_the_simulated_one(home, ask):
    found = compare_schedules(
        Site.load(home, "s"), ["soft-limits"], ["last2", "actual"], home.settings.site("s").training, runs=1
    )
    assert [each.jobs["estimate_seconds"].iloc[-1] for each in found.schedules] == [served(ask)] * 2
    assert served(ask) == 4 * HOUR + 40 * 60


@pytest.mark.parametrize(
    "job",
    [{"requested_seconds": None}, {"requested_seconds": 5 * HOUR}, {"user": "new"}, {"elapsed_seconds": 9}],
)
def test_a_job_that_keeps_its_request_has_none(ask, job):
    assert served(ask, **job) is None


def test_it_follows_the_polled_cluster_and_outlasts_a_damaged_one(home, ask):
    usual, path = served(ask), home.folder("sites", "s") / "cluster.json"
    try:
        path.write_text(Cluster.model_validate({"partitions": {"all": {"cpus": 1600}}}).model_dump_json())
        assert served(ask) == pytest.approx(3.5 * HOUR, abs=60)
        path.write_text("{")
        assert served(ask) == usual
    finally:
        path.unlink()


@pytest.mark.parametrize(("user", "printed"), [("ada", "4:40:00\n"), ("new", "")])
def test_the_light_client_prints_the_time_alone(ask, tmp_path, monkeypatch, capsys, user, printed):
    (script := tmp_path / "job.pbs").write_text("#!/bin/sh\n#PBS -l select=1:ncpus=80,walltime=24:00:00\n")
    monkeypatch.setattr(jobcast_client.Client, "predict", lambda _, site, jobs, **more: ask(*jobs, **more))
    monkeypatch.setattr(sys, "argv", ["client", "soft-limit", str(script), "--site=s", f"--user={user}"])
    jobcast_client.main()
    assert capsys.readouterr().out == printed
