"""What the scheduled flows leave in a real Prefect."""

import os
import subprocess
import sys

import pytest

from jobcast.flows.reporting import artifact_key
from jobcast.flows.runtime import client_environment, prefect_server
from jobcast.pipeline.operations.processes import announced, free_port
from jobcast.store.database import open_database
from jobcast.store.io_series import load_io_series
from support.browser import page_at
from support.release_site import ask_prefect
from support.sites import configured, eventually

FLOWS = """
import sys
from jobcast.flows.runtime import prefect_runtime
from jobcast.home import Home

with prefect_runtime(Home()):
    from jobcast.flows import schedule

    for flow in schedule.scheduled_ingest, schedule.scheduled_check, schedule.scheduled_forecast:
        if flow is schedule.scheduled_forecast:
            (Home().path / "new/traffic.csv").write_text("time,read_bytes_per_second\\n1700000040,5\\n")
        flow.with_options(retries=0)(sys.argv[1], "s", return_state=True)
"""
STEPS = {"read, validate and store", "prune", "check health", "forecast the queue"}
ODD_NAME = "![x](y)<b>_new_```.csv"


def test_sites_with_like_names_get_different_artifact_keys():
    keys = {artifact_key("poll", site) for site in ("my-site", "My-Site", "my_site", "my.site")}
    assert len(keys) == 4
    assert all(key.replace("-", "").isalnum() and key.islower() for key in keys)


@pytest.mark.stack
def test_each_flow_has_tasks_a_log_with_warnings_and_an_artifact(trained):
    settings = (
        (trained.path / "jobcast.toml").read_text().replace("[service]", f"[service]\nport = {free_port()}")
    )
    home = configured(trained, settings + '[[sites.s.ingest.sources]]\npath = "new"\n')
    rows = "".join(f"{9000 + number},2023-11-21T00:00:00Z\n" for number in range(50))
    (home.folder("new") / ODD_NAME).write_text(f"job_id,submit\n{rows}9999,never\n")
    environment = os.environ | {"JOBCAST_HOME": str(home.path)}
    url = f"http://127.0.0.1:{(port := free_port())}"

    def stored(kind):
        return ask_prefect(client_environment(home, url), f"{kind}/filter")

    with prefect_server(home, port, scheduling=True) as server, announced(home, "prefect", url):
        server.wait_until_ready()
        subprocess.run([sys.executable, "-c", FLOWS, str(home.path)], env=environment, check=True)
        eventually(lambda: {task["name"].rpartition("-")[0] for task in stored("task_runs")} == STEPS)
        logs = stored("logs")
        by_key = {artifact["key"]: artifact for artifact in stored("artifacts")}
        with page_at(url) as (page, _):
            page.evaluate(
                "key => localStorage.setItem('prefect-password', btoa(key))", f"admin:{home.password()}"
            )
            page.goto(f"{url}/artifacts/artifact/{by_key['ingest-s']['id']}")
            page.get_by_text("quarantined").wait_for()
            assert ODD_NAME in "".join(page.inner_text("body").split())

    warnings = "\n".join(each["message"] for each in logs if each["level"] == 30)
    assert "1 of 51 rows were quarantined" in warnings
    assert "The logs end" in warnings
    assert len(load_io_series(open_database(home), "s")) == 1
    assert "450 jobs are stored" in by_key["check-s"]["data"]
    assert by_key["forecast-s"]["data"].startswith("```\n- Failed: No forecast for s")
