"""The docs' commands run as written, and what the docs name exists. The Slurm page's run with the real Slurm."""

import os
import re
import shutil
import subprocess
import sys

import pytest
from typer.testing import CliRunner

from jobcast.cli.main import app
from jobcast.client import jobcast_client
from jobcast.flows.runtime import prefect_server
from jobcast.home import Home
from jobcast.ingest.writing import write_jobs
from jobcast.pipeline.demo.files import write_site_files
from jobcast.pipeline.operations.processes import announced, free_port
from jobcast.pipeline.operations.upkeep import remove_site
from jobcast.pipeline.training.train import train_site
from jobcast.store.database import open_database
from jobcast.store.forecasts import latest_forecast
from jobcast.store.sites import site_names
from support.docs import PAGES, ROOT, blocks, code_of, commands
from support.names import COMMANDS, SETTING_PATHS, checked_names, checked_settings
from support.service import serving
from support.sites import configured, store

SETTINGS = """
[service]
refresh_seconds = 0.3

[defaults.training]
targets = ["runtime", "read_bytes", "write_bytes"]
models = ["precedent"]
options = { cnn2d.epochs = 1, cnn1d.epochs = 1, mlp.epochs = 1, rf.trees = 10 }
"""
by_name = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


@pytest.fixture(scope="module")
def running(new_home):
    home, port = new_home(SETTINGS), free_port()
    with prefect_server(home, port, scheduling=False) as prefect, serving(home) as url:
        prefect.wait_until_ready()
        with announced(home, "prefect", f"http://127.0.0.1:{port}"):
            yield home, url


@pytest.fixture
def run(running, site_jobs, tmp_path, monkeypatch):
    """Runs a command among the files that the docs name; jobcast in this process, to save its imports."""
    home, url = running
    monkeypatch.setattr(
        os, "environ", os.environ.copy() | {"JOBCAST_HOME": str(home.path), "JOBCAST_URL": url}
    )
    monkeypatch.chdir(tmp_path)
    if "mycluster" in site_names(open_database(home)):
        remove_site(home, "mycluster")
    store(home, "mycluster", site_jobs)
    train_site(home, "mycluster")
    write_jobs(site_jobs, tmp_path / "jobs.csv")
    (tmp_path / "logs").mkdir()
    write_site_files(site_jobs, tmp_path / "logs")
    (tmp_path / "job.sh").write_text(site_jobs["script"].dropna().iloc[-1])
    shutil.copy(jobcast_client.__file__, tmp_path)

    def run_words(words):
        words = [word.replace(jobcast_client.DEFAULT_URL, url) for word in words]
        if words[0].endswith("jobcast"):
            result = CliRunner().invoke(app, words[1:], catch_exceptions=False)
            assert result.exit_code == 0, (words, result.output)
            return result.stdout
        return subprocess.check_output(
            [sys.executable if words[0] == "python3" else words[0], *words[1:]], env=os.environ
        )

    return run_words


def is_run_elsewhere(words):
    """CI is `make`'s test, `up` and `serve` have their own, and benchmarks are too long."""
    if words[0] == "make":
        return all(re.search(rf"(?m)^{target}:", (ROOT / "Makefile").read_text()) for target in words[1:])
    if words[0].endswith("python"):
        return (ROOT / words[1]).is_file()
    return words[1:] in (["up"], ["serve"]) or words[0] == "source"


@pytest.mark.stack
@pytest.mark.parametrize(
    "page", [page for page in PAGES if page.name != "slurm.md" and commands(page)], ids=lambda page: page.name
)
def test_commands(page, run):
    for words in commands(page):
        if not is_run_elsewhere(words):
            run(words)
    for code in blocks(page, "python"):
        assert run(["python3", "-c", code])


@pytest.mark.stack
def test_the_demo_goes_through_the_real_readers_and_says_that_it_is_generated(run, tmp_path):
    printed = run(["jobcast", "demo", "--jobs", "300"])
    for expected in "This site is generated", "sacct", "demo has 300 jobs", "IO burst":
        assert expected in printed
    assert latest_forecast(Home(), "demo").io.checked_forecasts > 0
    assert "<b>generated</b>" in (tmp_path / "demo-report.html").read_text()


@pytest.mark.parametrize(
    "text", [pytest.param(text, id=page.name) for page in PAGES for text in blocks(page, "toml")]
)
def test_settings_are_valid(text, home):
    assert configured(home, text).settings.model_fields_set


@by_name
def test_what_a_page_names_exists(page):
    checked = [pair for code in code_of(page) for pair in checked_names(code)]
    checked += checked_settings(page.read_text())
    assert checked, "the page names nothing that can be checked"
    unknown = sorted({name for name, exists in checked if not exists})
    assert not unknown, "Correct these, or add another program's names to FOREIGN in tests/support/names.py."


@pytest.mark.parametrize(
    "code",
    [
        "jobcast retrain --site S",
        "jobcast models forget",
        "jobcast train --site S --policy easy",
        "ingest FILE... --sight S",
        "--no-such-flag",
        "service.prot = 1",
        "[sites.NAME.forecasts]",
        "horizon_fortnights",
        "JOBCAST_HOUSE",
        "GET /v1/nothing",
        "make everything",
        "models/nothing.py",
        "pytest tests/test_docs.py::test_nothing",
    ],
)
def test_a_wrong_name_would_be_found(code):
    assert not all(exists for _, exists in checked_names(code))


def test_every_setting_is_documented():
    words = {word for page in PAGES for code in code_of(page, "toml") for word in re.findall(r"\w+", code)}
    assert sorted({path[-1] for path in SETTING_PATHS} - words - {"*"}) == []


def test_every_command_is_documented():
    shown = "\n".join(code for page in PAGES for code in code_of(page))
    assert [name for name in COMMANDS if not re.search(rf"(?m)(^|jobcast ){name}\b(?!-)", shown)] == []


@by_name
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        linked = page.parent / path if path else page
        assert linked.exists(), path
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", linked.read_text())
            assert anchor in [
                re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings
            ]
