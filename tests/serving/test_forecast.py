import time

import pytest
from prometheus_client.parser import text_string_to_metric_families

from jobcast.forecast import Score
from jobcast.jobs import job_table
from jobcast.store.database import open_database
from jobcast.store.forecasts import save_forecast, save_score
from jobcast.units import iso
from support.browser import page_at
from support.queues import DAY, HOUR, NOW, burst_at, example_forecast, finished, sweep_burst
from support.service import call, serving
from support.sites import store


@pytest.fixture(scope="module")
def url(new_home):
    home = new_home()
    for site in ("test", "old", "bare", "live"):
        store(home, site, job_table([finished("1", DAY)]))
    engine = open_database(home)
    save_forecast(engine, example_forecast(timezone="Asia/Kolkata"))
    save_score(engine, "test", Score(moment=NOW, figures={"start_jobs": 3, "start_coverage": 0.5}))
    save_forecast(engine, example_forecast("old", time.time() - DAY, live=True, io=None, jobs=[]))
    now = time.time() // 1
    save_forecast(
        engine,
        example_forecast("live", now - HOUR, [burst_at(now - HOUR), sweep_burst(now + HOUR)], live=True),
    )
    with serving(home) as address:
        yield address


def test_the_latest_forecast_is_served(url):
    status, body = call(f"{url}/v1/forecast?site=test")
    assert status == 200 and body["moment"] == iso(NOW) and not body["stale"]
    assert body["jobs"][0]["start"]["p50"] == body["io"]["bursts"][0]["start"] == iso(NOW + HOUR)
    assert len(body["io"]["write"]["p90"]) == 1440
    assert call(f"{url}/v1/forecast?site=old")[1]["stale"]


def test_when_tells_of_the_stores_jobs_and_not_of_a_forecasts(url):
    status, body = call(f"{url}/v1/when?site=bare&job_id=1")
    assert status == 200
    assert body["jobs"][0]["end"]["p50"] == iso(NOW - DAY + HOUR)


@pytest.mark.parametrize(
    ("path", "status", "cause"),
    [
        ("/v1/forecast?site=bare", 404, "no forecast yet"),
        ("/v1/forecast?site=none", 404, "no site 'none'"),
        ("/v1/when?site=test&job_id=7", 404, "is not in the log"),
        ("/v1/when?site=test", 422, "job_id"),
    ],
)
def test_a_refusal_names_its_cause_and_no_other_site(url, path, status, cause):
    answer = call(url + path)
    assert answer[0] == status and cause in answer[1]["error"] and "old" not in answer[1]["error"]


def test_metrics(url):
    families = text_string_to_metric_families(call(f"{url}/v1/metrics")[1])
    values = {
        (sample.name.removeprefix("jobcast_forecast_"), *sorted(sample.labels.values())): sample.value
        for family in families
        for sample in family.samples
    }
    assert (values["stale", "test"], values["stale", "old"]) == (0, 1)
    assert values["jobs", "test", "waiting"] == 3
    assert values["next_burst_timestamp_seconds", "test"] == NOW + HOUR
    assert values["score", "start_coverage", "test"] == 0.5
    assert ("bursts", "old") not in values
    assert values["skill_horizon_seconds", "test"] == 6 * HOUR
    assert values["next_burst_jobs_to_hold", "test"] == 0
    # The first burst of this site is over.
    assert values["next_burst_jobs_to_hold", "live"] == 3
    assert values["next_burst_probability_if_held", "live"] == 0.2
    assert not any("ada" in key for key in values)


@pytest.mark.stack
def test_the_pages_of_a_stored_forecast_in_chromium(url):
    with page_at(f"{url}/forecast?site=test") as (page, fetched):
        assert "Wed 12 Mar 2025 17:30 IST" in page.inner_text("#past")
        assert page.title() == "Queue of test · jobcast"
        assert "It is held" in page.inner_text("#jobs")
        assert "50\N{NO-BREAK SPACE}%" in page.inner_text("#score")

        page.get_by_label("Job id, user or name").fill("ADA")
        page.get_by_role("button", name="Find").click()
        page.wait_for_url("**find=ADA*")
        assert page.locator("#jobs tbody tr").count() == 1
        assert "12 Mar 2025 18:30" in page.inner_text("#answer")

        page.get_by_role("link", name="IO", exact=True).click()
        assert "user ada (1 waiting): job 7 <script>" in page.inner_text("#bursts")
        assert "up to 6 h ahead" in page.inner_text("#skill")

        page.goto(f"{url}/io?site=live")
        assert page.locator("#bursts code").first.inner_text() == "scontrol hold 10,11,12"

        page.goto(f"{url}/forecast?site=old")
        assert "No forecast has been made for 24 h" in page.inner_text("#stale")
        assert "No job is running" in page.inner_text("#answer")
        assert all(address.startswith((url, "data:")) for address in fetched)
