"""Generated job tables. Nothing measured on them says anything about real clusters."""

from typing import Any

import numpy as np
import pandas as pd

from jobcast.jobs import job_table
from jobcast.pipeline.demo.applications import APPLICATIONS
from jobcast.pipeline.demo.users import User
from jobcast.settings.forecast import Cluster
from jobcast.simulation.cluster import pooled
from jobcast.simulation.engine import simulate
from jobcast.simulation.schedules import logged_workload
from jobcast.simulation.workload import policy_named

CAPACITY_CPUS = 512
FIRST_SUBMISSION = 1_740_960_000  # Monday 3 March 2025.
LOAD = 0.8
USERS = 20


def generate_site(seed: int = 0, jobs: int = 4000) -> pd.DataFrame:
    """For tests and benchmarks: one pool of `CAPACITY_CPUS`, on which even a few hundred jobs make a queue."""
    rng = np.random.default_rng(seed)
    users = [User(number, APPLICATIONS, "interactive", rng) for number in range(USERS)]
    activity = rng.dirichlet(np.full(USERS, 3.0))
    records: list[dict[str, Any]] = []
    while len(records) < jobs:
        gap = rng.exponential()
        burst = users[rng.choice(USERS, p=activity)].submissions()
        records += [job | {"place": place, "gap": gap} for place, job in enumerate(burst)]
    table = pd.DataFrame(records[:jobs])
    steady = np.where(table["place"] == 0, table["gap"], 0).cumsum()
    days = steady / steady[-1] * (table["cpus"] @ table["runtime"]) / (LOAD * CAPACITY_CPUS) / 86_400
    days += 0.7 * np.sin(2 * np.pi * days) / (2 * np.pi)
    table["submit"] = np.maximum.accumulate(FIRST_SUBMISSION + np.round(86_400 * days) + table["place"])
    return scheduled(table, pooled(Cluster(), CAPACITY_CPUS))


def scheduled(submitted: pd.DataFrame, cluster: Cluster) -> pd.DataFrame:
    """The job table of users' submissions, in order, once a backfilling queue has run them all."""
    ids = [str(number) for number in range(1001, 1001 + len(submitted))]
    # Each job gets what it asked for, and spreads its memory evenly over its nodes.
    table = submitted.assign(
        job_id=ids,
        raw_id=ids,
        allocated_cpus=submitted["cpus"],
        allocated_queue=submitted["queue"],
        limit_seconds=submitted["requested_seconds"],
        mem_max_node_bytes=np.ceil(submitted["mem_max_bytes"] / submitted["nodes"]),
    )
    unqueued = job_table(table.assign(start=table["submit"], end=table["submit"] + table["runtime"]))
    workload = logged_workload(unqueued, cluster, unqueued["requested_seconds"].to_numpy())
    starts = simulate(workload, policy_named("easy"))
    return job_table(table.assign(start=starts, end=starts + table["runtime"]))
