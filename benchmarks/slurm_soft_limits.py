"""One generated workload on two real four-node Slurms at once: with soft limits, and without. It needs root.

Six users submit sleep jobs whose limits are overstated. One job in twenty runs five times as long as usual, so it
outlives its soft limit. One user's limit is too short for some of their jobs. jobcast is trained on an earlier draw
of the same habits. Each seed takes about 12 minutes, most of them asleep.

Usage: PYTHONPATH=tests python benchmarks/slurm_soft_limits.py [--slurm 26.05] [--seeds 0 1]
"""

import argparse
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from jobcast.home import Home
from jobcast.jobs import job_table
from jobcast.pipeline.slurm.poll import poll_slurm
from jobcast.pipeline.slurm.soft.proof import check_soft_limits
from jobcast.pipeline.training.train import train_site
from support.service import serving
from support.sites import store
from support.slurm import real_slurm
from support.slurm.site import Site, await_records

POLL_SECONDS = 10
SETTINGS = f"""
[defaults.schedule]
ingest_seconds = {POLL_SECONDS}

[defaults.training]
targets = ["runtime"]
models = ["precedent"]
"""


class Habit(NamedTuple):
    """What one user submits, and their `share` of the jobs. The users are accounts that every Debian has."""

    user: str
    uid: int
    cpus: int
    usual_seconds: float
    limit_minutes: int
    share: float


HABITS = (
    Habit("daemon", 1, 2, 12, 60, 0.3),
    Habit("bin", 2, 4, 20, 30, 0.25),
    Habit("sys", 3, 8, 25, 15, 0.15),
    Habit("games", 5, 16, 35, 5, 0.13),
    Habit("man", 6, 48, 20, 10, 0.07),
    Habit("lp", 7, 4, 45, 1, 0.1),
)
# It keeps the 48 CPUs of the default partition about 85 % busy.
SECONDS_BETWEEN_SUBMISSIONS = 6.5
# Slurm looks for jobs that are over their limit every 30 s. Whether it ends a job in that time is luck.
UNCERTAIN_SECONDS = 35


def workload(count, random):
    """Each job's second of submission, habit and runtime."""
    jobs = []
    for second in random.exponential(SECONDS_BETWEEN_SUBMISSIONS, count).cumsum():
        habit = HABITS[random.choice(len(HABITS), p=[each.share for each in HABITS])]
        runtime = round(
            habit.usual_seconds * random.lognormal(0, 0.35) * (5 if random.random() < 0.05 else 1)
        )
        if -5 < runtime - 60 * habit.limit_minutes < UNCERTAIN_SECONDS:
            runtime = 60 * habit.limit_minutes + UNCERTAIN_SECONDS
        jobs.append((second, habit, max(runtime, 1)))
    return jobs


def history(random):
    jobs, rows = workload(1_000, random), []
    for number, (second, habit, runtime) in enumerate(jobs):
        start, limit = (time.time() - jobs[-1][0] - 600 + second) // 1, 60 * habit.limit_minutes
        row = {"job_id": f"old{number}", "user": habit.user, "name": "work", "cpus": habit.cpus}
        row |= {
            "submit": start,
            "start": start,
            "end": start + min(runtime, limit),
            "requested_seconds": limit,
        }
        rows.append(row | {"state": "timeout" if runtime > limit else "completed"})
    return job_table(rows)


def add_users(cluster):
    cluster.run("sacctmgr", "--immediate", "add", "account", "lab")
    cluster.run("sacctmgr", "--immediate", "add", "user", ",".join(h.user for h in HABITS), "account=lab")
    for habit in HABITS:
        cluster.commands_of(habit.user, habit.uid)


def submit(cluster, jobs):
    """Returns the ids. A script tells nothing of its runtime, which it gets from the environment."""
    began, ids = time.monotonic(), []
    for second, habit, runtime in jobs:
        time.sleep(max(began + second - time.monotonic(), 0))
        command = [cluster.folder / f"bin-{habit.user}" / "sbatch", "--parsable", f"--ntasks={habit.cpus}"]
        command += [f"--time={habit.limit_minutes}", "--job-name=work", "--output=/dev/null", "--chdir=/tmp"]
        environment = cluster.environment | {"USER": habit.user, "RUNTIME": str(runtime)}
        script = "#!/bin/sh\nsleep $RUNTIME\n"
        ids.append(subprocess.check_output(command, input=script, env=environment, text=True).strip())
    return ids


def outcomes(cluster, ids):
    """From Slurm's own accounting, in the order of submission."""
    await_records(cluster)
    fields = ["JobID", "Submit", "Start", "End", "State", "NCPUS"]
    options = "--allocations", "--noheader", "--parsable2", f"--format={','.join(fields)}"
    lines = cluster.run("sacct", *options, f"--jobs={','.join(ids)}").stdout.splitlines()
    jobs = pd.DataFrame([line.split("|") for line in lines], columns=fields).set_index("JobID").loc[ids]
    submit, start, end = (pd.to_datetime(jobs[name]) for name in ("Submit", "Start", "End"))
    return jobs.assign(wait=(start - submit).dt.total_seconds(), ran=(end - start).dt.total_seconds())


def run(version, count, seed):
    random = np.random.default_rng(seed)
    with (
        real_slurm(version) as plain,
        real_slurm(version, prolog=True) as cluster,
        tempfile.TemporaryDirectory() as folder,
    ):
        add_users(plain)
        add_users(cluster)
        Path(folder, "jobcast.toml").write_text(SETTINGS)
        site = Site(cluster, Home(folder), "soft").add()
        site.allow('soft_limits = "on"')
        store(site.home, site.name, history(random))
        train_site(site.home, site.name)
        check_soft_limits(site.home, site.name)
        jobs = workload(count, random)
        with serving(site.home) as url, ThreadPoolExecutor(2) as threads:
            submitting = [threads.submit(submit, each, jobs) for each in (plain, cluster)]
            while not submitting[1].done() or cluster.run("squeue", "--noheader").stdout:
                due = time.monotonic() + POLL_SECONDS
                for note in poll_slurm(site.home, site.name, url).notes:
                    print(note)
                time.sleep(max(due - time.monotonic(), 0))
        without, soft = (
            outcomes(each, ids.result()) for each, ids in zip((plain, cluster), submitting, strict=True)
        )
        last = {each["job_id"]: each for each in site.audit() if each["outcome"] == "done"}
    limits = pd.Series(
        {job: 60 * int(each["new"]) for job, each in last.items() if int(each["new"]) < int(each["old"])}
    )
    row = {"seed": seed, "started with a soft limit": len(limits)}
    row["outlived it"] = int((soft["ran"].reindex(limits.index) > limits).sum())
    for name, each in ("without", without), ("with", soft):
        row[f"mean wait {name}, s"] = each["wait"].mean()
        row[f"widest jobs {name}, s"] = each["wait"][each["NCPUS"] == "48"].mean()
        row[f"longest wait {name}, s"] = each["wait"].max()
        row[f"TIMEOUT {name}"] = int((each["State"] == "TIMEOUT").sum())
    row["ended differently"] = int((soft["State"].to_numpy() != without["State"].to_numpy()).sum())
    return row


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--slurm", default="26.05", help="the version: 24.11 or 26.05")
    parser.add_argument("--jobs", type=int, default=80)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1])
    given = parser.parse_args()
    rows = [run(given.slurm, given.jobs, seed) for seed in given.seeds]
    print(f"Slurm {given.slurm}, {given.jobs} jobs a seed:\n{pd.DataFrame(rows).set_index('seed').T.round()}")


if __name__ == "__main__":
    main()
