"""Which jobs a poll asks the real service about. Each `poll` is new, as in a new process."""

import time

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from jobcast.client.jobcast_client import Client, ServiceError
from jobcast.jobs import job_table
from jobcast.pipeline.asking import Asker
from jobcast.pipeline.slurm import answers as answers_module
from jobcast.pipeline.slurm.answers import QueueAnswers
from jobcast.pipeline.training.train import train_site
from jobcast.remarks import notes_of
from jobcast.settings import ServiceSettings
from support.queues import odd_columns, waiting
from support.service import runtime_answer, serving
from support.sites import eventually, store

pytestmark = pytest.mark.stack

SETTINGS = """
[service]
refresh_seconds = 0.3
max_body_bytes = 100_000

[defaults.training]
targets = ["runtime"]
models = ["last2"]
"""
QUEUE = [waiting(str(n), user="ada") for n in range(5)]


@pytest.fixture(scope="module")
def served(new_home, site_jobs):
    home = new_home(SETTINGS)
    store(home, "s", site_jobs)
    with serving(home) as url:
        yield home, url


def poll(served, jobs, risk=0.01, site="s", limits=None):
    home, url = served
    asker = Asker(Client(url), site, limits or home.settings.service, {"risk": risk})
    answers = QueueAnswers(home, asker, job_table(jobs))
    answers.update()
    answers.save()
    return answers


def test_only_new_and_changed_jobs_are_asked_about_until_the_risk_or_the_champion_changes(served):
    home, url = served
    assert poll(served, QUEUE).predicted == 5
    assert poll(served, QUEUE).asked == set()
    changed = [QUEUE[0] | {"script": "true"}, QUEUE[1] | {"cpus": 2}, QUEUE[2] | {"state": "running"}]
    queue = [*changed, QUEUE[4], waiting("5")]
    assert poll(served, queue).asked == {0, 1, 4}
    assert poll(served, queue, risk=0.1).predicted == 5
    train_site(home, "s")
    eventually(lambda: runtime_answer(url, "s")["version"])
    assert poll(served, queue, risk=0.1).predicted == 5
    assert len(poll(served, queue, risk=0.1).of(range(5))) == 5
    file = home.folder("sites", "s") / "slurm-answers.json"
    assert "ada" not in file.read_text()
    file.write_text("[{")
    assert poll(served, queue, risk=0.1).predicted == 5


def test_old_answers_are_reviewed_a_few_at_a_time(served, monkeypatch):
    def reviewed():
        answers = poll(served, QUEUE)
        answers.review(range(4))
        answers.save()
        return answers.asked

    poll(served, [])
    poll(served, QUEUE)
    assert reviewed() == set()
    later = time.time() + answers_module.REVIEW_SECONDS
    monkeypatch.setattr(time, "time", lambda: later)
    monkeypatch.setattr(answers_module, "REVIEWS_A_POLL", 3)
    assert [reviewed(), reviewed(), reviewed()] == [{0, 1, 2}, {3}, set()]


def test_a_job_that_is_cut_down_or_refused_is_named_and_has_no_answer_to_act_on(served):
    queue = [*QUEUE, waiting("large", script="x" * 200_000)]
    cut = poll(served, queue, risk=0.02)
    assert cut.predicted == 6
    assert notes_of(cut.remarks) == ["Job large: cut down for the service, which takes a smaller script."]
    refused = poll(served, queue, risk=0.03, limits=ServiceSettings())
    assert refused.predicted == 5
    assert notes_of(refused.remarks)[0].startswith("Job large: not predicted, since the service refused: ")
    for answers in cut, refused:
        assert answers.of(range(5))
        assert answers.of([4, 5]) is None
    with pytest.raises(ServiceError, match="no site"):
        poll(served, queue, site="other")


@settings(max_examples=15)
@given(st.lists(odd_columns, min_size=1, max_size=4))
def test_odd_jobs_cost_the_others_no_answer(served, oddities):
    odd = [waiting(f"odd{n}") | columns for n, columns in enumerate(oddities)]
    poll(served, [])
    answers = poll(served, [*QUEUE, *odd])
    assert answers.of(range(5))
    unanswered = {job["job_id"] for place, job in enumerate(odd, 5) if not answers.of([place])}
    assert unanswered == {job_id for job_id, _ in answers.remarks}
