"""No route shows another user's text. The routes are read from the app, so a later one is swept too."""

import re
from collections import Counter
from html import unescape
from itertools import product
from typing import NamedTuple
from urllib.parse import parse_qsl, urlencode, urljoin, urlsplit

import httpx
import pytest
from fastapi.routing import iter_route_contexts

from jobcast.serving.access import AUDIENCES, Audience, audience_of
from support.guarded import Guarded
from support.live_site import (
    ME,
    MY_JOBS,
    MY_NUMBER,
    OTHER_SITE,
    SITE,
    THEIR_JOBS,
    THEIR_NUMBER,
    THEM,
    owners_in,
)

pytestmark = pytest.mark.stack

BENTOML_PATHS = ("/metrics", "/docs.json", "/schema.json")
SCRIPT = "#!/bin/sh\n#SBATCH -n 8 -t 60\n"
# Each goes to every route. The links on the pages that the operator sees are tried as well.
QUERIES = [
    {},
    *({"user": user} for user in (ME, THEM)),
    *({"job_id": job_id} for job_id in (*MY_JOBS.values(), *THEIR_JOBS.values())),
    {"user": ME, "job_id": THEIR_JOBS["finished"]},
    *({"find": text} for text in (THEM, "mk", THEIR_JOBS["waiting"], "99")),
    *({"by": by} for by in ("user", "account", "queue")),
    {"by": "user", "format": "csv"},
    *({"ingest": str(number)} for number in (1, 2, 3)),
    {"site": OTHER_SITE},
]
LINKS_OF_A_KIND = 2


class Asked(NamedTuple):
    method: str
    path: str
    query: dict
    body: dict = {}  # noqa: RUF012 - never changed


def routes_of(app):
    return {(method, route.path) for route in iter_route_contexts(app.routes) for method in route.methods}


def is_constant(path):
    return path.startswith("/static/") or path == "/openapi.json"


def requests_to(method, path):
    if method != "POST":
        queries = QUERIES[: 1 if is_constant(path) else None]
        return [Asked(method, path, {"site": SITE} | query) for query in queries]
    jobs = [{}, {"user": ME}, {"user": THEM}, {"job_id": THEIR_JOBS["finished"]}]
    if not path.startswith("/v1/"):
        return [Asked(method, path, {"site": SITE}, {"data": {"script": SCRIPT} | job}) for job in jobs]
    jobs.append({"dependency": f"afterok:{THEIR_JOBS['running']}"})
    options = [{}, {"explain": True, "outcomes": True, "check_partition": True}]
    return [
        Asked(method, path, {}, {"json": {"site": SITE, "jobs": [{"script": SCRIPT} | job]} | more})
        for job in jobs
        for more in options
    ]


def one_of_each_kind(requests):
    """For each route, a request with no choice, and those that name another user or site."""
    plain = {"site": SITE}
    queries = plain, plain | {"user": THEM}, {"site": OTHER_SITE}
    return [asked for asked in requests if asked.body or asked.query in queries]


def answer_to(client, asked):
    address = f"{asked.path}?{urlencode(asked.query)}"
    return client.request(asked.method, address, follow_redirects=True, **asked.body)


def client_of(site, kind):
    headers = {"Accept": "text/html,*/*"} | (site.headers(kind) if kind else {})
    return httpx.Client(base_url=site.url, headers=headers, timeout=120, trust_env=False)


def links_in(answer):
    for address in re.findall(r'href="([^"]*)"', answer.text):
        link = urlsplit(urljoin(str(answer.url), unescape(address)))
        if link.netloc == answer.url.netloc.decode():
            yield Asked("GET", link.path, dict(parse_qsl(link.query)))


def shown(asked, answer):
    """All of the answer, less what the request itself said: a search box repeats it."""
    text = f"{answer.headers} {answer.text}"
    for said in re.findall(r"mk[a-z]+\d\dx|99000\d\d", str(asked)):
        text = text.replace(said, "")
    return text


def their_job_ids(text):
    return re.findall(rf"(?<![\d.])(?:{'|'.join(THEIR_JOBS.values())})(?!\d)", text)


@pytest.fixture(scope="module")
def routes(live_site):
    return routes_of(Guarded(live_site.home).app)


@pytest.fixture(scope="module")
def operators(live_site, routes):
    """Every request of the sweep, with the answer that the home's password gets."""
    every = [*sorted(routes), *(("GET", path) for path in (*BENTOML_PATHS, "/no/such/page"))]
    with client_of(live_site, "password") as client:
        found = [(asked, answer_to(client, asked)) for route in every for asked in requests_to(*route)]
        kinds = Counter()
        for link in [link for _, answer in found for link in links_in(answer)]:
            kind = link.path, *sorted(name for name in link.query if "." not in name)
            kinds[kind] += 1
            if kinds[kind] <= LINKS_OF_A_KIND:
                found.append((link, answer_to(client, link)))
    return found


def test_every_route_has_declared_who_may_see_it(routes):
    paths = {"/static" if path.startswith("/static/") else path for _, path in routes}
    assert {"/", "/v1/predict", "/v1/when", "/static"} <= paths
    assert paths - set(AUDIENCES) == set()
    assert set(AUDIENCES) - paths == {"/livez", "/readyz", "/healthz", "/metrics", "/unknown"}


def test_the_sweep_reaches_every_route_and_sees_names_where_they_are_allowed(routes, operators):
    answered = {(asked.method, asked.path) for asked, answer in operators if answer.is_success}
    assert routes - answered == {("POST", "/sign-in")}, "teach `requests_to` to ask these routes"
    named = {asked.path for asked, answer in operators if THEIR_NUMBER in owners_in(shown(asked, answer))}
    assert named >= {"/v1/predict", "/v1/forecast", "/v1/efficiency", "/v1/usage"}
    assert named >= {"/queue", "/forecast", "/jobs", "/job", "/usage", "/data"}
    assert any(owners_in(shown(asked, answer)) for asked, answer in operators if asked.path == "/io")
    assert any(their_job_ids(shown(asked, answer)) for asked, answer in operators)
    assert [asked for asked, answer in operators if answer.status_code >= 500] == []


@pytest.mark.parametrize("kind", ["user", "portal", "shared", "portal without a user", None])
def test_no_route_shows_another_users_name_job_name_account_or_path(live_site, operators, kind):
    own = {MY_NUMBER} if kind in ("user", "portal") else set()
    faults, with_own_text, requests = [], set(), [asked for asked, _ in operators]
    # Past the guard, a portal is the same `Viewer` as a user's token or the shared one: see test_access.py.
    is_whole = kind in ("user", "shared", None)
    with client_of(live_site, kind) as client:
        for asked in requests if is_whole else one_of_each_kind(requests):
            answer = answer_to(client, asked)
            text = shown(asked, answer)
            if others := owners_in(text) - own:
                faults.append(f"{asked} shows the text of users {sorted(others)}")
            if own and (job_ids := their_job_ids(text)):
                faults.append(f"{asked} shows another user's jobs {job_ids}")
            if answer.status_code >= 500:
                faults.append(f"{asked} fails with {answer.status_code}")
            is_closed = kind is None or asked.query.get("site") == OTHER_SITE
            if is_closed and answer.is_success and audience_of(asked.path) is not Audience.PUBLIC:
                faults.append(f"{asked} is answered")
            if "mkname03x" in text:
                with_own_text.add(asked.path)
    assert not faults, "\n".join(faults)
    if own:
        assert with_own_text >= {"/v1/predict", "/v1/forecast", "/v1/efficiency", "/queue", "/jobs"}
        assert "/job" in with_own_text or not is_whole


@pytest.mark.parametrize("kind", ["user", "shared"])
def test_no_answer_confirms_a_guess(live_site, routes, kind):
    """Times and counts bear no mark. So a right guess must get the same whole answer as a wrong one."""
    guesses = [(("user",), THEM), (("find", "job_id"), THEM), (("find", "job_id"), "mkname07x")]
    if kind == "user":
        guesses += [(("find", "job_id"), job_id) for job_id in THEIR_JOBS.values()]
    paths = sorted(path for method, path in routes if method == "GET" and not is_constant(path))
    with client_of(live_site, kind) as client:

        def said(path, names, guess):
            answer = answer_to(client, Asked("GET", path, {"site": SITE} | dict.fromkeys(names, guess)))
            # A chart's time axis, in milliseconds, moves with the clock between any two answers.
            return answer.status_code, re.sub(r"\b\d{13}\.0\b", "TIME", answer.text.replace(guess, "GUESS"))

        for path, (names, right) in product(paths, guesses):
            # The clock moves on between two answers, but not every time.
            for _ in range(20):
                answers = [said(path, names, guess) for guess in (right, right.replace("07", "97"))]
                if answers[0] == answers[1]:
                    break
            assert answers[0] == answers[1], (path, names, right)


@pytest.mark.parametrize("kind", ["read", "shared", "user", "portal", "portal without a user"])
def test_every_link_that_a_token_is_shown_opens_for_it(live_site, kind):
    with client_of(live_site, kind) as client:
        waiting, kinds = [Asked("GET", "/", {})], Counter()
        while waiting:
            answer = answer_to(client, asked := waiting.pop())
            assert answer.is_success, asked
            for link in links_in(answer) if "html" in answer.headers["content-type"] else ():
                kinds[key := (link.path, *sorted(name for name in link.query if "." not in name))] += 1
                waiting += [link] if kinds[key] <= LINKS_OF_A_KIND else []
    assert ("/queue", "site") in kinds
