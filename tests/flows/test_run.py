"""`jobcast run` through the real Prefect, Great Expectations, MLflow and BentoML."""

import json
import os
import signal
import subprocess

import psutil
import pytest

from jobcast.ingest.writing import write_jobs
from support.browser import page_at
from support.command import JOBCAST, jobcast, jobcast_json
from support.page_checks import failed_charts
from support.sites import configured, eventually

pytestmark = pytest.mark.stack

SETTINGS = """
[defaults.training]
targets = ["runtime", "read_bytes", "write_bytes", "mem_max", "cpu_class", "wait"]
options.cnn2d.epochs = 2
options.queue_state.steps = 10
"""
BROKEN_SVM = """
[defaults.training]
targets = ["runtime", "mem_max", "cpu_class"]
models = ["svm"]
options.svm.no_such_option = 1
"""
MARKUP = "<img src=x onerror=alert(1)>$x$"


def processes_of(home):
    def belongs(process):
        try:
            return process.environ().get("JOBCAST_HOME") == str(home.path)
        except psutil.Error:
            return False

    return [process for process in psutil.process_iter() if belongs(process)]


@pytest.fixture(scope="module")
def log(site_jobs, tmp_path_factory):
    path = tmp_path_factory.mktemp("run") / "jobs.csv"
    write_jobs(site_jobs.assign(user=site_jobs["user"] + MARKUP, name=site_jobs["name"] + MARKUP), path)
    return path


@pytest.fixture(scope="module")
def ran(new_home, log):
    home = new_home(SETTINGS)
    return home, jobcast_json("run", log, "--site", "s", home=home, cwd=log.parent)


def test_a_run_leaves_champions_a_forecast_and_no_process(ran):
    home, result = ran
    assert (result["ingests"][0]["stored"], result["training"]["jobs"]) == (600, 600)
    decisions = {each["target"]: each for each in result["training"]["decisions"]}
    assert all(each["promoted"] for each in decisions.values())
    assert list(decisions["cpu_class"]["scores"]) == ["request", "last2", "rf", "svm", "cnn2d", "precedent"]
    assert list(decisions["wait"]["scores"]) == ["no_wait", "last_wait", "queue_state"]
    runtime = decisions["runtime"]
    assert runtime["family"] == max(
        runtime["scores"], key=lambda family: runtime["scores"][family]["mean_accuracy"]
    )
    assert result["forecast"]["jobs"]
    assert max(result["forecast"]["io"]["total"]["p50"]) > 0
    assert processes_of(home) == []


def test_the_report_answers_on_its_first_screen_loads_nothing_and_shows_text_as_text(ran, log):
    with page_at((log.parent / ran[1]["report"]).as_uri()) as (page, requested):
        assert page.locator("#summary .findings").first.bounding_box()["y"] < 500
        assert "Who would lose" in page.inner_text("#verdict")
        assert MARKUP in page.inner_text("#usage")
        assert failed_charts(page) == []
        assert page.locator(".chart-drawn").count() >= 8
        assert page.locator("img").count() == 0
        assert [address for address in requested if not address.startswith("data:")] == [page.url]


def test_the_other_commands_work_on_what_a_run_left(ran, tmp_path):
    home = ran[0]
    status = jobcast_json("status", home=home)["sites"][0]
    assert (status["health"]["jobs"], len(status["health"]["champions"])) == (600, 6)
    assert all(check["fault"] is None for check in jobcast_json("doctor", home=home))
    scores = jobcast_json("replay", "--site", "s", "--model", "rf", "--out", tmp_path / "f.csv", home=home)
    lines = (tmp_path / "f.csv").read_text().splitlines()
    assert (lines[0], len(lines), scores["scores"]["jobs"]) == (
        "job_id,actual,predicted,p10,p50,p90",
        481,
        480,
    )
    assert MARKUP in jobcast("users", "--site", "s", home=home).stdout


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_run_leaves_no_process(ran, log, ending):
    home = ran[0]
    options = {"env": os.environ | {"JOBCAST_HOME": str(home.path)}, "stderr": subprocess.PIPE, "text": True}
    # A test run that was started in the background ignores Ctrl-C, and its children would inherit that.
    options["preexec_fn"] = lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
    with subprocess.Popen([JOBCAST, "run", log, "--site", "t"], cwd=log.parent, **options) as run:
        assert any(line.startswith("Training") for line in run.stderr)
        assert len(processes_of(home)) > 1
        run.send_signal(ending)
        said = run.communicate(timeout=120)[1]
    assert run.returncode != 0, said
    assert "Traceback" not in said, said
    if ending == signal.SIGINT:
        assert processes_of(home) == []
    eventually(lambda: not processes_of(home))


def test_a_mistake_gets_one_message(ran, log):
    failed = jobcast("run", "missing.swf", "--site", "s", home=ran[0], ok=False, cwd=log.parent)
    assert failed.stderr == "jobcast: missing.swf: no such file or folder\n"
    (log.parent / "notes.txt").write_text("Nothing about jobs.\n")
    failed = jobcast("run", "notes.txt", "--site", "s", home=ran[0], ok=False, cwd=log.parent)
    assert failed.stderr.splitlines()[-1].startswith("jobcast: ") and "notes.txt" in failed.stderr


def test_a_target_that_fails_makes_the_run_fail_but_not_its_forecast_or_report(ran, log, tmp_path):
    home = ran[0]
    configured(home, BROKEN_SVM)
    try:
        targets = "--target", "runtime", "--target", "cpu_class"
        failed = jobcast("run", log, "--site", "s", *targets, "--json", home=home, ok=False, cwd=tmp_path)
    finally:
        configured(home, SETTINGS)
    assert "The training of cpu_class failed" in failed.stderr
    result = json.loads(failed.stdout)
    assert [each["target"] for each in result["training"]["decisions"]] == ["runtime"]
    assert result["forecast"]["jobs"]
    assert (tmp_path / result["report"]).exists()
