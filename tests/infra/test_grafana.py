"""The Grafana dashboard and the alert rules, against a real Prometheus that scrapes the real service."""

import json
import math
import re
import subprocess
import time
from contextlib import ExitStack
from types import SimpleNamespace
from urllib.parse import urlencode

import pandas as pd
import pytest
import yaml

from jobcast.jobs import job_table
from jobcast.pipeline.operations.health import check_health
from jobcast.pipeline.training.train import train_site
from jobcast.settings.forecast import Cluster
from jobcast.store.database import open_database
from jobcast.store.forecasts import save_forecast
from jobcast.store.tokens import create_token
from support.command import installed
from support.docs import ROOT
from support.prometheus import scraping
from support.queues import example_forecast
from support.service import call, serving
from support.sites import QUICK, by_user, ending_now, eventually, serve_for, steady_jobs, store

pytestmark = pytest.mark.stack

DASHBOARD = json.loads((ROOT / "infra/grafana/jobcast.json").read_text())
PANELS = [panel for panel in DASHBOARD["panels"] if panel["type"] != "row"]
CLUSTER = Cluster(
    partitions={"cpu": {"cpus": 64, "queues": ["short"]}, "gpu": {"cpus": 32, "gpus": 8, "down_gpus": 2}},
    sizes={"cpu": {"cpus": 64}, "short": {"cpus": 32}, "gpu": {"cpus": 32, "gpus": 8}},
)


def fill(home):
    """Enough users to measure drift, served predictions to score, a queue, and a forecast with a burst."""
    jobs, now = ending_now(steady_jobs(0, 700, by_user)).assign(queue="cpu"), time.time() // 1
    running = {"state": "running", "submit": now - 900, "start": now - 300, "cpus": 16}
    waiting = {"state": "pending", "submit": now - 7_200, "cpus": 4}
    queue = [
        running | {"queue": "short"},
        running | {"queue": "gpu", "gpus": 6},
        waiting | {"queue": "cpu,short"},
        waiting | {"queue": "gpu", "gpus": 4},
        waiting | {"queue": "gpu", "pending_reason": "JobHeldUser"},
    ]
    queue = job_table([job | {"job_id": f"q{number}"} for number, job in enumerate(queue)])
    everything = pd.concat([jobs, queue], ignore_index=True)
    store(home, "s", everything.assign(user="secret" + everything["job_id"]))
    store(home, "other", steady_jobs(0, 5, by_user))
    (home.folder("sites", "s") / "cluster.json").write_text(CLUSTER.model_dump_json())
    train_site(home, "s", models=["last2"])
    serve_for(home, jobs, 100)
    check_health(home, "s")
    save_forecast(open_database(home), example_forecast("s"))


@pytest.fixture(scope="module")
def stack(new_home, tmp_path_factory):
    """Prometheus has the settings that the manual gives, but scrapes more often."""
    home = new_home(QUICK.replace("[service]", "[service]\nrequire_tokens = true"))
    folder = tmp_path_factory.mktemp("prometheus")
    fill(home)
    (folder / "token").write_text(token := create_token(open_database(home), "s", "read"))
    settings = yaml.safe_load(
        re.search(r"(?s)```yaml\n(.*?)```", (ROOT / "docs/monitoring.md").read_text())[1]
    )
    with ExitStack() as servers:
        service, (job,) = servers.enter_context(serving(home)), settings["scrape_configs"]
        job["static_configs"][0]["targets"] = [service.removeprefix("http://")]
        job["authorization"]["credentials_file"] = str(folder / "token")
        settings["rule_files"] = [str(ROOT / "infra/prometheus/alerts.yml")]
        settings["global"] = {"scrape_interval": "2s", "evaluation_interval": "1s"}
        url = servers.enter_context(scraping(folder, settings))

        def ask(path, **parameters):
            status, body = call(f"{url}/api/v1/{path}?{urlencode(parameters)}")
            assert status == 200, body
            return body["data"]

        eventually(lambda: ask("query", query="jobcast_site_jobs")["result"])
        yield SimpleNamespace(ask=ask, metrics=call(f"{service}/v1/metrics", token=token)[1])


def filled(query, values):
    return re.sub(r"\$(\w+)", lambda found: values[found[1]], query)


def variables(stack):
    """Each one's choices, asked for as Grafana does."""
    choices = {}
    for each in DASHBOARD["templating"]["list"]:
        if each["type"] == "query":
            query = filled(each["query"], {name: found[0] for name, found in choices.items()})
            series, label = re.fullmatch(r"label_values\((.+), (\w+)\)", query).groups()
            choices[each["name"]] = stack.ask(f"label/{label}/values", **{"match[]": series})
    return choices


def shown(stack, panel, partition=".*"):
    """The latest value of each series, by its legend."""
    found, now = {}, math.ceil(time.time())
    for target in panel["targets"]:
        query = filled(target["expr"], {"site": "s", "partition": partition})
        if target.get("instant"):
            series = stack.ask("query", query=query)["result"]
        else:
            series = stack.ask("query_range", query=query, start=now - 600, end=now, step=15)["result"]
        assert series, f"{panel['title']}: {query} gives nothing"
        for each in series:
            legend = filled(re.sub(r"{{(\w+)}}", r"$\1", target["legendFormat"]), each["metric"])
            assert legend not in found, f"{panel['title']} has two series called {legend}"
            found[legend] = float((each.get("value") or each["values"][-1])[1])
    return found


def titled(title, kind="timeseries"):
    (panel,) = [each for each in PANELS if (each["title"], each["type"]) == (title, kind)]
    return panel


def test_the_variables_offer_the_tokens_site_and_its_partitions(stack):
    assert variables(stack) == {"site": ["s"], "partition": ["cpu", "gpu", "short"]}


@pytest.mark.parametrize("partition", [DASHBOARD["templating"]["list"][-1]["allValue"], "(gpu|short)"])
def test_every_query_gives_data(stack, partition):
    assert len(PANELS) > 20
    for panel in PANELS:
        assert all(map(math.isfinite, shown(stack, panel, partition).values())), panel["title"]


def test_the_panels_show_the_queue_as_it_is(stack):
    assert shown(stack, titled("Waiting jobs")) == {"cpu": 1, "gpu": 1, "short": 1, "whole site": 2}
    assert shown(stack, titled("Waiting jobs"), "gpu") == {"gpu": 1, "whole site": 2}
    assert shown(stack, titled("Blocked jobs"))["gpu"] == 1
    assert shown(stack, titled("Median wait"))["gpu"] == 600
    assert 7_200 <= shown(stack, titled("Longest wait so far"))["short"] < 7_800
    assert shown(stack, titled("Utilisation", "stat")) == {"cpu": pytest.approx(1 / 3), "gpu": 0.75}
    assert shown(stack, titled("Utilisation by partition"))["short, cpu"] == 0.5
    assert shown(stack, titled("Utilisation of shared nodes")) == {"cpu, cpu": 0.25}
    gpus = {"allocated": 6, "asked for by waiting jobs": 4, "installed": 8, "down": 2}
    assert shown(stack, titled("GPUs of the site")) == gpus


def test_every_alert_rule_is_evaluated_without_error(stack):
    def rules():
        (group,) = stack.ask("rules")["groups"]
        return all(rule["health"] != "unknown" for rule in group["rules"]) and group["rules"]

    assert {rule["health"] for rule in eventually(rules)} == {"ok"}
    assert stack.ask("query", query='up{job="jobcast"} == 1')["result"]


def test_the_metrics_pass_promtool_and_name_no_user(stack):
    subprocess.run([installed("promtool"), "check", "metrics"], input=stack.metrics, text=True, check=True)
    assert "secret" not in stack.metrics


def test_no_two_panels_overlap_or_share_an_id():
    cells = [
        (x, y)
        for place in (panel["gridPos"] for panel in DASHBOARD["panels"])
        for x in range(place["x"], place["x"] + place["w"])
        for y in range(place["y"], place["y"] + place["h"])
    ]
    assert len(cells) == len(set(cells))
    assert max(cells)[0] < 24
    assert len({panel["id"] for panel in DASHBOARD["panels"]}) == len(DASHBOARD["panels"])
