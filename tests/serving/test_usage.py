"""`GET /v1/usage` and the usage page, behind the real guard."""

import html
import re

import pytest

from jobcast.jobs import job_table
from jobcast.serving.usage import UsageResponse
from jobcast.serving.web import kept
from jobcast.store.database import open_database
from jobcast.store.erasing import erase_user
from jobcast.store.ingests import undo_ingest
from jobcast.store.tokens import create_token
from support.guarded import Guarded
from support.sites import FIRST, store

MARKUP = "<b class=planted>=x</b>"
DAY = 86_400


@pytest.fixture
def client_of(home):
    """The site has 40 days of jobs of an hour. ann's hold 4 GPUs and use a quarter, and the other's 1 and fail."""
    habits = [
        {"user": "ann", "account": "annals", "gpus": 4, "gpu_busy_share": 0.25, "state": "completed"},
        {"user": MARKUP, "account": "secret", "gpus": 1, "state": "failed"},
    ]
    jobs = [
        habit
        | {"job_id": f"{day}0{number}", "queue": "main", "cpus": 2, "cpu_seconds": 7_000}
        | {"submit": FIRST + day * DAY, "start": FIRST + day * DAY + 60, "end": FIRST + day * DAY + 3_660}
        for day in range(40)
        for number, habit in enumerate(habits)
    ]
    store(home, "s", job_table(jobs))

    def client_of(scope, user=None):
        token = create_token(open_database(home), "s", scope, user=user)
        return Guarded(home).client(token)

    return client_of


def answer_of(page):
    assert page.status_code == 200, page.text
    sentence = re.search(r'<p class="answer".*?>(.*?)</p>', page.text, re.DOTALL)[1]
    return " ".join(html.unescape(re.sub("<.*?>", "", sentence)).split())


def test_the_route_gives_json_as_described_and_csv(client_of):
    client = client_of("read")
    found = client.get("/v1/usage?site=s&by=account&from=2023-12-01&to=2023-12-10").json()
    assert UsageResponse.model_validate(found).model_dump(by_alias=True, exclude_unset=True) == found
    assert [(row["account"], row["gpu_hours"]) for row in found["rows"]] == [("annals", 40), ("secret", 10)]
    assert len(found["over_time"]) == 10
    download = client.get("/v1/usage?site=s&format=csv")
    assert download.headers["content-disposition"].endswith('"s_usage_by_user_2023-11-14_2023-12-23.csv"')
    assert download.text.splitlines()[1].startswith("ann,40,80,160,")


@pytest.mark.parametrize("path", ["/v1/usage", "/usage"])
def test_a_user_sees_only_their_own_jobs(client_of, path):
    client = client_of("user", "ann")
    for query in "", "&by=account", "&by=queue", "&format=csv", "&format=csv&by=day":
        response = client.get(f"{path}?site=s{query}")
        assert response.status_code == 200
        assert not re.search("planted|secret", response.text)
    assert client.get(path, params={"site": "s", "user": MARKUP}).status_code == 403
    found = client.get("/v1/usage?site=s").json()
    assert ([row["user"] for row in found["rows"]], found["total"]["gpu_hours"]) == (["ann"], 160)


@pytest.mark.parametrize("path", ["/v1/usage", "/usage"])
def test_the_shared_token_gets_numbers_and_no_names(client_of, path):
    client = client_of("predict")
    response = client.get(f"{path}?site=s&range=all")
    assert "200 GPU-hours" in response.text
    assert not re.search(r"\bann\b|annals|planted|secret", response.text)
    for query in "by=user", "by=account", "by=queue&user=ann", "by=user&format=csv":
        assert client.get(f"{path}?site=s&{query}").status_code == 403


def test_the_page_opens_with_the_last_30_days_and_says_who_wastes_what(client_of):
    client = client_of("read")
    page = client.get("/usage?site=s")
    assert answer_of(page) == (
        "From 24 Nov 2023 to 23 Dec 2023 23:14, 60 jobs held 150 GPU-hours, and kept 4 % of an estimated 5 GPUs "
        "allocated. 90 GPU-hours and 3.3 core-hours stood idle inside jobs (75 % and 3 % of those measured), "
        "and 30 GPU-hours (20 %) went to jobs that failed or timed out."
    )
    assert "User ann left idle most: 90 GPU-hours" in page.text
    assert "0 to time-outs" not in page.text
    assert f"{html.escape(MARKUP)} lost most: 30 GPU-hours" in page.text
    assert "CPU intensive" in page.text
    assert MARKUP not in page.text
    link = html.unescape(re.search(r'href="([^"]*format=csv[^"]*)"', page.text)[1])
    assert client.get(f"/{link}").text.splitlines()[1].startswith("ann,30,60,120,")


def test_the_page_takes_a_range_and_explains_a_wrong_one(client_of):
    client = client_of("read")
    assert "On 2 Dec 2023, 2 jobs held 5 GPU" in answer_of(
        client.get("/usage?site=s&from=2023-12-02&to=2023-12-02")
    )
    assert answer_of(client.get("/usage?site=s&from=2030-01-01")).startswith("No job ran in this range.")
    for path in "/usage", "/v1/usage":
        refusal = client.get(f"{path}?site=s&from=2023-12-02&to=2023-12-01")
        assert refusal.status_code == 422
        assert "must end after it begins" in refusal.text


def test_an_erased_user_leaves_the_page_at_once(client_of, home):
    client = client_of("read")
    assert "annals" in client.get("/usage?site=s&by=account").text
    erase_user(open_database(home), "s", "ann")
    assert "annals" not in client.get("/usage?site=s&by=account").text


class TestWhileTheServiceKeepsThePageWarm:
    @pytest.fixture(autouse=True)
    def warm(self, client_of, home):
        service = Guarded(home)
        self.client = service.client(create_token(open_database(home), "s", "read"))
        service.tokens.refresh()
        self.web = service.app.state.web
        self.web.champions.state("s")
        self.web.warm()
        assert "annals" in self.page()

    def page(self):
        return self.client.get("/usage?site=s&by=account").text

    def add_energy(self, home):
        """It changes a job and adds none, so that its undo takes no job away."""
        job = {"job_id": "3900", "user": "ann", "submit": FIRST + 39 * DAY, "energy_joules": 777 * 3.6e6}
        times = {"start": job["submit"] + 60, "end": job["submit"] + 3_660, "state": "completed"}
        store(home, "s", job_table([job | times]))

    def test_an_ingest_shows_after_the_next_round_and_in_a_download_at_once(self, home):
        self.add_energy(home)
        assert "777 kWh" not in self.page()
        assert ",777," in self.client.get("/usage?site=s&by=account&format=csv").text
        self.web.warm()
        assert "777 kWh" in self.page()

    def test_a_background_that_is_stuck_does_not_freeze_the_page(self, home, monkeypatch):
        self.add_energy(home)
        monkeypatch.setattr(kept, "MOST_LAG_SECONDS", 0)
        assert "777 kWh" in self.page()

    def test_an_undo_and_an_erased_user_show_at_once(self, home):
        self.add_energy(home)
        self.web.warm()
        assert "777 kWh" in self.page()
        undo_ingest(open_database(home), "s")
        assert "777 kWh" not in self.page()
        erase_user(open_database(home), "s", "ann")
        assert "annals" not in self.page()
