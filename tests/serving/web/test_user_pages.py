import html
import re
import time

import pytest

from jobcast.jobs import job_table
from jobcast.serving.web.plan import LONGEST_SCRIPT
from jobcast.store.database import open_database
from jobcast.store.forecasts import save_forecast
from jobcast.store.tokens import create_token
from support.guarded import Guarded
from support.queues import HOUR, NOW, example_forecast
from support.sites import store

MARKUP = "<b class=planted>"
SCRIPT = f"#!/bin/sh\r\n#SBATCH -J leaky -N 1 -c 4 -t 60 --mem=1G\r\necho '</textarea>{MARKUP}'\r\n"


def jobs(now):
    def job(job_id, ago, state, user="ann", **columns):
        asked = {"nodes": 1, "cpus": 4, "requested_seconds": 3_600, "requested_memory_bytes": 2**30}
        return (
            {"job_id": job_id, "submit": now - ago, "state": state, "user": user, "name": MARKUP}
            | asked
            | columns
        )

    def ran(ago):
        return {"start": now - ago, "end": now - ago + 400, "cpu_seconds": 1_200, "mem_max_bytes": 2**28}

    for number in range(12):
        ago = 90_000 - 3_000 * number
        yield job(str(number + 10), ago, "out_of_memory", name="leaky", **ran(ago))
    yield job("1", 2_000, "completed", **ran(1_900))
    yield job("2", 1_000, "running", "bob", start=now - 900, cpus=8)
    yield job("3", 50, "pending", cpus=2)
    yield job("4", 3_000, "cancelled", name=None)
    for task in range(40):
        state = {"state": "completed"} | ran(800) if task < 2 else {"state": "pending"}
        yield job(f"5_{task}", 850, array_id="5", name="scan", **state)


@pytest.fixture(scope="module")
def clients(new_home):
    home = new_home("sites.s.capacity_cpus = 8")
    store(home, "s", job_table([*jobs(time.time() // 1)]))
    engine = open_database(home)
    tokens = {scope: create_token(engine, "s", scope) for scope in ("read", "predict")}
    tokens["ann"] = create_token(engine, "s", "user", user="ann")
    service = Guarded(home)
    service.app.state.web.champions.state("s")
    service.app.state.web.warm()
    return {kind: service.client(token) for kind, token in tokens.items()}


def words(markup):
    return " ".join(html.unescape(re.sub(r"<[^>]*>", "", markup)).split())


def answer(response, status=200):
    assert response.status_code == status
    assert MARKUP not in response.text
    return words(re.search(r'id="answer">(.*?)</p>', response.text, re.DOTALL)[1])


def test_the_home_page_leads_a_user_straight_to_their_next_start(clients):
    page = clients["ann"].get("/", follow_redirects=True)
    expected = r"You have 39 jobs in the queue: 39 waiting\. The next, job \S+, should start .* It is .* in the queue"
    assert re.match(expected, answer(page))
    assert "scan (first of 38 tasks)" in page.text
    assert 'job_id=3"' in page.text
    assert "#SBATCH --mem=2048M" in page.text
    assert "bob" not in page.text


def test_only_an_administrator_can_name_a_user(clients):
    assert "user=bob" in clients["read"].get("/jobs").text
    assert answer(clients["read"].get("/jobs?user=bob")).startswith("Job 2 is running, and should end")
    assert "has no finished job of eve" in answer(clients["read"].get("/jobs?user=eve"))
    assert clients["ann"].get("/jobs?user=bob").status_code == 403
    assert "numbers and no names" in answer(clients["predict"].get("/jobs?user=bob"))


@pytest.mark.parametrize("kind", ["ann", "read", "predict"])
@pytest.mark.parametrize(
    ("job_id", "expected"),
    [
        ("1", "It waited for 2 min, ran for 7 min and completed."),
        ("3", "It should start"),
        ("4", "It was cancelled before it started."),
        ("5_[2-39]", "It has 40 tasks: 38 waiting and 2 finished. Task 5_"),
        ("5_1", "completed."),
        ("21", "ran out of memory."),
    ],
)
def test_a_jobs_page_opens_with_its_answer(clients, kind, job_id, expected):
    page = clients[kind].get("/job", params={"job_id": job_id})
    assert expected in answer(page)
    assert bool(re.search(r"\bann\b|planted|scan|leaky", page.text)) == (kind != "predict")


def test_a_finished_job_has_its_figures_and_lines(clients):
    text = words(clients["predict"].get("/job?job_id=1").text)
    assert "0:20:00 of 0:26:40 core time (75 %)" in text
    assert "A lower time limit needs 5 similar jobs" in text
    assert "#SBATCH --mem=2048M" in clients["predict"].get("/job?job_id=21").text


def test_a_job_that_a_past_forecast_lists_has_what_was_expected_and_what_happened(home):
    ran = {"submit": NOW - 60, "start": NOW + 2 * HOUR, "end": NOW + 3 * HOUR, "state": "completed"}
    store(home, "s", job_table([{"job_id": "7", "user": "ada"} | ran]))
    save_forecast(open_database(home), example_forecast("s"))
    client = Guarded(home).client(home.password())
    assert "was expected to start on 12 Mar 2025 13:00" in answer(client.get("/queue?find=7"))
    text = words(client.get("/job?job_id=7").text)
    assert "then expected to start on 12 Mar 2025 13:00. It started on 12 Mar 2025 14:00." in text


def test_another_users_job_is_an_unknown_job(clients):
    theirs, unknown = (answer(clients["ann"].get(f"/job?job_id={job_id}"), 404) for job_id in ("2", "9"))
    assert theirs.startswith("You have no job 2 in the queue or the log of s. The queue was last seen")
    assert unknown.startswith("You have no job 9 in the queue or the log of s. The queue was last seen")
    assert MARKUP in answer(clients["read"].get("/job", params={"job_id": MARKUP}), 404)
    assert answer(clients["read"].get("/job")).startswith("Give the id")


def test_a_pasted_script_gets_its_start_and_its_warnings(clients):
    page = clients["ann"].post("/plan", data={"script": SCRIPT})
    assert answer(page).startswith("It should start")
    assert "ran out of memory" in page.text
    assert f"</textarea>{MARKUP}" in html.unescape(page.text)
    assert (
        "ran out of memory" not in clients["read"].post("/plan", data={"script": SCRIPT, "user": "bob"}).text
    )
    assert clients["ann"].post("/plan", data={"script": SCRIPT, "user": "bob"}).status_code == 403
    too_wide = clients["ann"].post("/plan", data={"script": SCRIPT, "options": "-c 64"})
    assert answer(too_wide).startswith("It can never start.")


@pytest.mark.parametrize(
    ("form", "status", "expected"),
    [
        ({"script": " \r\n"}, 422, "Paste a job script first."),
        (
            {"script": "#SBATCH " + "x" * 20_000},
            422,
            "line 1: a directive may have 10,000 characters at most",
        ),
        ({"script": "true", "name": "x" * 201}, 422, "may each have 200 characters"),
        ({"script": "x" * (LONGEST_SCRIPT + 1)}, 413, "limit of 100,000"),
        ({str(number): "x" for number in range(99)}, 422, "not this page's form"),
    ],
)
def test_a_form_that_cannot_be_planned_says_why(clients, form, status, expected):
    assert expected in answer(
        clients["ann"].post("/plan", data=form, headers={"Accept": "text/html"}), status
    )
