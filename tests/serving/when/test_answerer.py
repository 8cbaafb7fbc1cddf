"""`/v1/when`, `jobcast when` and the light client, on a real store. No site here has a forecast."""

import threading
import time
from dataclasses import replace

import numpy as np
import pytest
from fastapi.testclient import TestClient
from hypothesis import given, settings
from hypothesis import strategies as st

from jobcast.cli.forecast import _format
from jobcast.client import jobcast_client
from jobcast.features.history import History
from jobcast.forecast import Range
from jobcast.home import Home
from jobcast.jobs import TIME_COLUMNS, job_table
from jobcast.main_unit import CORE
from jobcast.models.baselines import LastWait
from jobcast.models.registry.versions import Stamp
from jobcast.serving import champions
from jobcast.serving.answers import Served
from jobcast.serving.champions import Champions
from jobcast.serving.recorder import Recorder
from jobcast.serving.routes import build_app
from jobcast.serving.when import answerer, outlook, simulating
from jobcast.serving.when.answerer import WhenAnswerer
from jobcast.serving.when.poll import Clock
from jobcast.serving.when.whole_queue import whole_queue
from jobcast.targets import WAIT
from jobcast.units import iso, parse_moment
from support.command import jobcast_here
from support.inputs import ingest, queued, squeue
from support.queues import DAY, HOUR, NOW, finished, odd_columns, running, waiting
from support.sites import store

GIB = 2**30
NAMES = {"user": "zelda", "account": "zelda-lab", "name": "zelda-run", "qos": "zelda-qos"}
SETTINGS = """
[defaults]
history_jobs = 20
[sites.s.forecast.cluster]
limits = [{{per = "user", user = "zelda2", jobs = 1}}]
reservations = [{{name = "zelda_1", partition = "soon", start = {opens}, end = {closes}}}]
[sites.s.forecast.cluster.partitions]
cpu = {{cpus = 8}}
soon = {{cpus = 8}}
big = {{cpus = 8, memory_bytes = 68719476736}}
gpu = {{cpus = 8, gpus = 2, gpu_types = {{a100 = 1, v100 = 1}}}}
"""
QUEUE = [
    running("100", 8, queue="cpu"),
    running("101", queue="big", requested_memory_bytes=60 * GIB, user="zelda2"),
    running("102", queue="gpu", gpus=1, gpu_type="a100"),
    waiting("200", 8, queue="cpu"),
    *(waiting(f"201_{n}", 8, queue="cpu", array_id="201") for n in range(1, 26)),
    waiting("202", queue="big", requested_memory_bytes=16 * GIB),
    waiting("203", queue="gpu", gpus=1, gpu_type="a100"),
    waiting("204", queue="gpu", user="zelda2"),
    waiting("205", 8, 5, queue="soon"),
    waiting("206", queue="gpu", dependency="afterok:100:1"),
    waiting("207", queue="gpu", eligible=NOW + 3 * HOUR),
    waiting("208", queue="gpu", pending_reason="JobHeldUser"),
    waiting("209", queue="gpu", pending_reason="AssocGrpBillingMinutes"),
    waiting("210", queue="gpu", pending_reason="ask zelda first"),
    waiting("211", 99, queue="gpu"),
    waiting("212", queue="gpu", dependency="afterok:31"),
    waiting("213+0", 4, queue="cpu"),
    waiting("213+1", queue="gpu"),
    waiting("214", queue="gpu"),
    waiting("215", queue="gpu", eligible=NOW - 10, pending_reason="BeginTime"),
    waiting("216", queue="gpu", pending_reason="Resources"),
    waiting("217", queue="gpu", pending_reason="Priority"),
    waiting("218", queue="gpu", pending_reason="Dependency", dependency="afternotok:100?after:101+5"),
]
PAST = [
    *(finished(str(n), (40 - n) * DAY, 2, submit=NOW - (40 - n) * DAY - 600) for n in range(1, 31)),
    finished("31", DAY / 2, state="out_of_memory") | {"user": "other"},
    waiting("32", submit=NOW - 900, end=NOW - 800, state="cancelled"),
    waiting("33", submit=NOW - 900, state=None),
    waiting("34", submit=NOW - 900, end=NOW - 800, state="timeout"),
    finished("201_0", 35 * DAY, array_id="201", submit=NOW - 35 * DAY),
    finished("90_1", 39 * DAY, array_id="90"),
    finished("90_2", 3 * HOUR, 2, array_id="90", submit=NOW - 39 * DAY),
]


def shifted(jobs, moment):
    table = job_table([NAMES | job for job in jobs])
    return table.assign(**{name: table[name] + moment - NOW for name in TIME_COLUMNS})


@pytest.fixture(scope="module", autouse=True)
def _no_registry():
    """Opening one takes seconds."""

    def down(home, site):
        raise OSError("MLflow is down")

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(champions, "Registry", down)
        yield


@pytest.fixture(scope="module")
def began():
    return time.time() // 1


@pytest.fixture(scope="module")
def service(tmp_path_factory, began):
    path = tmp_path_factory.mktemp("home")
    (path / "jobcast.toml").write_text(SETTINGS.format(opens=iso(began + HOUR), closes=iso(began + DAY)))
    store(home := Home(path), "s", shifted(PAST + QUEUE, began))
    store(home, "old", shifted([*PAST[:3], running("100", 8), waiting("200", 8)], NOW))
    return Champions(home)


@pytest.fixture(scope="module")
def client(service):
    return TestClient(build_app(service, Recorder(service.home)))


def ask(client, job_id, site="s"):
    response = client.get("/v1/when", params={"site": site, "job_id": job_id})
    assert "zelda" not in response.text
    return response.json()


def hours(times, began):
    return [(parse_moment(times[level]) - began) / HOUR for level in ("p10", "p50", "p90")]


@pytest.mark.parametrize(
    ("job_id", "short_of", "words", "least_hours"),
    [
        ("200", ["cpus"], "CPUs: it needs 8, and none is free. It is first in the queue", 0.5),
        ("201_3", ["cpus"], "number 4 in the queue of its partition: 3 jobs are ahead", 2),
        ("202", ["memory"], "memory: it needs 16 GiB, and 4.0 GiB is free", 0.5),
        ("203", ["gpus"], "a GPU of the type a100: it needs 1, and none is free", 0.5),
        ("204", [], "Its user may have 1 job running at once, and has 1", 0.5),
        ("205", [], "time limit of 5 h, it would run into a reservation from", 24),
        ("206", [], "It waits for job 100 to succeed.", 0.5),
        ("207", [], "may not start before its begin time", 3),
        ("214", [], "Enough seems to be free", 0),
        ("215", [], "Enough seems to be free", 0),
        ("216", [], "no nodes with room for it", 0),
        ("217", [], "jobs of higher priority go first", 0),
    ],
)
def test_a_waiting_job_is_told_why_and_when(client, began, job_id, short_of, words, least_hours):
    (job,) = ask(client, job_id)["jobs"]
    assert job["status"] == "waiting"
    assert words in job["reason"]
    assert job["short_of"] == short_of
    assert least_hours <= hours(job["start"], began)[1] < hours(job["end"], began)[1]


@pytest.mark.parametrize(
    ("job_id", "status", "words"),
    [
        ("208", "blocked", "It is held until its owner releases it (JobHeldUser)."),
        ("209", "blocked", "too little of its budget"),
        ("210", "blocked", "a reason that jobcast does not know"),
        ("218", "blocked", "Its dependency names jobs 100 and 101."),
        ("211", "never", "8 CPUs"),
        ("212", "never", "needs job 31 to succeed"),
        ("31", "finished", "It waited for 0 s, ran for 1 h and ran out of memory."),
        ("32", "finished", "It was cancelled before it started."),
        ("34", "finished", "its deadline"),
        ("33", "unknown", "not in the queue"),
    ],
)
def test_a_job_with_no_start_ahead_is_told_why(client, job_id, status, words):
    (job,) = ask(client, job_id)["jobs"]
    assert job["status"] == status
    assert words in job["reason"]
    assert (job["start"] is None) == (job_id != "31")


def test_a_running_job_has_its_start_and_an_end_within_its_limit(client, began):
    answer = ask(client, "100")
    (job,) = answer["jobs"]
    assert hours(job["start"], began) == [-1, -1, -1]
    assert 0 < hours(job["end"], began)[0] <= hours(job["end"], began)[2] <= 1.01
    assert answer["live"] and not answer["stale"]
    assert answer["polled_at"] == iso(began - 60)
    assert 60 <= answer["age_seconds"] <= time.time() - began + 60


def test_jobs_older_than_the_services_history_come_from_the_store(client, service):
    assert {"1", "90_1"}.isdisjoint(service.state("s").history.jobs.job_id)
    (job,) = ask(client, "1")["jobs"]
    assert [job[name] for name in ("state", "waited_seconds", "ran_seconds")] == ["completed", 600, 2 * HOUR]
    assert [job["job_id"] for job in ask(client, "90")["jobs"]] == ["90_1", "90_2"]


def test_tasks_start_in_turn_and_components_together(client):
    tasks = ask(client, "201")["jobs"]
    assert [task["job_id"] for task in tasks] == [f"201_{n}" for n in range(1, 26)]
    starts = [task["start"]["p50"] for task in tasks]
    assert starts == sorted(set(starts))
    first, second = ask(client, "213")["jobs"]
    assert first["start"] == second["start"]
    assert first["start"]["p50"] > starts[0]


@pytest.mark.parametrize("seconds", [100, 5 * HOUR, 5 * DAY])
def test_no_time_is_in_the_past_however_old_the_poll(service, monkeypatch, seconds):
    own = WhenAnswerer(service)
    own.answer("s", "214")
    later = time.time() + seconds
    monkeypatch.setattr(answerer.time, "time", lambda: later)
    due, overdue = (own.answer("s", job_id) for job_id in ("214", "100"))
    assert later <= due.jobs[0].start.p10 < due.jobs[0].end.p10
    assert later <= overdue.jobs[0].end.p10
    assert due.stale == (seconds > HOUR)


def test_the_wait_champion_gives_the_start_also_for_tasks_between_those_predicted(service, monkeypatch):
    state, model = service.state("s"), LastWait(WAIT)
    monkeypatch.setattr(model, "_points", lambda queries, history: np.full(len(queries), 9.0 * DAY))
    monkeypatch.setitem(
        service.states, "s", replace(state, models=state.models | {"wait": Served(model, Stamp(1, 1))})
    )
    monkeypatch.setattr(outlook, "PREDICTED_A_REQUEST", 4)
    monkeypatch.setattr(outlook, "PREDICTED_A_POLL", 4)
    own = WhenAnswerer(service)
    for job in own.answer("s", "214").jobs + own.answer("s", "201").jobs:
        assert 9 * DAY <= job.start.p50 - job.submit < 11 * DAY
    assert own.answer("s", "214").models["wait"] == "last_wait"


@pytest.mark.parametrize("most", [2_000, 16])
def test_a_job_waits_for_the_work_ahead_alone_as_in_the_list(service, began, monkeypatch, most):
    """The champion promises every job of the long line a start at once, and the rare job one in nine days."""
    model = LastWait(WAIT)
    monkeypatch.setattr(model, "name", "queue_state")
    monkeypatch.setattr(
        model, "_points", lambda queries, _: np.where(queries.jobs.queue == "big", 9.0 * DAY, 1)
    )
    line = [waiting(str(300 + n), 8, queue="cpu", user=f"u{n}", submit=NOW - 200 + n) for n in range(60)]
    line.insert(31, waiting("7", queue="big", user="rare", submit=NOW - 169.5))
    state = replace(
        service.state("s"),
        history=History(shifted([*PAST[:3], running("100", 8, queue="cpu"), *line], began)),
        models=service.state("s").models | {"wait": Served(model, Stamp(1, 1))},
    )
    monkeypatch.setitem(service.states, "s", state)
    monkeypatch.setattr(outlook, "PREDICTED_A_POLL", most)
    queue = whole_queue(service.home, "s", state, Clock.of(state.history, 0), CORE, None)
    listed, own = {job.job_id: job.start for job in queue.jobs}, WhenAnswerer(service)
    told = {job_id: own.answer("s", job_id).jobs[0].start.p50 for job_id in ("300", "359", "7")}
    assert told == pytest.approx({job_id: listed[job_id] for job_id in told}, abs=120, rel=0)
    assert told["359"] > began + DAY
    assert told["7"] == pytest.approx(began + 9 * DAY, abs=HOUR, rel=0)


def test_a_long_queue_keeps_to_limits_dependencies_and_reservations_behind_its_head(service, monkeypatch):
    def starts():
        own = WhenAnswerer(service)
        return [own.answer("s", job_id).jobs[-1].start.p50 for job_id in ("200", "204", "205", "206", "207")]

    exact = starts()
    monkeypatch.setattr(simulating, "LONG_QUEUE_JOBS", 0)
    monkeypatch.setattr(simulating, "HEAD_JOBS", 1)
    np.testing.assert_allclose(starts(), exact, rtol=0, atol=HOUR / 2)


def test_an_old_log_is_told_as_it_stood_but_with_no_estimate_in_the_past(client, began):
    answer = ask(client, "200", "old")
    (job,) = answer["jobs"]
    assert answer["stale"] and not answer["live"]
    assert began <= parse_moment(answer["moment"]) == parse_moment(job["start"]["p10"])
    assert job["reason"] == (
        "The cluster seems to be too full, so it probably waits for CPUs. It is first in the queue. "
        "When the data ended, it was expected to start in 1 h 1 min."
    )
    assert "The data ends on Wed 12 Mar 2025" in answer["notes"][-1]
    assert "not in the log of old" in ask(client, "7", "old")["error"]


def test_each_poll_counts_at_once_and_is_simulated_once(client, service, began, monkeypatch):
    def poll(after, *jobs):
        listed = [queued(job_id, submit_time=began - 100, **values) for job_id, values in jobs]
        ingest(service.home, squeue(*listed, at=int(began) - 50 + after), site="polled")

    built, build = [], answerer.Outlook
    monkeypatch.setattr(answerer, "Outlook", lambda *parts: built.append(parts) or build(*parts))
    poll(0, (1, {"priority": 9, "state_reason": "Licenses"}))
    assert "ask again after the next poll" in ask(client, "2", "polled")["error"]
    poll(1, (1, {"priority": 9, "state_reason": "Licenses"}), (2, {"priority": 5}))
    assert [ask(client, job_id, "polled")["jobs"][0]["reason_code"] for job_id in "12"] == ["Licenses", None]
    assert len(built) == 1
    # No record changes: only the listing has priorities and reasons.
    poll(2, (1, {"priority": 9, "state_reason": "Priority"}), (2, {"priority": 50}))
    assert [ask(client, job_id, "polled")["jobs"][0]["place"] for job_id in "12"] == [2, 1]
    assert ask(client, "1", "polled")["polled_at"] == iso(began - 48)


def test_the_last_good_state_answers_while_the_store_hangs(service, monkeypatch):
    released, calls = threading.Event(), []
    service.state("s")
    monkeypatch.setattr(answerer, "open_database", lambda home: calls.append(released.wait(60)))
    own = WhenAnswerer(service, store_seconds=0.01)
    try:
        answer = own.answer("s", "200")
        with pytest.raises(answerer.JobcastError, match="The store is down"):
            own.answer("s", "1")
    finally:
        released.set()
    assert answer.stale
    assert answer.jobs[0].start
    assert "The store does not answer" in answer.notes[-1]


def test_the_command_works_with_no_service(service):
    def printed(job_id, site="s", ok=True):
        done = jobcast_here("when", job_id, "--site", site, home=service.home, ok=ok)
        return done.stdout + done.stderr

    array = printed("201")
    assert array.count(" should start ") == 2
    assert "In all: 25 waiting." in array
    assert "The data is " in array
    assert "It waited for 10 min, ran for 2 h and completed." in printed("1")
    assert "Job 200 was waiting when the data ended." in printed("200", "old")
    assert "ask again after the next poll" in printed("999", ok=False)


def test_the_light_client_tells_the_reason_and_the_age(client, monkeypatch):
    light = jobcast_client.Client()
    monkeypatch.setattr(light, "_call", lambda path: client.get(path).json())
    lines = jobcast_client._when(light, "s", "202")[1]
    assert lines[0].startswith("202 waiting: start ")
    assert "It waits for memory" in lines[1]
    assert lines[2].startswith("The data is ")
    assert "These are 2 of its 25 tasks. --json lists each." in jobcast_client._when(light, "s", "201")[1]


def test_a_range_that_begins_the_day_before_has_both_dates():
    times = Range(p10=NOW, p50=NOW + 18 * HOUR, p90=NOW + 27 * HOUR)
    assert _format(times, "UTC") == "Thu 13 Mar 06:00 (Wed 12 Mar 12:00 to Thu 13 Mar 15:00)"


@settings(max_examples=8)
@given(odd=odd_columns, is_started=st.booleans())
def test_an_odd_job_gets_an_answer_and_costs_no_other_job_its_own(service, began, odd, is_started):
    own = (running if is_started else waiting)("7", queue="gpu")
    jobs = shifted([*PAST[:3], own, waiting("8", queue="cpu")], began)
    for name, value in odd.items():
        jobs.loc[3, name] = value
    held = service.state("s")
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(service.states, "s", replace(held, history=History(jobs)))
        asked = WhenAnswerer(service)
        assert len(asked.answer("s", "7").model_dump_json()) < 2_000
        assert asked.answer("s", "8").jobs[0].start.p10 >= began
