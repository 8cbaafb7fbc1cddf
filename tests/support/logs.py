"""Logs whose true cluster is known, since the simulator itself made their starts."""

import numpy as np

from jobcast.jobs import job_table
from jobcast.settings.forecast import Cluster
from jobcast.simulation.engine import simulate
from jobcast.simulation.schedules import logged_workload
from jobcast.simulation.workload import POLICIES
from support.queues import DAY, HOUR, NOW

POOL = {"partitions": {"all": {"cpus": 40, "queues": ["*"]}}}


def submitted(count=3_000, load=0.7, seed=0):
    """Of 12 users, in sweeps. Each user's jobs run about equally long, and ask for far more."""
    rng = np.random.default_rng(seed)
    sweep = np.cumsum(rng.random(count) < 0.2)
    user = rng.integers(12, size=count)[sweep]
    cpus = np.array([1, 1, 1, 1, 2, 2, 2, 4, 4, 8, 8, 24])[user]
    runtime = np.round(rng.uniform(0.3, 3, 12)[user] * HOUR * rng.uniform(0.8, 1.2, count))
    submit = (
        np.round(np.sort(rng.random(sweep[-1] + 1))[sweep] * (cpus @ runtime) / 40 / load) + NOW - 400 * DAY
    )
    names = {
        "job_id": np.arange(count).astype(str),
        "user": [f"u{each}" for each in user],
        "state": "completed",
    }
    times = {"submit": submit, "start": submit, "end": submit + runtime}
    return job_table(
        names | times | {"cpus": cpus, "requested_seconds": np.array([4, 12, 24])[user % 3] * HOUR}
    )


def workload_of(jobs, cluster=POOL):
    return logged_workload(jobs, Cluster.model_validate(cluster), jobs["requested_seconds"].to_numpy())


def scheduled(jobs, cluster=POOL, change=lambda workload: workload):
    """The jobs as EASY on that cluster would have logged them."""
    starts = simulate(change(workload_of(jobs, cluster)), POLICIES["easy"])[: len(jobs)]
    return jobs.assign(start=starts, end=starts + jobs["end"] - jobs["start"])
