import gc
import html
import re
import threading
import time

import pytest
from fastapi.testclient import TestClient

from jobcast.jobs import TIME_COLUMNS, job_table
from jobcast.reports import assets
from jobcast.reports.queue import QueuedJob, name_matches
from jobcast.serving.paths import KnownPaths
from jobcast.serving.web import queues
from jobcast.store.database import open_database
from jobcast.store.forecasts import forget_user, mark_stale, save_forecast
from jobcast.store.tokens import create_token
from jobcast.units import parse_moment
from support.guarded import Guarded
from support.queues import DAY, HOUR, NOW, example_forecast, finished, running, waiting
from support.sites import configured, store

SETTINGS = "[sites.live]\ncapacity_cpus = 8\ntimezone = 'Asia/Tokyo'\nforecast.futures = 10"
BROWSER = {"Accept": "text/html"}


def today(rows):
    jobs = job_table(rows)
    return jobs.assign(**{name: jobs[name] + time.time() // 1 - NOW for name in TIME_COLUMNS})


def live_jobs():
    return today(
        [
            *(finished(str(n), DAY + n, user="user1", queue="short") for n in range(1, 4)),
            finished("40", 5 * HOUR, user="user2", queue="short"),
            running("50", 8, user="user10", queue="long", name="user1"),
            waiting("401", 8, user="user1", queue="short", name="relax"),
            *(waiting(f"60_{n}", 8, user="user12", queue="long", array_id="60") for n in (1, 2)),
            waiting("600", user="user20", queue="long", pending_reason="JobHeldUser"),
        ]
    )


def service_of(home):
    home = configured(home, SETTINGS)
    store(home, "live", live_jobs())
    for site in ("past", "bare"):
        store(home, site, job_table([finished("1", DAY)]))
    save_forecast(open_database(home), example_forecast("past"))
    return Guarded(home)


@pytest.fixture(scope="module")
def service(new_home):
    return service_of(new_home())


def client_of(service, scope=None, **bound):
    token = (
        create_token(open_database(service.home), "live", scope, **bound)
        if scope
        else service.home.password()
    )
    service.tokens.refresh()
    return service.client(token)


def words(page, pattern=r'id="answer">(.*?)</p>'):
    return " ".join(html.unescape(re.sub(r"<[^>]*>", "", re.search(pattern, page.text, re.S)[1])).split())


def listed(page):
    return re.findall(r'data-label="Job"><div>\s*<a [^>]*>([^<]*)', page.text)


def test_the_queue_opens_with_its_answer_and_says_what_when_says(service):
    client = client_of(service)
    page = client.get("/queue?site=live")
    assert words(page).startswith("1 job is running and 3 waiting; 1 more cannot start. Half of the waiting")
    assert sorted(listed(page)[:3]) == ["401", "60_1", "60_2"]
    assert listed(page)[3:] == ["600", "50"]
    assert "JST" in words(page, r'id="as-of">(.*?)</p>')
    first = service.app.state.web.queues.latest("live").queue.jobs[0]
    told = client.get(f"/v1/when?site=live&job_id={first.job_id}").json()["jobs"][0]
    assert told["reason"] in html.unescape(page.text)
    assert first.start == pytest.approx(parse_moment(told["start"]["p50"]), abs=60)


@pytest.mark.parametrize(
    ("find", "ids", "said"),
    [
        ("user1", ["401"], "Job 401 should start on"),
        ("USER12", ["60_1", "60_2"], "Jobs of “USER12”"),
        ("60", ["60_1", "60_2"], "Jobs with the id “60”"),
        ("60_[1-2]", ["60_1", "60_2"], "Jobs with the id"),
        ("600", ["600"], "has no start time. It is held"),
        ("rela", ["401"], "No id, user or name is exactly that."),
        ("user2", [], "user2 has no job in this queue."),
        ("40", [], "ran for 1 h and completed. See how it ran."),
        ("6", [], "Job 6 is not in the queue or the log of live. The queue was last seen"),
        ("ser1", ["401", "50"], "No id, user or name is exactly that."),
        ("<b>", [], "No queued job has the id, user or name “<b>”"),
    ],
)
def test_a_search_prefers_what_is_exact_and_explains_what_it_does_not_find(service, find, ids, said):
    page = client_of(service).get("/forecast", params={"site": "live", "find": find})
    assert page.status_code == 200
    assert sorted(listed(page)) == ids
    assert said in words(page)
    assert "Every waiting" not in page.text


def test_a_user_who_does_not_exist_is_not_taken_for_others_with_a_longer_number():
    jobs = [QueuedJob(str(n), "waiting", f"user{n:02}", "run", None, 1) for n in (1, 12, 18)]
    assert name_matches(jobs, "user1") == ("", [])
    assert name_matches(jobs, "user") == ("part", jobs)


def test_a_list_says_what_it_is_filtered_by(service):
    page = client_of(service).get("/queue?site=live&partition=long&status=waiting")
    assert sorted(listed(page)) == ["60_1", "60_2"]
    assert words(page, r'id="list">.*?<h2>(.*?)</h2>') == "Waiting jobs in long"


def test_a_user_finds_only_their_own_jobs_and_the_shared_token_no_names(service):
    user, shared = client_of(service, "user", user="user1"), client_of(service, "predict")
    assert user.get("/").headers["location"] == "jobs?site=live"
    assert listed(user.get("/queue")) == ["401"]
    assert "You have no job 40 " in words(user.get("/queue?find=40"))
    assert "None of your queued jobs" in words(user.get("/queue?find=user2"))
    page = shared.get("/queue")
    assert len(listed(page)) == 5
    assert not re.search(r"user\d|relax", page.text)
    assert not listed(shared.get("/queue?find=user1"))


def test_no_estimate_lies_in_the_past():
    job = QueuedJob("1", "waiting", None, None, None, 1, None, 100, 200, 900, 150, 260, 990)
    assert job.at(500)[7:13] == (500, 500, 900, 550, 560, 990)
    assert job._replace(status="running").at(950)[7:13] == (100, 200, 900, 950, 950, 990)


def test_the_overview_has_each_site_that_the_token_opens(service):
    client_of(service).get("/queue?site=live")
    page = client_of(service).get("/")
    assert words(page).startswith("1 job is running and 3 waiting on live.")
    assert re.findall(r"<h2>(.*?)</h2>", page.text) == ["bare", "live", "past"]
    assert re.findall(r"<option selected>(.*?)</option>", page.text) == ["live"]
    assert "100 % of 8 CPUs in use" in words(page, r'id="site-live">(.*?)</section>').replace("%", "% ")
    assert "80 % likely" in words(page, r'id="site-past">(.*?)</section>')
    assert re.findall(r"<h2>(.*?)</h2>", client_of(service, "predict").get("/").text) == ["live"]


@pytest.mark.parametrize(
    ("path", "status", "said"),
    [
        ("/forecast", 200, 'href="forecast?site=past"'),
        ("/forecast?site=Past", 200, "Queue of past"),
        ("/forecast?site=nil&find=7", 404, 'href="forecast?site=live&amp;find=7"'),
        ("/forecast?site=bare", 404, "jobcast forecast --site bare"),
        ("/io?site=%00", 404, "There is no such site"),
    ],
)
def test_a_person_gets_a_page_that_helps(service, path, status, said):
    page = client_of(service).get(path)
    assert page.status_code == status
    assert said in page.text
    assert "script-src 'self';" in page.headers["content-security-policy"]


def test_an_unknown_address_leads_back_and_programs_keep_json(service):
    client = TestClient(KnownPaths(service.app))
    page = client.get("/a/b/c", headers=BROWSER)
    assert page.status_code == 404
    assert 'href="../../static/site.css' in page.text
    assert "error" in client.get("/a/b/c").json()
    assert "error" in client.get("/v1/nothing", headers=BROWSER).json()


def test_a_page_that_crashes_says_so_without_the_cause(service, monkeypatch):
    monkeypatch.setattr(service.app.state.web.queues, "latest", lambda site: {}["secret"])
    page = TestClient(service.app, raise_server_exceptions=False).get("/queue?site=live")
    assert page.status_code == 500
    assert "This is a fault in jobcast" in words(page)
    assert "secret" not in page.text


def test_static_files_are_compressed_and_kept_only_under_their_version(service):
    client = service.client()
    kept = client.get(f"/static/site.css?v={assets.version()}")
    assert kept.content == assets.content("site.css")
    assert kept.headers["content-encoding"] == "gzip"
    assert "immutable" in kept.headers["cache-control"]
    plain = client.get("/static/site.css?v=old", headers={"Accept-Encoding": "identity"})
    assert plain.content == kept.content
    assert plain.headers["cache-control"] == "no-cache"


def test_a_forecast_is_read_once_and_again_when_it_changes(home):
    store(home, "past", job_table([finished("1", DAY)]))
    save_forecast(engine := open_database(home), example_forecast("past"))
    forecasts = Guarded(home).app.state.web.forecasts
    first = forecasts.latest("past")
    assert forecasts.latest("past") is first
    forget_user(engine, "past", "bob")
    assert [job.user for job in forecasts.latest("past").jobs] == ["ada"]
    mark_stale(engine, "past", "It failed.")
    assert forecasts.latest("past").stale


@pytest.mark.parametrize("long_queue_jobs", [2, 1_500])
def test_a_queue_is_listed_at_once_and_gets_its_times_later(home, monkeypatch, long_queue_jobs):
    may_go_on, whole_queue = threading.Event(), queues.whole_queue
    monkeypatch.setattr(queues, "LONG_QUEUE_JOBS", long_queue_jobs)
    monkeypatch.setattr(queues, "FIRST_PATIENCE_SECONDS", 0.01)
    monkeypatch.setattr(queues, "whole_queue", lambda *given: may_go_on.wait(60) and whole_queue(*given))
    service = service_of(home)
    client = client_of(service)
    assert "Its start is being worked out" in words(client.get("/queue?site=live&find=401"))
    assert words(client.get("/queue?site=live")).endswith("The start times are being worked out.")
    said = words(client.get("/jobs?site=live&user=user12"))
    assert said.endswith("Job 60_1 is waiting. Its start is being worked out.")
    may_go_on.set()
    until = time.monotonic() + 120
    while service.app.state.web.queues.latest("live").is_behind and time.monotonic() < until:
        time.sleep(0.05)
    assert "should start on" in words(client.get("/queue?site=live&find=401"))


@pytest.mark.parametrize(
    "address", ["/queue?", "/queue?find=user1&", "/jobs?user=user12&", "/job?job_id=60&"]
)
def test_a_page_leaves_no_queue_for_the_garbage_collector(service, address):
    client = client_of(service)
    gc.collect()
    gc.set_debug(gc.DEBUG_SAVEALL)
    try:
        assert client.get(f"{address}site=live", headers=BROWSER).status_code == 200
        gc.collect()
        assert not [each for each in gc.garbage if isinstance(each, queues.HeldQueue)]
    finally:
        gc.set_debug(0)
        gc.garbage.clear()
