"""What a poll keeps of the real service's waits, beside Slurm's expected starts, and how both are scored."""

import time

import numpy as np
import pandas as pd
import pytest

from jobcast.client.jobcast_client import Client
from jobcast.jobs import job_table
from jobcast.pipeline.asking import Asker
from jobcast.pipeline.operations.health import check_health
from jobcast.pipeline.slurm import starts
from jobcast.pipeline.slurm.starts import record_waits, start_scores
from jobcast.pipeline.training.train import train_site
from jobcast.schedulers.slurm.queue import QueuedJob
from jobcast.store.database import open_database
from jobcast.store.live import start_estimates_since
from jobcast.store.served import load_served
from support.service import call, serving
from support.sites import ending_now, queueing_jobs, store

HOUR = 3_600


def test_both_estimates_are_scored_as_waits_on_the_jobs_that_started():
    estimates = pd.DataFrame({"job_id": list("abc"), "submit": 0.0, "at": 1_000.0})
    estimates = estimates.assign(jobcast=1_600.0, scheduler=[5_200.0, 0, 0])
    jobs = {
        "job_id": list("abc"),
        "submit": 0,
        "start": [2_800, 1_100, np.nan],
        "end": [np.nan, 1_100, np.nan],
    }
    found = start_scores(estimates, job_table(jobs | {"state": ["running", "cancelled", "pending"]}))
    assert found["jobcast"] == pytest.approx(
        {"jobs": 1, "mean_accuracy": 0.5, "median_absolute_error": 1_200}
    )
    assert found["scheduler"] == pytest.approx(
        {"jobs": 1, "mean_accuracy": 0.5, "median_absolute_error": 2_400}
    )


@pytest.mark.stack
def test_each_eligible_job_is_kept_once_and_paired_when_slurm_first_plans_it(new_home, monkeypatch):
    home = new_home('[defaults.training]\ntargets = ["wait"]\nmodels = ["last_wait"]\n')
    for site in "s", "untrained":
        store(home, site, ending_now(queueing_jobs(100)))
    train_site(home, "s")
    engine, now = open_database(home), time.time() // 1
    eligible = {"new": now - 20, "planned": now - 10, "old": now - HOUR, "held": np.nan, "later": now + HOUR}
    queued = {"job_id": list(eligible), "eligible": list(eligible.values()), "submit": now - 2 * HOUR}
    queued = job_table(queued | {"user": "u1", "state": "pending"})

    def poll(url, planned, site="s", seconds_ago=0):
        queue = [
            QueuedJob(name, name, "PENDING", "main", "u1", expected_start=now + 9 * HOUR) for name in planned
        ]
        asker = Asker(Client(url), site, home.settings.service, {"targets": ["wait"]})
        return record_waits(engine, asker, queued, queue, time.time() - seconds_ago)

    with serving(home) as url:
        assert poll(url, ["planned"], site="untrained") == 0
        monkeypatch.setattr(starts, "WAITS_A_POLL", 1)
        assert [poll(url, ["planned", "later"]) for _ in range(3)] == [1, 1, 0]
        assert set(load_served(engine, "s")["job_id"]) == {"new", "planned"}
        assert poll(url, ["planned", "old"], seconds_ago=HOUR) == 0
        assert [poll(url, ["planned", "old"]) for _ in range(2)] == [1, 0]

        kept = start_estimates_since(engine, "s", 0, 100).set_index("job_id")
        waits = load_served(engine, "s").set_index("job_id")["estimate"]
        assert kept["scheduler"].to_dict() == dict.fromkeys(["planned", "old"], now + 9 * HOUR)
        assert kept["jobcast"].to_dict() == {name: eligible[name] + waits[name] for name in kept.index}
        assert (kept["jobcast"] >= kept["at"]).all()

        store(home, "s", queued[:3].assign(start=time.time() // 1 + 1, state="running"))
        health = check_health(home, "s")
        assert health.live["wait"]["jobs"] == 2
        assert health.starts["jobcast"]["mean_accuracy"] > health.starts["scheduler"]["mean_accuracy"]
        metrics = call(f"{url}/v1/metrics")[1]
        assert 'jobcast_start_score{by="scheduler",score="jobs",site="s"} 2.0' in metrics
        assert 'jobcast_live_score{score="jobs",site="s",target="wait"} 2.0' in metrics
