"""jobcast starts MLflow's server through names that are private to MLflow. These tests fail if MLflow changes them."""

import base64
import re

import pytest

from jobcast.models.registry.tracking import Tracking, connect
from jobcast.pipeline.operations.processes import Server, free_port, uvicorn_arguments
from support.browser import page_at
from support.service import call

pytestmark = pytest.mark.stack


@pytest.fixture(scope="module")
def mlflow(new_home):
    home, port = new_home(), free_port()
    connect(home).create_experiment("of the home")
    url = f"http://127.0.0.1:{port}"
    signed_in = {"Authorization": "Basic " + base64.b64encode(f"admin:{home.password()}".encode()).decode()}
    arguments = uvicorn_arguments("jobcast.models.registry.server:create_app", port)
    with Server(home, "mlflow", arguments, f"{url}/health") as server:
        server.wait_until_ready()
        yield home, lambda route, body=None: call(url + route, body, headers=signed_in), url


def test_it_uses_the_homes_database_and_artifacts(mlflow):
    home, ask, _ = mlflow
    found = ask("/api/2.0/mlflow/experiments/search", {"max_results": 10})[1]["experiments"]
    assert "of the home" in [each["name"] for each in found]
    number = ask("/api/2.0/mlflow/experiments/create", {"name": "new"})[1]["experiment_id"]
    location = connect(home).get_experiment(number).artifact_location
    assert location.startswith((home.path / "mlflow" / "artifacts").as_uri())


def test_the_printed_link_opens_on_the_runs_of_one_site_or_of_all(mlflow):
    home = mlflow[0]
    signed_in = {"http_credentials": {"username": "admin", "password": home.password()}}
    Tracking(home, "a").log("runtime/of-a", {}, {}, {}, {})
    with page_at(f"{mlflow[2]}/runs", **signed_in) as (page, _):
        page.get_by_text("runtime/of-a").first.wait_for()
        assert Tracking(home, "a").link().partition("#")[2].partition("?")[0] in page.url
        Tracking(home, "b").log("runtime/of-b", {}, {}, {}, {})
        page.goto(f"{mlflow[2]}/runs")
        for site in "ab":
            page.get_by_text(f"runtime/of-{site}").first.wait_for()


def test_every_route_that_calls_a_language_model_is_switched_off(mlflow):
    from mlflow.server.fastapi_app import app

    paths = [path for path in app.openapi()["paths"] if "assistant" in path or "gateway" in path]
    assert any("assistant" in path for path in paths)
    assert any("gateway" in path for path in paths)
    for path in paths:
        assert mlflow[1](re.sub(r"{.*?}", "x", path), {}) == (404, "Switched off."), path
