"""The real BentoML service, asked over HTTP."""

import base64
import gzip
import http.client
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jobcast.client import jobcast_client
from jobcast.features.history import History
from jobcast.jobs import SUBMISSION_COLUMNS
from jobcast.models.registry.versions import Registry
from jobcast.pipeline.operations.health import check_health
from jobcast.pipeline.training.manual import promote_family
from jobcast.pipeline.training.train import train_site
from jobcast.store.database import open_database
from jobcast.store.jobs import load_jobs
from jobcast.store.served import load_served
from jobcast.store.tokens import create_token, list_tokens, revoke_token
from support.command import jobcast, jobcast_here, jobcast_json
from support.service import call, runtime_answer, serving
from support.sites import by_user, eventually, steady_jobs, store

SETTINGS = """
[service]
refresh_seconds = 0.3
max_body_bytes = 500_000
max_jobs_per_request = 200

[defaults.training]
targets = ["runtime", "read_bytes", "mem_max", "cpu_class"]
models = ["last2"]
"""
ELSEWHERE = {"Host": "jobcast.example"}


@pytest.fixture(scope="module")
def home(new_home, site_jobs):
    """Trained on 400 jobs of site a; 200 more have arrived since. Site b has no champion."""
    home = new_home(SETTINGS)
    store(home, "a", site_jobs[:400])
    train_site(home, "a")
    promote_family(home, "a", "runtime", "precedent")
    store(home, "a", site_jobs[400:])
    store(home, "b", steady_jobs(0, 20, by_user))
    return home


@pytest.fixture(scope="module")
def url(home):
    with serving(home) as url:
        yield url


def predict(url, jobs, **options):
    status, body = call(f"{url}/v1/predict", {"site": "a", "jobs": jobs} | options)
    assert status == 200, body
    return body["predictions"]


def record(jobs, row):
    return jobs.loc[row, list(SUBMISSION_COLUMNS)].dropna().to_dict()


def test_the_shape_of_an_answer(url):
    first, second = predict(
        url,
        [{"job_id": 7, "requested_seconds": 7200, "end": "ignored", "gpus": ""}, {}],
        quantiles=[0.99, 0.5],
    )
    assert (list(first), first["job_id"], second["job_id"]) == (
        ["job_id", "runtime", "read_bytes", "mem_max", "cpu_class"],
        "7",
        None,
    )
    runtime = first["runtime"]
    assert runtime["model"] == "precedent"
    assert runtime["version"] == 2
    assert (
        runtime["p10"]
        <= runtime["p50"]
        == runtime["quantiles"][1]
        <= runtime["p90"]
        <= runtime["quantiles"][0]
    )
    assert first["read_bytes"]["bytes_per_second"] == pytest.approx(
        first["read_bytes"]["estimate"] / runtime["estimate"]
    )
    assert first["cpu_class"]["estimate"] in (1, 2, 3, 4)
    assert sum(first["cpu_class"]["probabilities"]) == pytest.approx(1)
    assert list(predict(url, [{}], targets=["mem_max", "write_bytes"])[0]) == ["job_id", "mem_max"]
    assert predict(url, []) == []
    assert predict(url, [{"elapsed_seconds": 90_000}])[0]["runtime"]["p10"] >= 90_000


def test_a_regular_user_gets_advice_on_time_and_none_from_the_whole_jobs_memory(url, site_jobs):
    job = record(site_jobs, site_jobs["script"].last_valid_index()) | {"requested_seconds": 1e7}
    regular, newcomer = predict(url, [job, job | {"user": "newcomer"}])
    assert regular["runtime"]["p90"] <= regular["runtime"]["advice"]["limit"] < 1e7
    assert regular["runtime"]["advice"]["risk"] == 0.05
    assert not regular["mem_max"]["little_evidence"]
    assert "advice" not in regular["mem_max"]
    assert newcomer["runtime"]["little_evidence"]
    assert "advice" not in newcomer["runtime"]


@given(
    site=st.sampled_from("ab"),
    user=st.sampled_from([None, "u1", "user03", "newcomer"]),
    limit=st.none() | st.integers(0, 10**6),
    elapsed_share=st.sampled_from([0, 0, 0.3, 0.999, 1, 3]),
    levels=st.lists(st.floats(0.001, 0.999), min_size=1, max_size=5),
)
def test_every_answer_is_ordered_around_its_estimate_and_within_the_limit(
    url, site, user, limit, elapsed_share, levels
):
    elapsed, levels = elapsed_share * (limit or 1000), sorted([*levels, 0.1, 0.5, 0.9])
    job = {"user": user, "requested_seconds": limit, "elapsed_seconds": elapsed}
    (answer,) = predict(url, [job], site=site, quantiles=levels, targets=["runtime", "read_bytes", "mem_max"])
    del answer["job_id"]
    for own in answer.values():
        assert own["quantiles"] == sorted(own["quantiles"])
        assert [own["quantiles"][levels.index(at)] for at in (0.1, 0.5, 0.9)] == [
            own["p10"],
            own["p50"],
            own["p90"],
        ]
        assert 0 <= own["p10"] <= own["estimate"] <= own["p90"]
        assert own["little_evidence"] == (site == "b" or user != "user03")
        assert not (own["little_evidence"] and "advice" in own)
    runtime = answer["runtime"]
    assert runtime["quantiles"][0] >= elapsed
    if limit and elapsed <= limit:
        assert runtime["quantiles"][-1] <= limit
    if limit and "advice" in runtime:
        assert runtime["advice"]["limit"] <= 0.8 * limit


def test_a_value_that_cannot_be_read_is_noted_and_the_rest_is_predicted_and_kept(url, home):
    job = {"job_id": "noted", "script": "#SBATCH -t x -p nowhere"}
    (answer,) = predict(url, [job], read_directives=True, check_partition=True)
    assert "line 1" in answer["notes"][0]
    assert "'nowhere' is unknown" in answer["warnings"][0]
    eventually(lambda: "noted" in set(load_served(open_database(home), "a")["job_id"]))


def test_served_answers_equal_the_replays_and_use_jobs_that_ended_since_training(url, home):
    history, registry = History(load_jobs(open_database(home), "a")), Registry(home, "a")
    rows = np.arange(450, 600, 10)
    replayed = registry.load(registry.champion("runtime")).predict(history.queries(rows), history).columns()
    served = [
        predict(url, [record(history.table, row)], as_of=history.jobs.submit[row], explain=True)[0]["runtime"]
        for row in rows
    ]
    for column, field in ("predicted", "estimate"), ("p10", "p10"), ("p90", "p90"):
        assert [answer[field] for answer in served] == pytest.approx(replayed[column], rel=1e-9)
    based_on = {each.get("job_id") for answer in served for each in answer["precedents"]}
    assert based_on & set(history.jobs.job_id[400:])


def test_reasons_never_show_another_users_names_paths_or_scripts(url, site_jobs):
    copied = record(site_jobs, site_jobs["script"].last_valid_index())
    own, stranger = (
        each["runtime"] for each in predict(url, [copied, copied | {"user": "newcomer"}], explain=True)
    )
    assert {key for each in own["precedents"] for key in each} == {
        "own",
        "weight",
        "amount",
        "job_id",
        "name",
        "end",
        "state",
    }
    assert {key for each in stranger["precedents"] for key in each} == {"own", "weight", "amount"}
    assert "precedents" not in predict(url, [copied])[0]["runtime"]


def test_a_site_with_no_champion_gets_a_labelled_fallback_that_follows_new_jobs(url, home):
    answer = runtime_answer(url, "b")
    assert answer["estimate"] == 200
    assert answer["fallback"]
    assert answer["little_evidence"]
    assert answer["version"] is None
    assert "advice" not in answer
    store(home, "b", steady_jobs(20, 60, lambda _: 50))
    eventually(lambda: runtime_answer(url, "b")["estimate"] == 50)
    assert runtime_answer(url, "b")["little_evidence"]


def test_the_one_file_client_gives_no_figures_on_little_evidence(url, tmp_path):
    (script := tmp_path / "job.sh").write_text("#!/bin/sh\n#SBATCH -t 4:00:00\n")
    command = [
        sys.executable,
        "-I",
        "-S",
        jobcast_client.__file__,
        "predict",
        script,
        "--site=b",
        f"--url={url}",
    ]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert done.stdout == ""
    assert "too few jobs have finished" in done.stderr


@pytest.mark.parametrize(
    ("body", "status", "named"),
    [
        ({"jobs": []}, 422, "site"),
        ({"site": "a", "jobs": [{}, {"cpus": "many"}]}, 422, "jobs[1].cpus"),
        ({"site": "a", "jobs": [{"cpus": -1}]}, 422, "jobs[0].cpus"),
        ({"site": "a", "jobs": [{"walltime": 5}]}, 422, "jobs[0].walltime: there is no such field"),
        ({"site": "a", "jobs": [{"submit": "tomorrow"}]}, 422, "jobs[0].submit"),
        ({"site": "a", "jobs": [], "targets": ["speed"]}, 422, "targets[0]"),
        ({"site": "a", "jobs": [{"script": "#PBS " + "x" * 10_000}], "read_directives": True}, 422, "line 1"),
        ({"site": "a", "jobs": [], "models_as_of": 5}, 404, "no models as of"),
        ({"site": "../a", "jobs": []}, 404, "cannot name a site"),
        ({"site": "c", "jobs": []}, 404, "no site 'c'"),
        ({"site": "a", "jobs": [{}] * 201}, 413, "limit of 200"),
        (b'{"site": "a", "jobs": [{"cpus": NaN}]}', 422, "jobs[0].cpus"),
        ({"site": "a", "jobs": [{}] * 100_000}, 413, "limit of 200"),
        (
            {"site": "a", "jobs": [{}] * 70 + [{"cpus": -1}] + [{"cpus": 1, "gpus": 1}] * 99},
            422,
            "jobs[70].cpus",
        ),
        ({"site": "a", "jobs": [{}], "quantiles": [0.5] * 50_000}, 422, "at most 50 quantiles"),
        (
            {"site": "a", "jobs": [{"script": "#PBS -V\n" * 50_000}], "read_directives": True},
            422,
            "5,000 dir",
        ),
        (b"{", 422, "Invalid JSON"),
        (b"[" * 100_000, 422, "Invalid JSON"),
    ],
    ids=lambda value: str(value)[:40],
)
def test_a_bad_request_is_told_what_is_wrong(url, body, status, named):
    found, answer = call(f"{url}/v1/predict", body)
    assert found == status, answer
    assert named in answer["error"], answer


def test_too_large_a_body_is_refused_before_it_is_sent_or_once_it_passes_the_limit(url):
    for headers, body in ({"Content-Length": str(10**10)}, None), ({}, iter([b" " * 250_001] * 2)):
        connection = http.client.HTTPConnection(url.removeprefix("http://"), timeout=30)
        connection.request("POST", "/v1/predict", body, headers)
        assert connection.getresponse().status == 413
        connection.close()


def test_a_body_in_tiny_chunks_is_answered_and_a_compressed_one_is_refused(url):
    body = json.dumps({"site": "a", "jobs": [{"script": "x" * 3_000}]}).encode()
    connection = http.client.HTTPConnection(url.removeprefix("http://"), timeout=30)
    connection.request("POST", "/v1/predict", (bytes([byte]) for byte in body))
    assert len(json.load(connection.getresponse())["predictions"]) == 1
    connection.close()
    assert call(f"{url}/v1/predict", gzip.compress(body), headers={"Content-Encoding": "gzip"})[0] == 415


def test_a_large_request_gets_the_answers_that_its_jobs_get_alone(url, site_jobs):
    jobs = [record(site_jobs, row) for row in range(450, 600)]
    options = {"as_of": site_jobs["submit"].max(), "read_directives": True, "targets": ["runtime"]}
    together = predict(url, jobs, **options)
    assert [answer["job_id"] for answer in together] == [job["job_id"] for job in jobs]
    for place in 0, 63, 64, 149:
        (alone,) = predict(url, [jobs[place]], **options)
        assert together[place]["runtime"]["p90"] == pytest.approx(alone["runtime"]["p90"], rel=1e-4)


def test_the_one_file_client_sends_the_two_ends_of_a_script_that_is_too_long(url, tmp_path):
    (script := tmp_path / "job.sh").write_text("#SBATCH -p nowhere\n" + "echo hello\n" * 500_000)
    command = [
        sys.executable,
        "-I",
        "-S",
        jobcast_client.__file__,
        "predict",
        script,
        "--site=a",
        f"--url={url}",
    ]
    assert (
        "'nowhere' is unknown" in subprocess.run(command, capture_output=True, text=True, check=True).stdout
    )


def test_tokens(url, home):
    engine, asked = open_database(home), {"site": "a", "jobs": [{}]}
    shared, reader, other = (
        create_token(engine, *each) for each in (("a", "predict"), ("a", "read"), ("b", "read"))
    )

    def status(path, token=None, body=None):
        return call(url + path, body, token, ELSEWHERE)[0]

    eventually(lambda: status("/", other) == 200)
    assert [status("/v1/predict", token, asked) for token in (None, "jc_x", other, shared, reader)] == [
        401,
        401,
        403,
        200,
        200,
    ]
    assert [status("/v1/predict", token, asked | {"explain": True}) for token in (shared, reader)] == [
        403,
        200,
    ]
    for path in "/v1/forecast?site=a", "/v1/forecast?site=b&site=a":
        assert [status(path, token) for token in (None, other, shared)] == [401, 403, 403]
    assert [status("/forecast?site=a", token) for token in (None, other)] == [401, 403]
    assert status("/forecast?site=a", shared) == status("/forecast?site=a", reader) != 403
    assert [status(path) for path in ("/metrics", "/v1/metrics", "/", "/readyz")] == [401, 401, 401, 200]
    assert call(f"{url}/", headers={"X-Forwarded-For": "192.0.2.1"})[0] == 401
    browser = {"Authorization": "Basic " + base64.b64encode(f"me:{other}".encode()).decode()}
    for path, own, foreign in ("/v1/metrics", 'site="b"', 'site="a"'), ("/", "?site=b", "?site=a"):
        page = call(url + path, headers=ELSEWHERE | browser)[1]
        assert own in page
        assert foreign not in page
    assert not [
        path for path in home.path.rglob("*") if path.is_file() and shared.encode() in path.read_bytes()
    ]
    revoke_token(engine, "a", list_tokens(engine, "a")[0].id)
    eventually(lambda: status("/v1/predict", shared, asked) == 401)


def test_live_predictions_are_kept_and_those_about_the_past_are_not(url, home):
    predict(url, [{"job_id": "past"}], as_of="2025-03-04T00:00:00Z")
    predict(url, [{"job_id": "live"}])
    eventually(lambda: "live" in set(load_served(open_database(home), "a")["job_id"]))
    assert "past" not in set(load_served(open_database(home), "a")["job_id"])


def test_a_plan_has_the_guards_of_a_prediction_and_is_not_kept(url, home):
    def status(jobs=({"job_id": "planned"},), token=None, headers=None, **options):
        return call(f"{url}/v1/plan", {"site": "a", "jobs": jobs} | options, token, headers)[0]

    shared, other = (create_token(open_database(home), site, "predict") for site in "ab")
    eventually(lambda: status(token=other) == 403)
    assert status(headers=ELSEWHERE) == 401
    assert status(token=shared, headers=ELSEWHERE) == 200
    assert status(token=shared, explain=True) == 403
    assert status(token=shared, outcomes=True) == 403
    assert status(site="absent") == 404
    assert status([{}] * 201) == 413
    assert status([{"cpus": -1}]) == 422
    predict(url, [{"job_id": "after the plan"}])
    eventually(lambda: "after the plan" in set(load_served(open_database(home), "a")["job_id"]))
    assert "planned" not in set(load_served(open_database(home), "a")["job_id"])


def test_a_plan_is_the_same_from_the_service_the_command_and_the_client(url, home, site_jobs, tmp_path):
    job = site_jobs.loc[site_jobs["script"].last_valid_index()]
    (script := tmp_path / "job.sh").write_text(" #SBATCH -n 1\n" + job["script"])
    arguments = "plan", script, "--site", "a", "--user", job["user"], "--url", url
    printed = json.loads(jobcast_here(*arguments, "--json", home=home).stdout)
    asked = printed["job"] | {"script": script.read_text()}
    first, second = jobcast_client.Client(url).plan("a", [asked, {}])["plans"]
    assert first["wait_seconds"] == printed["wait_seconds"]
    assert first["start"]["p10"] <= first["start"]["p90"] <= first["end"]["p90"]
    assert second["status"] == "planned"
    assert printed["stale"]
    assert "job.sh, line 1" in printed["notes"][-1]
    assert printed["summary"] in jobcast_here(*arguments, home=home).stdout
    command = [sys.executable, "-S", jobcast_client.__file__, "plan", script, "--site", "a", "--url", url]
    assert "\nstart: " in subprocess.run(command, capture_output=True, text=True, check=True).stdout


def test_efficiency_is_the_same_from_the_store_the_service_and_the_client(url, home, site_jobs):
    job = site_jobs[site_jobs["state"] == "completed"].iloc[-1]
    for asked in [job["job_id"]], ["--user", job["user"], "--last", "2"]:
        arguments = "efficiency", "--site", "a", *asked
        printed = jobcast_here(*arguments, home=home).stdout
        assert "  State   " in printed
        assert jobcast_here(*arguments, "--url", url, home=home).stdout == printed
        command = [sys.executable, "-I", "-S", jobcast_client.__file__, *arguments, "--url", url]
        assert subprocess.run(command, capture_output=True, text=True, check=True).stdout == printed


def test_metrics_and_pages(url, home):
    check_health(home, "a")
    runtime_answer(url, "a")
    metrics = call(f"{url}/v1/metrics")[1]
    assert 'jobcast_model_version{model="precedent",site="a",target="runtime"} 2.0' in metrics
    assert 'jobcast_held_out_score{score="mean_accuracy",site="a",target="runtime"}' in metrics
    assert "bentoml_service_request_total" in call(f"{url}/metrics")[1]
    assert "precedent" in call(f"{url}/models?site=a")[1]
    index = call(f"{url}/")[1]
    assert 'id="site-a"' in index
    assert "//" not in index


def test_unknown_paths_share_one_series_of_the_metrics(url):
    for path in "/absent", "/assets/absent", "/static_content/absent", "/v1/predict/absent", "/livez//":
        assert call(url + path)[0] == 404
        assert call(url + path, headers=ELSEWHERE)[0] == 401
    assert call(f"{url}/v1/metrics/")[0] == 200
    metrics = call(f"{url}/metrics")[1]
    assert "absent" not in metrics
    assert "/livez//" not in metrics
    assert 'endpoint="/unknown"' in metrics
    assert 'endpoint="/v1/metrics"' in metrics


def test_the_service_keeps_to_its_openapi_description(url, tmp_path):
    checks = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"
    # Left to itself, schemathesis would never guess a site, and so never see an answer.
    (tmp_path / "schemathesis.toml").write_text('[parameters]\n"body.site" = "a"\n"query.site" = "a"\n')
    command = [
        Path(sys.executable).with_name("schemathesis"),
        "run",
        f"{url}/openapi.json",
        "--checks",
        checks,
    ]
    command += ["--phases", "coverage,fuzzing", "--max-examples", "40", "--seed", "1"]
    done = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path, timeout=600)
    assert done.returncode == 0, done.stdout[-5000:]


def test_predict_prints_a_prediction_for_a_person(url, home, site_jobs, tmp_path):
    job = site_jobs.loc[site_jobs["script"].last_valid_index()]
    (script := tmp_path / "job.sh").write_text(job["script"])
    arguments = "predict", script, "--site", "a", "--user", job["user"]
    printed = jobcast(*arguments, "--explain", home=home).stdout
    for expected in job["name"], "bytes read", "precedent v2", "memory", "The runtime is based on":
        assert expected in printed
    answer = jobcast_json(*arguments, "--url", url, home=home)
    assert answer["job"]["requested_seconds"] == job["requested_seconds"]
    assert (
        "There is no site 'z'" in jobcast_here("predict", script, "--site", "z", home=home, ok=False).stderr
    )
