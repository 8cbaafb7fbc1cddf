"""The demo's computing centre: weeks of work on a CPU and a GPU partition, with its file system's traffic."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from jobcast.jobs import Floats
from jobcast.pipeline.demo.applications import APPLICATIONS, Application
from jobcast.pipeline.demo.generate import scheduled
from jobcast.pipeline.demo.habits import with_gpu_use_and_energy
from jobcast.pipeline.demo.traffic import DAY, Pattern, is_weekday, job_traffic, other_traffic
from jobcast.pipeline.demo.users import LIMIT_HOURS, NODE_CPUS, User
from jobcast.settings.forecast import Cluster, Partition, Priority
from jobcast.targets import GIB

PRESENT = 1_742_908_500  # Tuesday 25 March 2025, 13:15 UTC.
USERS = 28
LOAD = {"cpu": 0.75, "gpu": 0.6}
NODE_GPUS = 4
NODE_MEMORY_BYTES = {"cpu": 256 * GIB, "gpu": 512 * GIB}
# The monitors' samples are kept for this long. Older jobs have only their totals.
MONITORED_DAYS = 28

SUBMISSIONS_A_WEEKDAY = 32
WEEKEND_SHARE = 0.3
BY_HOUR = np.array([2, 1, 1, 1, 1, 1, 2, 4, 9, 16, 19, 18, 12, 15, 19, 20, 19, 15, 10, 7, 6, 6, 5, 3])
# A user's activity rises and falls in campaigns of about this many days.
CAMPAIGN_DAYS = 4

# Each application's partition, how much longer than its smallest run it is here, and when it does its IO.
_HABITS = {
    "md": ("gpu", 2.0, Pattern(0.9, 0.5, 900, 20)),
    "cfd": ("cpu", 5.0, Pattern(0.9, 0.7, 1800, 180)),
    "align": ("cpu", 2.0, Pattern(0.2)),
    "train": ("gpu", 1.5, Pattern(0.1, 0.9, 1200, 30)),
    "scan": ("cpu", 2.0, Pattern(0.9)),
    "climate": ("cpu", 6.0, Pattern(0.7, 0.4, 3600, 300)),
    "archive": ("cpu", 2.0, Pattern()),
}


@dataclass(frozen=True)
class Centre:
    """`jobs` and `traffic` go on past `PRESENT`, until the queue is empty. `traffic` begins at `monitored_since`."""

    jobs: pd.DataFrame
    cluster: Cluster
    traffic: pd.DataFrame
    monitored_since: float


def generate_centre(seed: int = 0, jobs: int = 3_000) -> Centre:
    """The last `jobs` that were submitted before `PRESENT`. There are about 1,000 in a week."""
    rng = np.random.default_rng(seed)
    submitted = _submissions(rng, jobs)
    cluster = _cluster_for(submitted)
    submitted = submitted.tail(jobs).reset_index(drop=True)
    table = with_gpu_use_and_energy(scheduled(submitted, cluster), submitted["application"], seed)
    since = max(table["submit"].min() // 3600 * 3600, PRESENT - MONITORED_DAYS * DAY)
    seen = table["end"] > since
    patterns = [_HABITS[name][2] if name in _HABITS else Pattern() for name in submitted["application"][seen]]
    parts = job_traffic(table[seen], rng, patterns), other_traffic(since, table["end"].max(), rng)
    return Centre(table, cluster, pd.concat(parts, ignore_index=True), since)


def _as_run_here(application: Application) -> Application:
    partition, longer, _ = _HABITS[application.name]
    here = replace(
        application,
        minutes=longer * application.minutes,
        read=longer * application.read,
        written=longer * application.written,
        sweep=min(application.sweep, 12),
        job_sigma=(0.2, 0.25),
        study_sigma=0.35,
        partition=partition,
    )
    return replace(here, cpus=(8, 8, 16, 32), cpus_per_gpu=8) if partition == "gpu" else here


def _submissions(rng: np.random.Generator, at_least: int) -> pd.DataFrame:
    """Of `MONITORED_DAYS`, or of as many times that as it takes."""
    applications, days = [_as_run_here(each) for each in APPLICATIONS], MONITORED_DAYS
    while True:
        users = [User(number, applications, "cpu", rng) for number in range(USERS)]
        facility = User(USERS, [each for each in applications if each.name == "align"], "cpu", rng)
        table = pd.DataFrame(_days_of_work(users, facility, days, rng)).sort_values("submit", kind="stable")
        table = table[table["submit"] < PRESENT]
        if len(table) >= at_least:
            return table
        days = math.ceil(1.2 * days * at_least / len(table))


def _days_of_work(
    users: list[User], facility: User, days: int, rng: np.random.Generator
) -> Iterator[dict[str, Any]]:
    """The `facility` is a script that submits a sequencer's samples on most weekday mornings."""
    usual, campaigns = rng.dirichlet(np.full(len(users), 3.0)), rng.gamma(1, size=len(users))
    for day in range((PRESENT // DAY - days) * DAY, PRESENT + 1, DAY):
        renewed = rng.random(len(users)) < 1 / CAMPAIGN_DAYS
        campaigns = np.where(renewed, rng.gamma(1, size=len(users)), campaigns)
        activity = usual * campaigns / (usual @ campaigns)
        count = rng.poisson(SUBMISSIONS_A_WEEKDAY * (1 if is_weekday(day) else WEEKEND_SHARE))
        sweeps = [
            (moment, users[rng.choice(len(users), p=activity)].submissions())
            for moment in day + _times_of_day(count, rng)
        ]
        if is_weekday(day) and rng.random() < 0.7:
            sweeps.append((day + 6 * 3600 + rng.integers(3600), facility.sweep(2, int(rng.integers(8, 25)))))
        for moment, sweep in sweeps:
            yield from (job | {"submit": moment + place} for place, job in enumerate(sweep))


def _times_of_day(count: int, rng: np.random.Generator) -> Floats:
    hours = rng.choice(24, count, p=BY_HOUR / BY_HOUR.sum())
    return np.sort(3600.0 * hours + rng.integers(3600, size=count))


def _cluster_for(submitted: pd.DataFrame) -> Cluster:
    """Each partition has as many nodes as its jobs would keep `LOAD` full, by their CPUs or else their memory."""
    partitions, seconds = {}, PRESENT - submitted["submit"].min()
    for name, node_memory_bytes in NODE_MEMORY_BYTES.items():
        own = submitted[submitted["queue"] == name]
        taken = np.maximum(own["cpus"] / NODE_CPUS, own["requested_memory_bytes"] / node_memory_bytes)
        nodes = int(max(math.ceil(taken @ own["runtime"] / seconds / LOAD[name]), own["nodes"].max()))
        partitions[name] = Partition(
            cpus=nodes * NODE_CPUS,
            gpus=nodes * NODE_GPUS if name == "gpu" else 0,
            memory_bytes=nodes * node_memory_bytes,
            node_memory_bytes=node_memory_bytes,
            max_seconds=3600 * LIMIT_HOURS[-1],
        )
    return Cluster(partitions=partitions, priority=Priority(age_weight=4000, fair_share_weight=10_000))
