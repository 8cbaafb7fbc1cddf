"""The wait's contest: who enters it, which logs have none, and its way from the training to a person."""

import time

import numpy as np
import pytest

from jobcast.errors import JobcastError
from jobcast.features.history import History
from jobcast.models.families import WAIT_BASELINES, families_of
from jobcast.models.registry.tracking import NOTE
from jobcast.models.registry.versions import Registry
from jobcast.pipeline.report import write_report
from jobcast.pipeline.training import train
from jobcast.pipeline.training.contest import narrowed, plan_contests
from jobcast.pipeline.training.replays import Replayer
from jobcast.pipeline.training.train import train_site
from jobcast.settings.training import TrainingSettings
from jobcast.targets import WAIT
from support.command import jobcast_here
from support.sites import FIRST, by_user, configured, queueing_jobs, steady_jobs, store

EVERY_FAMILY = tuple(families_of(WAIT))
SETTINGS = """
[defaults.training]
targets = ["runtime", "wait"]
models = ["last2"]
options.queue_state.steps = 50
"""


def wait_contest(jobs, settings=None):
    contests, left_out = plan_contests(History(jobs), settings or TrainingSettings(), {})
    return next((each for each in contests if each.target == "wait"), None) or left_out["wait"]


def waiting_for(seconds):
    jobs = steady_jobs(0, 200, by_user)
    return jobs.assign(start=jobs["start"] + seconds, end=jobs["end"] + seconds)


@pytest.mark.parametrize(
    ("listed", "flag", "families"),
    [
        (None, None, EVERY_FAMILY),
        (["rf", "precedent"], None, EVERY_FAMILY),
        (["rf", "last_wait"], None, WAIT_BASELINES),
        (None, ["rf"], WAIT_BASELINES),
        (["last_wait"], list(EVERY_FAMILY[-1:]), EVERY_FAMILY),
    ],
)
def test_a_sites_list_of_other_models_leaves_the_wait_its_own(listed, flag, families):
    settings = narrowed(TrainingSettings(models=listed), models=flag)
    assert wait_contest(queueing_jobs(100), settings).families == families


@pytest.mark.parametrize(
    ("waited", "said"), [(0, "every job in it starts"), (3, "all but 3 of its 200 jobs")]
)
def test_a_log_without_real_waits_gets_no_model_of_them(home, waited, said):
    jobs = waiting_for(np.where(np.arange(200) < waited, 50, 0))
    assert said in wait_contest(jobs)
    store(home, "s", jobs)
    with pytest.raises(JobcastError, match="needs a log with real waits"):
        Replayer(home, "s").replay("last_wait", WAIT)


def test_no_past_model_is_tried_for_waits_that_the_site_lacks_or_does_not_train(trained, monkeypatch):
    """Each request about a past moment would read the whole training window again."""
    asked = []
    monkeypatch.setattr(train, "train_site", lambda home, site, until, targets: asked.append((site, targets)))
    store(trained, "queues", queueing_jobs(100))
    train.ensure_past_models(trained, "queues", FIRST + 10**6, ["wait"])
    for site in "s", "queues":
        train.ensure_past_models(configured(trained, ""), site, FIRST + 10**6, ["wait"])
    assert asked == [("queues", ["wait"])]


def test_a_log_of_only_the_jobs_that_waited_is_trained_with_a_warning():
    assert "only 0.0 % of jobs started within a minute" in wait_contest(waiting_for(600)).warning
    assert wait_contest(waiting_for(np.arange(200) % 2 * 600)).warning is None


@pytest.mark.stack
def test_the_wait_is_trained_tracked_reported_and_told_to_a_person(new_home, tmp_path, monkeypatch):
    home = new_home(SETTINGS)
    monkeypatch.setenv("JOBCAST_HOME", str(home.path))
    jobs = queueing_jobs(600)
    jobs.loc[0, ["start", "end", "state"]] = time.time() + 10**8, np.nan, "running"
    store(home, "s", jobs)
    decision = train_site(home, "s").decisions[1]
    assert decision.promoted
    assert tuple(decision.scores) == EVERY_FAMILY
    assert decision.scores[decision.family]["mean_accuracy"] >= decision.scores["last_wait"]["mean_accuracy"]

    registry = Registry(home, "s")
    assert decision.family == "queue_state"
    # The start that is years in the future is not learned from.
    assert registry.load(registry.champion("wait"))._longest_seconds < 10**7
    run = registry.tracking.run(registry.champion("wait").run_id)
    assert "p90_coverage_longest_tenth" in run.scores
    assert all(f"| `{name}` |" in run.tags[NOTE] for name in run.scores)
    assert "600 s added" in run.tags[NOTE]

    write_report(home, "s", tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    assert "<b>Waits</b> are predicted with an accuracy of" in page
    assert f"{decision.family}, version 1" in page
    assert page.index('data-label="last_wait"') < page.index('data-label="no_wait"')

    (script := tmp_path / "job.sh").write_text("#!/bin/sh\n#SBATCH -n 4 -t 60\ntrue\n")
    told = " ".join(jobcast_here("predict", script, "--site", "s").stdout.split())
    assert "It should wait " in told
    assert "This is a rough guess: the site's data is old" in told
    assert f"waits come from {decision.family} v1" in jobcast_here("status").stdout
    assert "in longest tenth" in jobcast_here("replay", "--site", "s", "--model", "last_wait").stdout
