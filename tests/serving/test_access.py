"""What each kind of token may ask and see."""

import json

import pytest
from starlette.requests import HTTPConnection

from jobcast.jobs import job_table
from jobcast.serving.access import USER_HEADER, Viewer, viewer_of
from jobcast.serving.admission import admit
from jobcast.serving.tokens import Tokens
from jobcast.store.database import open_database
from jobcast.store.forecasts import save_forecast
from jobcast.store.served import load_served
from jobcast.store.tokens import Grant, create_token, digest
from support.command import jobcast_here
from support.guarded import Guarded
from support.queues import DAY, example_forecast, finished
from support.sites import store


@pytest.fixture(scope="module")
def service(new_home):
    home = new_home()
    jobs = [finished("1", DAY, user="ada"), finished("2", DAY, user="bob"), finished("3", DAY, user=None)]
    # An id comes round again, for another user.
    jobs += [finished("4", 2 * DAY, user="ada", state="failed"), finished("4", DAY, user="bob")]
    store(home, "test", job_table(jobs))
    store(home, "other", job_table(jobs))
    save_forecast(open_database(home), example_forecast())
    return Guarded(home)


@pytest.fixture(scope="module")
def tokens(service):
    engine = open_database(service.home)
    made = {scope: create_token(engine, "test", scope) for scope in ("predict", "read", "portal")}
    made |= {user: create_token(engine, "test", "user", user=user) for user in ("ada", "bob")}
    service.tokens.refresh()
    return made


@pytest.fixture(params=["own token", "portal"])
def ada(request, service, tokens):
    if request.param == "portal":
        return service.client(tokens["portal"], {USER_HEADER: "ada"})
    return service.client(tokens["ada"])


def test_a_user_gets_their_own_jobs_of_the_forecast(ada):
    assert [job["job_id"] for job in ada.get("/v1/forecast?site=test").json()["jobs"]] == ["7"]
    assert ada.get("/v1/forecast?site=other").status_code == 403


def test_another_users_job_is_answered_as_an_unknown_one(ada, service, tokens):
    def when(client, job_id):
        return client.get("/v1/when", params={"site": "test", "job_id": job_id})

    assert when(ada, "1").json()["jobs"][0]["status"] == "finished"
    for job_id in "2", "3":
        assert when(ada, job_id).status_code == 404
        assert when(ada, job_id).text == when(ada, "99").text.replace("Job 99", f"Job {job_id}")
        assert when(service.client(tokens["predict"]), job_id).status_code == 200
    assert when(ada, "4").json()["jobs"][0]["state"] == "failed"


@pytest.mark.parametrize("path", ["/v1/predict", "/v1/plan"])
def test_a_user_asks_only_as_themselves(ada, path):
    def ask(jobs, **more):
        return ada.post(path, json={"site": "test", "jobs": jobs} | more)

    assert ask([{"user": "ada"}], explain=True, outcomes=True).status_code == 200
    refused = ask([{}] * 20 + [{"user": "bob"}])
    assert refused.status_code == 403
    assert (
        refused.json() == ask([{"user": "nobody"}]).json() == {"error": "You may see only the jobs of ada."}
    )
    assert ask([{}], models_as_of=5).status_code == 403
    assert ask([{}], site="other").status_code == 403


def test_a_job_with_no_user_is_predicted_as_the_askers(new_home):
    home = new_home()
    store(home, "s", job_table([finished(str(n), DAY, 1 + n % 2, user=f"u{n % 2}") for n in range(4)]))
    tokens = [create_token(open_database(home), "s", "user", user=user) for user in ("u0", "u1")]
    service = Guarded(home)
    answers = [
        service.client(token).post("/v1/predict", json={"site": "s", "jobs": [{}]}) for token in tokens
    ]
    assert [each.json()["predictions"][0]["runtime"]["estimate"] for each in answers] == [3_600, 7_200]


def test_a_user_cannot_put_a_prediction_on_record_under_any_jobs_id(ada, service, tokens):
    for client, job_id in (ada, "claimed"), (service.client(tokens["predict"]), "hooked"):
        assert client.post("/v1/predict", json={"site": "test", "jobs": [{"job_id": job_id}]}).is_success
    service.recorder.flush()
    assert set(load_served(open_database(service.home), "test")["job_id"]) == {"hooked"}


def test_only_a_portal_may_name_a_user(service, tokens):
    named = {USER_HEADER: "bob"}
    for token in tokens["ada"], tokens["bob"], tokens["read"], tokens["predict"], service.home.password():
        assert service.client(token, named).get("/openapi.json").status_code == 403
    local = service.client(url="http://127.0.0.1")
    assert local.get("/openapi.json").status_code == 200
    assert local.get("/openapi.json", headers=named).status_code == 403
    assert service.client(None, named).get("/openapi.json").status_code == 401


@pytest.mark.parametrize("headers", [{}, {USER_HEADER: ""}])
def test_a_portal_that_names_nobody_gets_what_the_shared_token_gets(service, tokens, headers):
    for client in service.client(tokens["portal"], headers), service.client(tokens["predict"]):
        assert client.get("/v1/forecast?site=test").status_code == 403
        assert client.get("/v1/when?site=test&job_id=2").status_code == 200
        asked = {"site": "test", "jobs": [{"user": "bob"}]}
        assert client.post("/v1/predict", json=asked).status_code == 200
        assert client.post("/v1/predict", json=asked | {"explain": True}).status_code == 403


def test_past_the_guard_a_portal_is_a_users_token_or_the_shared_one(service, tokens):
    def viewer(token, *headers):
        sent = [("authorization", f"Bearer {tokens[token]}"), *headers]
        encoded = [(name.lower().encode(), value.encode()) for name, value in sent]
        http = HTTPConnection({"type": "http", "path": "/", "query_string": b"", "headers": encoded})
        admit(http, service.tokens, require_tokens=True)
        return viewer_of(http)

    assert viewer("portal", (USER_HEADER, "ada")) == viewer("ada") == Viewer("test", "ada", False)
    assert viewer("portal") == viewer("predict") == Viewer("test", None, False)


def test_a_portal_names_one_user_in_utf8(service, tokens):
    def ask(*names):
        headers = [(USER_HEADER.encode(), name) for name in names]
        return service.client(tokens["portal"]).get("/v1/when?site=test&job_id=1", headers=headers)

    assert "Job 1 of zoë is not" in ask("zoë".encode()).json()["error"]
    assert ask(b"bob", b"ada").status_code == 400
    assert ask(b"a" * 201).status_code == 400


def test_metrics_and_a_route_that_has_declared_nothing_need_the_scope_read(service, tokens, ada):
    service.app.get("/v1/later")(lambda: {"user": "bob"})
    for path in "/v1/metrics", "/v1/later", "/v1/later/":
        assert ada.get(path).status_code == 403
        assert service.client(tokens["predict"]).get(path).status_code == 403
    assert service.client(tokens["read"]).get("/v1/later").json() == {"user": "bob"}


def test_saved_tokens_keep_their_user_and_those_of_the_release_still_open(service, tokens, home):
    assert Tokens(service.home).grant(f"Bearer {tokens['ada']}") == Grant("test", "user", "ada")
    (home.folder("cache") / "tokens.json").write_text(json.dumps({digest("old"): ["test", "read"]}))
    assert Tokens(home).grant("Bearer old") == Grant("test", "read")


def test_the_command_binds_a_token_to_a_user(home):
    store(home, "s", job_table([finished("1", DAY, user="ada")]))

    def create(*options, ok=True):
        return jobcast_here("tokens", "create", "--site=s", *options, home=home, ok=ok)

    made = json.loads(create("--user=ada", "--scope=read", "--json").stdout)
    assert Guarded(home).tokens.grant(f"Bearer {made['token']}") == Grant("s", "user", "ada")
    assert (made["scope"], made["user"]) == ("user", "ada")
    assert "ada" in jobcast_here("tokens", "list", "--site=s", home=home).stdout
    assert "no finished job" not in create("--user=ada").stderr
    assert "no finished job of 'Ada'" in create("--user=Ada").stderr
    assert "--user NAME" in create("--scope=user", ok=False).stderr
    assert "Leave out --user" in create("--scope=portal", "--user=ada", ok=False).stderr
    # An empty variable in an administrator's script must not make a token for all users.
    assert "cannot name a user" in create("--scope=read", "--user=", ok=False).stderr
