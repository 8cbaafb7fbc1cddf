import time
from urllib.parse import urljoin

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from jobcast.jobs import job_table
from jobcast.serving.access import USER_HEADER
from jobcast.serving.sessions import SESSION_SECONDS
from jobcast.serving.web.sign_in import own_address
from jobcast.store.database import open_database
from jobcast.store.tokens import create_token, digest, revoke_token
from support.guarded import Guarded
from support.queues import DAY, finished
from support.sites import store

BROWSER = {"Accept": "text/html,*/*"}
MY_JOB = "/v1/when?site=s&job_id=1"


@pytest.fixture(scope="module")
def service(new_home):
    store(home := new_home(), "s", job_table([finished("1", DAY, user="ada")]))
    return Guarded(home)


def new_token(service, scope="user"):
    token = create_token(open_database(service.home), "s", scope, user="ada" if scope == "user" else None)
    service.tokens.refresh()
    return token


def signed_in(service, token):
    browser = service.client(headers=BROWSER)
    assert browser.post("/sign-in", data={"token": token}).status_code == 303
    return browser


def test_a_person_gets_the_form_and_a_program_gets_json_and_the_basic_challenge(service):
    page = service.client(headers=BROWSER).get("/queue?site=s&find=a%20b")
    assert page.status_code == 401
    assert page.headers["www-authenticate"].startswith("Bearer")
    assert 'name="next" value="./queue?site=s&amp;find=a+b"' in page.text
    for answer in service.client().get("/queue?site=s"), service.client(headers=BROWSER).get(MY_JOB):
        assert "Bearer TOKEN" in answer.json()["error"]
        assert answer.headers["www-authenticate"].startswith("Basic")
    assert service.client(headers=BROWSER).get("/?basic").headers["www-authenticate"].startswith("Basic")
    assert service.client(headers=BROWSER).get("/", auth=("me", new_token(service))).status_code < 400


def test_a_refusal_is_a_page_for_a_person(service):
    page = signed_in(service, new_token(service)).get("/queue?site=other")
    assert page.status_code == 403
    assert 'id="answer">This token is for another site.' in page.text


def test_a_page_forgives_the_case_of_a_tokens_own_site_and_the_api_does_not(service):
    store(service.home, "S", job_table([finished("77", DAY, user="ada")]))
    browser = signed_in(service, new_token(service))
    assert browser.get("/job?site=S&job_id=1").status_code == 200
    assert browser.get("/job?site=S&job_id=77").status_code == 404
    assert browser.get("/v1/when?site=S&job_id=77").status_code == 403


def test_no_cache_may_keep_what_a_cookie_or_a_portal_opened(service):
    portal = service.client(new_token(service, "portal"), {USER_HEADER: "ada"})
    for browser in signed_in(service, new_token(service)), portal:
        assert browser.get(MY_JOB).headers["cache-control"] == "no-store"
        assert browser.get("/static/site.css").headers["cache-control"] == "no-cache"


def test_signing_in_goes_back_to_the_page_and_the_cookie_does_not_hold_the_token(service):
    browser, token = service.client(headers=BROWSER), new_token(service)
    answer = browser.post("/sign-in", data={"token": f" {token}\n", "next": "./queue?site=s"})
    assert answer.headers["location"] == "./queue?site=s"
    cookie = answer.headers["set-cookie"]
    assert {"HttpOnly", "SameSite=lax"} <= set(cookie.split("; "))
    for absent in token, digest(token), "Secure", "Path":
        assert absent not in cookie
    assert browser.get(MY_JOB).status_code == 200
    assert browser.post("/sign-out").headers["location"] == "./sign-in"
    assert browser.get(MY_JOB).status_code == 401
    behind_tls = browser.post("/sign-in", data={"token": token}, headers={"X-Forwarded-Proto": "https"})
    assert "Secure" in behind_tls.headers["set-cookie"]


def test_a_wrong_token_or_a_portals_gets_the_form_again(service):
    for token, status, said in ("jc_x", 401, "not valid"), ("", 401, "not valid"), (None, 403, "portal"):
        data = {"token": new_token(service, "portal") if token is None else token, "next": "io"}
        page = service.client(headers=BROWSER).post("/sign-in", data=data)
        assert page.status_code == status
        assert said in page.text and 'value="./io"' in page.text
        assert "set-cookie" not in page.headers
    assert service.client().post("/sign-in", content=b"token=\xff\xfe").status_code == 401
    assert service.client().post("/sign-in", content=b"x" * 10_000).status_code == 413


def test_a_sign_in_outlives_a_restart_but_not_its_token_nor_its_time(service, monkeypatch):
    browser = signed_in(service, token := new_token(service))
    after_restart = Guarded(service.home).client()
    after_restart.cookies = browser.cookies
    assert after_restart.get(MY_JOB).status_code == 200
    assert (service.home.path / "session-key").stat().st_mode & 0o077 == 0
    with monkeypatch.context() as later:
        cookies = {name: value.strip('"') for name, value in browser.cookies.items()}
        then = time.time() + SESSION_SECONDS + 5
        assert service.tokens.sessions.token_hash(cookies) == digest(token)
        later.setattr(time, "time", lambda: then)
        assert service.tokens.sessions.token_hash(cookies) is None
    revoke_token(open_database(service.home), "s", digest(token)[:8])
    service.tokens.refresh()
    page = browser.get("/")
    assert page.status_code == 401
    assert "You have been signed out" in page.text


def test_only_the_services_own_cookie_counts(service):
    token = new_token(service)
    ((name, value),) = signed_in(service, token).cookies.items()
    for other in token, digest(token), value[:-9], "", "é":
        cookie = {b"Cookie": f"{name}={other}".encode()}
        assert service.client().get(MY_JOB, headers=cookie).status_code == 401


@pytest.mark.parametrize(
    ("headers", "is_own"),
    [
        ({"Sec-Fetch-Site": "same-origin", "Origin": "https://portal.example"}, True),
        ({"Origin": "http://jobcast.example"}, True),
        ({"Origin": "http://portal.example", "X-Forwarded-Host": "portal.example"}, True),
        ({"Sec-Fetch-Site": "cross-site"}, False),
        ({"Sec-Fetch-Site": "same-site"}, False),
        ({"Origin": "http://jobcast.example:8888"}, False),
        ({"Origin": "null"}, False),
    ],
)
def test_a_form_from_another_site_is_refused(service, headers, is_own):
    browser = signed_in(service, token := new_token(service))
    answers = [
        browser.post("/v1/predict", json={"site": "s", "jobs": []}, headers=headers),
        browser.post("/sign-in", data={"token": token}, headers=headers),
        browser.post("/sign-out", headers=headers),
    ]
    assert [each.status_code for each in answers] == ([200, 303, 303] if is_own else [403] * 3)


@given(st.builds(str.__add__, st.sampled_from(["", "/", "./", "queue?", "//"]), st.text()))
@example("https://elsewhere.example/queue")
@example("//elsewhere.example")
@example("../queue")
@example("queue?a=\r\nb")
def test_the_way_back_stays_on_this_service(asked):
    address = own_address(asked)
    assert urljoin("https://portal.example/jobcast/sign-in", address).startswith(
        "https://portal.example/jobcast/"
    )
    assert address.isascii() and address.isprintable()
