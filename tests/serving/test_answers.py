"""The wait in an answer. The other targets are tested through the service, in test_service.py."""

import numpy as np
import pytest

from jobcast.features.history import History
from jobcast.models.baselines import LastTwo, LastWait
from jobcast.models.registry.versions import Stamp
from jobcast.serving.answers import Served, answer
from jobcast.serving.schemas import PredictRequest
from jobcast.targets import RUNTIME, WAIT
from jobcast.units import iso
from support.sites import FIRST, by_user, steady_jobs

NOW, HOUR = FIRST + 10**6, 3_600


@pytest.fixture
def ask(home):
    """Every job of the site has waited for 900 s."""
    jobs = steady_jobs(0, 100, by_user)
    history = History(jobs.assign(start=jobs["start"] + 900, end=jobs["end"] + 900))
    models = {model.target.name: Served(model, Stamp(1, 0)) for model in (LastTwo(RUNTIME), LastWait(WAIT))}

    def ask(*jobs, **options):
        request = {"site": "s", "as_of": NOW, "jobs": [{"user": "u1"} | job for job in jobs], **options}
        return answer(home, PredictRequest.model_validate(request), models, history, None)

    return ask


@pytest.mark.parametrize(
    ("job", "wait_seconds"),
    [
        ({}, 900),
        ({"submit": NOW - 60}, 900),
        ({"submit": NOW - HOUR}, 2 * HOUR),
        ({"submit": NOW - HOUR, "eligible": ""}, 2 * HOUR),
        ({"submit": NOW - HOUR, "eligible": "Unknown"}, 2 * HOUR),
        ({"submit": NOW - HOUR, "eligible": NOW - 9 * HOUR}, 2 * HOUR),
        ({"submit": NOW - 9 * HOUR, "eligible": iso(NOW - HOUR)}, 2 * HOUR),
        ({"submit": NOW - 9 * HOUR, "eligible": NOW + HOUR}, 900),
    ],
)
def test_a_wait_counts_from_the_later_of_submit_and_eligible(ask, job, wait_seconds):
    """A job that has outwaited its prediction is told to wait as long again."""
    assert ask(job)[0]["wait"]["estimate"] == pytest.approx(wait_seconds)


def test_a_running_job_gets_no_wait_and_the_others_get_their_own(ask):
    running = {"elapsed_seconds": 5}
    answers = ask(running, {"submit": NOW - HOUR}, running, {}, explain=True, quantiles=[0.7])
    assert [own.get("wait", {}).get("estimate") for own in answers] == [None, 2 * HOUR, None, 900]
    assert all("runtime" in own for own in answers)
    assert ask(running, targets=["wait"], explain=True, quantiles=[0.7]) == [{"job_id": None}]


def test_a_wait_has_little_evidence_unless_the_queue_was_seen_lately(home):
    history, model = History(steady_jobs(0, 100, by_user)), LastWait(WAIT)
    model.fit(history.examples(WAIT, np.inf, 100), history)

    def is_doubted(hours):
        request = {"site": "s", "as_of": history.latest_moment + hours * HOUR, "jobs": [{"user": "u1"}]}
        models = {"wait": Served(model, Stamp(1, 0))}
        (own,) = answer(home, PredictRequest.model_validate(request), models, history, None)
        return own["wait"]["little_evidence"]

    assert not is_doubted(1)
    assert is_doubted(24)
    (home.folder("sites", "s") / "cluster.json").write_text("{}")
    assert not is_doubted(24)
