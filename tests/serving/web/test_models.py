"""The page of a site's models, with the real MLflow."""

import html
import re
import time

import pytest
from mlflow import MlflowClient

from jobcast.models.registry.ledger import Ledger, Owed
from jobcast.models.registry.tracking import Tracking, runs_link
from jobcast.models.registry.versions import Registry
from jobcast.pipeline.operations.health import check_health
from jobcast.pipeline.training.manual import promote_family
from jobcast.settings import Settings
from jobcast.store.database import open_database
from jobcast.store.tokens import create_token
from support.guarded import Guarded
from support.page_text import words
from support.sites import by_user, ending_now, eventually, serve_for, steady_jobs, store


class Visit:
    def __init__(self, home):
        self.service = Guarded(home)
        self.web, self.client = self.service.app.state.web, self.service.client(home.password())
        self.web.champions.refresh("s")

    def words(self):
        page = self.client.get("/models")
        assert page.status_code == 200
        return words(page.text)

    def warmed(self):
        self.web.warm()
        return eventually(lambda: "being read" not in (said := self.words()) and said)


def test_the_page_tells_of_the_champion_and_its_health_and_asks_no_mlflow(trained, monkeypatch):
    jobs = ending_now(steady_jobs(400, 300, by_user))
    store(trained, "s", jobs.assign(user=jobs["job_id"], state="timeout"))
    serve_for(trained, jobs, 100)
    check_health(trained, "s")
    visit, link = Visit(trained), Tracking(trained, "s").link()
    assert "being read" in visit.words()
    visit.warmed()

    monkeypatch.setattr(MlflowClient, "__getattribute__", lambda *_: pytest.fail("MLflow was asked."))
    said = visit.words()
    assert (
        "Runtimes are predicted with 100 % accuracy, against 0 % for what the user asked for. 1 target"
        in said
    )
    assert "No trained model was clearly better than this simple rule." in said
    # An answer of 100 s, for jobs of 100 to 500 s.
    assert "Runtime 300 45.7 % 100.0 %" in said
    assert "population stability index" in said
    assert re.search(r"Time-out 0 \S 300 0\.0 %", said)
    assert "CPU use needs 50 or more finished jobs with cpu_seconds" in said
    assert "Wait needs a log with real waits" in said
    assert f'href="{html.escape(link)}"' in visit.client.get("/models").text


def test_a_champion_chosen_by_hand_is_served_since_then_and_may_be_worse(trained):
    registry, visit = Registry(trained, "s"), Visit(trained)
    promote_family(trained, "s", "runtime", "request")
    visit.web.champions.refresh("s")
    assert re.search(r"version 2, chosen by hand .* 99\.\d points worse", visit.warmed())
    before = time.time()
    registry.roll_back(registry.predecessor("runtime"))
    assert registry.champion("runtime").created < before <= registry.promoted_at("runtime")


def test_a_failures_cause_and_mlflows_address_are_only_for_those_who_see_all_users(new_home):
    store(home := new_home(), "s", steady_jobs(0, 60, by_user))
    Ledger(owed={"runtime": Owed(failure="<i>/home/secret is full")}).save(home, "s")
    token, visit = create_token(open_database(home), "s", "predict"), Visit(home)
    said = visit.warmed()
    assert "No model of runtimes is trained yet" in said
    assert "The training of runtime failed: <i>/home/secret is full." in said
    page = visit.service.client(token).get("/models").text
    assert "1 training failed" in page
    assert "secret" not in page
    assert "127.0.0.1" not in page


def test_scores_that_cannot_be_read_leave_the_rest_of_the_page(trained):
    visit, registry = Visit(trained), Registry(trained, "s")
    registry.delete(registry.champion("runtime"))
    said = visit.warmed()
    assert "could not be read from MLflow" in said
    assert "last2 version 1" in said


@pytest.mark.parametrize(
    ("settings", "root"),
    [
        ({"up": {"mlflow_port": 5050}}, "http://127.0.0.1:5050"),
        ({"mlflow_url": "https://ada:s3cret@mlflow.example/ui/"}, "https://mlflow.example/ui"),
        ({"mlflow_url": "https://ada:s3/c@ret@mlflow.example?token=s3cret"}, "https://mlflow.example"),
        ({"mlflow_url": "postgresql://ada:s3cret@db.example/mlflow"}, None),
    ],
)
def test_the_link_follows_the_settings_and_holds_no_password(settings, root):
    expected = root and f"{root}/#/experiments/7/runs?workflowType=machine_learning"
    assert runs_link(Settings(**settings), "7") == expected
