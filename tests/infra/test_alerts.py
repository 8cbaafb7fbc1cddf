"""The Prometheus alert rules, against the real service's metrics and in promtool."""

import json
import re
import subprocess

import yaml
from prometheus_client.parser import text_string_to_metric_families

from jobcast.pipeline.operations.health import check_health
from jobcast.store.database import open_database
from jobcast.store.forecasts import save_forecast
from support.command import installed
from support.docs import ROOT
from support.queues import example_forecast
from support.service import call, runtime_answer, serving
from support.sites import by_user, ending_now, serve_for, steady_jobs, store

RULES = ROOT / "infra/prometheus/alerts.yml"


def test_every_rule_reads_series_and_labels_that_the_service_gives(trained):
    # Enough users to measure drift, served predictions to score, and a forecast with a burst.
    jobs = ending_now(steady_jobs(400, 300, by_user))
    store(trained, "s", jobs.assign(user=jobs["job_id"]))
    serve_for(trained, jobs, 100)
    check_health(trained, "s")
    save_forecast(open_database(trained), example_forecast("s"))
    with serving(trained) as url:
        runtime_answer(url, "s")
        families = text_string_to_metric_families(call(f"{url}/v1/metrics")[1])
    series = [(sample.name, sample.labels) for family in families for sample in family.samples]
    series.append(("up", {"job": "jobcast", "instance": url}))  # Prometheus adds this one itself.

    (group,) = yaml.safe_load(RULES.read_text())["groups"]
    for rule in group["rules"]:
        selectors = re.findall(r"\b(up|jobcast_\w+)\b(?:{(.*?)})?", rule["expr"])
        assert selectors, rule["alert"]
        for name, matchers in selectors:
            wanted = dict(re.findall(r'(\w+)="(.*?)"', matchers)).items()
            found = [labels for each, labels in series if each == name and wanted <= labels.items()]
            assert found, f"{rule['alert']} reads {name}{{{matchers}}}, which the service does not give"
            assert set(re.findall(r"\$labels\.(\w+)", rule["annotations"]["summary"])) <= set(found[0])


def test_a_fall_in_accuracy_fires_its_alert(tmp_path):
    series = [
        ("live_score", "mean_accuracy", 0.5),
        ("held_out_score", "mean_accuracy", 0.7),
        ("live_score", "jobs", 300),
    ]
    inputs = [
        {"series": f'jobcast_{name}{{site="s",target="runtime",score="{score}"}}', "values": f"{value}x1500"}
        for name, score, value in series
    ]
    alert = {
        "exp_labels": {"site": "s", "target": "runtime", "score": "mean_accuracy"},
        "exp_annotations": {"summary": "s: runtime is 10 points less accurate than when promoted."},
    }
    case = {"eval_time": "1450m", "alertname": "JobcastAccuracyFell", "exp_alerts": [alert]}
    tests = [{"interval": "1m", "input_series": inputs, "alert_rule_test": [case]}]
    (tmp_path / "test.yml").write_text(json.dumps({"rule_files": [str(RULES)], "tests": tests}))
    subprocess.run([installed("promtool"), "test", "rules", tmp_path / "test.yml"], check=True)
