import time

import pytest

from jobcast.pipeline.operations.health import check_health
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
