import time

import numpy as np
import pytest

from jobcast.pipeline.operations.health import accuracy_fall, check_health
from jobcast.store.database import open_database
from jobcast.store.served import save_served
from jobcast.targets import WAIT
from support.sites import QUICK, by_user, configured, serve_for, steady_jobs, store


def test_served_predictions_are_scored_and_a_fall_makes_training_due(trained, monkeypatch):
    assert check_health(trained, "s").retrain is None
    jobs = steady_jobs(400, 300, lambda _: 200)
    store(trained, "s", jobs)
    serve_for(trained, jobs[:250], 100)
    serve_for(trained, jobs[:250], 200)  # Only the first answer counts,
    serve_for(trained, jobs[250:], 200, delay=900)  # and none given after the job had ended.
    monkeypatch.setattr(time, "time", lambda: jobs["end"].max())
    health = check_health(trained, "s")
    expected = {"jobs": 250, "mean_accuracy": 0.5, "p90_coverage": 0, "p90_coverage_within_limit": 0}
    assert health.live == {"runtime": pytest.approx(expected)}
    assert "down from 100 %" in health.retrain


def test_training_is_due_after_enough_jobs_or_time(trained):
    store(trained, "s", steady_jobs(400, 30, by_user))
    assert check_health(trained, "s").retrain is None
    assert "30 more jobs" in check_health(configured(trained, QUICK + "retrain_every_jobs = 30"), "s").retrain
    assert "last trained" in check_health(configured(trained, QUICK + "retrain_hours = 1e-9"), "s").retrain


def test_a_busy_site_is_scored_on_a_sample_of_the_whole_fortnight(trained, monkeypatch):
    jobs = steady_jobs(400, 600, lambda job: 100 if int(job["job_id"]) < 700 else 200)
    store(trained, "s", jobs)
    serve_for(trained, jobs, 100)
    monkeypatch.setattr(time, "time", lambda: jobs["end"].max())
    monkeypatch.setattr("jobcast.pipeline.operations.health.MOST_LIVE_JOBS", 150)
    health = check_health(trained, "s")
    assert health.jobs == 1_000
    assert health.live["runtime"]["jobs"] == 150
    assert health.live["runtime"]["mean_accuracy"] == pytest.approx(0.75, abs=0.05)


def serve_waits(home, jobs, estimate, delay):
    answer = {"model": "last_wait", "version": 1, "estimate": estimate, "p10": 0, "p90": 2 * estimate}
    served = [({"job_id": job.job_id, "wait": answer}, job.eligible + delay) for job in jobs.itertuples()]
    save_served(open_database(home), "s", served)


def test_a_wait_is_scored_from_its_start_if_it_was_served_as_the_job_became_eligible(trained, monkeypatch):
    jobs = steady_jobs(400, 40, by_user)
    eligible, waits = jobs["submit"] + 5_000, np.where(np.arange(40) % 2, 11_400, 400)
    jobs = jobs.assign(eligible=eligible, start=eligible + waits, end=np.nan, state="running")
    store(trained, "s", jobs)
    serve_waits(trained, jobs[:10], 2_400, delay=30)
    serve_waits(trained, jobs[10:20], 1, delay=-4_000)  # While the jobs were held,
    serve_waits(trained, jobs[20:30:2], 1, delay=500)  # after they had started,
    serve_waits(trained, jobs[31::2], 1, delay=9_000)  # and when most of the wait was over.
    monkeypatch.setattr(time, "time", lambda: jobs["start"].max())
    expected = {"jobs": 10, "mean_accuracy": (1 / 3 + 1 / 4) / 2, "p90_coverage": 0.5}
    expected |= {"long_wait_jobs": 5, "long_wait_accuracy": 1 / 4, "p90_coverage_longest_tenth": 0.5}
    assert check_health(trained, "s").live == {"wait": pytest.approx(expected)}


@pytest.mark.parametrize(
    ("long_waits", "accuracy", "falls"), [(500, 0.4, False), (500, 0.2, True), (9, 0, False)]
)
def test_only_the_long_waits_can_show_a_fall_since_no_poll_sees_the_shortest(long_waits, accuracy, falls):
    live = {"jobs": 900, "mean_accuracy": 0.4, "long_wait_jobs": long_waits, "long_wait_accuracy": accuracy}
    assert bool(accuracy_fall(WAIT, live, {"mean_accuracy": 0.7, "long_wait_accuracy": 0.45})) == falls
