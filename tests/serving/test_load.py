"""A site's load by partition."""

import os
from collections import Counter

import numpy as np
import pytest

from jobcast.features.history import History
from jobcast.jobs import job_table
from jobcast.serving.champions import SiteState
from jobcast.serving.load import MOST_PARTITIONS, OTHER, UNNAMED, Use, site_load
from jobcast.settings.forecast import Cluster
from support.sites import FIRST, configured

NOW, HOUR = FIRST + 10 * 86_400, 3_600
# As a poll describes them: `short` has half of the nodes of `cpu`, and one GPU node is down.
POLLED = Cluster(
    partitions={
        "cpu": {"cpus": 64, "down_cpus": 16, "queues": ["short"]},
        "gpu": {"cpus": 32, "gpus": 8, "down_cpus": 16, "down_gpus": 4},
    },
    sizes={
        "cpu": {"cpus": 64, "gpus": 0, "is_default": True},
        "short": {"cpus": 32, "gpus": 0},
        "gpu": {"cpus": 32, "gpus": 8},
    },
)


def running(queue, waited=0, **fields):
    return {"queue": queue, "submit": NOW - HOUR - waited, "start": NOW - HOUR, "state": "running"} | fields


def waiting(queue, waited=HOUR, **fields):
    return {"queue": queue, "submit": NOW - waited, "state": "pending"} | fields


def load_of(home, jobs, cluster=None, moment=None):
    if cluster:
        path = home.folder("sites", "s") / "cluster.json"
        path.write_text(cluster.model_dump_json())
        os.utime(path, (NOW, NOW))
    table = job_table([{"job_id": str(number), "cpus": 4} | job for number, job in enumerate(jobs)])
    load = site_load(home, "s", SiteState(None, History(table), {}), moment)
    return load, {each.name: each for each in load.partitions}


def test_a_job_that_names_several_partitions_waits_in_each_but_once_in_the_pool_and_the_site(home):
    jobs = [waiting("cpu,short,gpu"), running("cpu,short", allocated_queue="short", allocated_cpus=8)]
    load, by_name = load_of(home, jobs, POLLED)
    assert {name: (each.waiting, each.running) for name, each in by_name.items()} == {
        "cpu": (1, 0),
        "gpu": (1, 0),
        "short": (1, 1),
    }
    (pool,) = load.pools
    assert (pool.name, pool.waiting, pool.use["core"]) == ("cpu", 1, Use(8, 4, 64, 16))
    assert (load.total.waiting, load.total.use["core"]) == (1, Use(8, 4, 96, 32))
    assert by_name["short"].use["core"] == Use(8, 4, 32, None)
    assert [each.pool for each in load.partitions] == ["cpu", None, "cpu"]


def test_gpus_count_against_all_that_are_installed(home):
    load, by_name = load_of(home, [running("gpu", gpus=2), waiting("gpu", gpus=4), running("cpu")], POLLED)
    assert by_name["gpu"].use["gpu"] == load.total.use["gpu"] == Use(2, 4, 8, 4)
    assert by_name["gpu"].use["gpu"].utilisation == 0.25
    assert by_name["cpu"].use["gpu"].utilisation is None


def test_gpus_that_the_log_does_not_count_are_unknown_and_not_idle(home):
    assert "gpu" not in load_of(home, [running("gpu")], POLLED)[0].total.use
    assert load_of(home, [running("gpu", gpus=0)], POLLED)[0].total.use["gpu"] == Use(0, 0, 8, 4)


def test_waits_run_from_eligibility_to_the_poll_and_leave_out_blocked_jobs(home):
    jobs = [
        waiting("gpu", 9 * HOUR, eligible=NOW - 2 * HOUR),
        waiting("gpu", 99 * HOUR, pending_reason="JobHeldUser"),
        waiting("gpu", 99 * HOUR, eligible=NOW + HOUR),
        running("gpu", waited=600),
        {"queue": "gpu", "submit": FIRST, "start": FIRST + 50 * HOUR, "end": NOW - 9, "state": "completed"},
    ]
    own = load_of(home, jobs, POLLED)[1]["gpu"]
    assert (own.waiting, own.blocked) == (1, 2)
    assert own.waits_so_far.longest_seconds == 2 * HOUR
    assert (own.recent_waits.jobs, own.recent_waits.median_seconds) == (1, 600)


def test_nobody_adds_a_name_to_a_described_cluster_and_no_name_means_the_default(home):
    by_name = load_of(home, [waiting("ada's own"), waiting("a,b"), waiting(None)], POLLED)[1]
    assert {name: each.waiting for name, each in by_name.items()} == {
        "cpu": 1,
        "gpu": 0,
        "short": 0,
        OTHER: 2,
    }


def test_a_log_with_endless_queues_keeps_its_busiest(home):
    jobs = [
        *(waiting(f"q{n}") for n in range(500)),
        *[waiting("z")] * 2,
        *[waiting("x" * 999)] * 3,
        waiting(None),
    ]
    by_name = load_of(home, jobs)[1]
    assert len(by_name) == MOST_PARTITIONS + 2
    assert (by_name["z"].waiting, by_name[UNNAMED].waiting) == (2, 1)
    assert sum(each.waiting for each in by_name.values()) == len(jobs)


def test_a_pool_that_takes_all_queues_holds_the_logs_own(home):
    cluster = Cluster(partitions={"all": {"cpus": 16, "queues": ["*"]}})
    load, by_name = load_of(home, [running("a"), running("b")], cluster)
    assert {name: each.pool for name, each in by_name.items()} == {"a": "all", "b": "all"}
    assert load.pools[0].use["core"].utilisation == 0.5


def test_a_log_of_nodes_has_no_cpus_and_an_unstated_size_is_marked(home):
    jobs = [running(None, cpus=None, nodes=3), waiting(None, cpus=None, nodes=2)]
    load = load_of(home, jobs)[0]
    assert (load.total.use, load.partitions) == ({"node": Use(3, 2, 3, is_estimated=True)}, [])
    stated = configured(home, "[sites.s]\ncapacity_cpus = 80")
    assert load_of(stated, jobs)[0].total.use == {"node": Use(3, 2, 80)}


def test_a_site_with_no_job_has_an_empty_queue(home):
    load, by_name = load_of(home, [], POLLED)
    assert (load.total.running, load.total.waits_so_far) == (0, None)
    assert by_name["gpu"].use["gpu"] == Use(0, 0, 8, 4)


@pytest.mark.parametrize("seed", range(3))
def test_a_past_moment_agrees_with_a_plain_count(home, seed):
    random, jobs = np.random.default_rng(seed), []
    for _ in range(300):
        submit, start, end = (FIRST + random.integers(1, 9_000, 3).cumsum()).tolist()
        queue, cpus = str(random.choice(["a", "b", "c"])), int(random.integers(1, 9))
        jobs.append({"queue": queue, "cpus": cpus, "submit": submit, "start": start, "end": end})
    moment, held, waits = FIRST + 8_000, Counter(), Counter()
    for job in jobs:
        held[job["queue"]] += job["cpus"] * (job["start"] <= moment < job["end"])
        waits[job["queue"]] += job["submit"] <= moment < job["start"]
    by_name = load_of(home, jobs, moment=moment)[1]
    assert {name: each.use["core"].allocated for name, each in by_name.items()} == held
    assert {name: each.waiting for name, each in by_name.items()} == waits
