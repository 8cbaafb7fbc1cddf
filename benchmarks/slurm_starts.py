"""jobcast's start times against `squeue --start`, on a real four-node Slurm. It needs root and Slurm's daemons.

Six users submit sleep jobs whose limits are overstated. jobcast is trained on the first of them. While the rest
queue, both are asked about every waiting job, again and again. Slurm is asked last, so its knowledge is fresher.
jobcast follows the cluster as two sites: one serves what the gate chose, and the other `queue_state`, promoted by hand.
It takes 10 to 14 minutes, most of them asleep.

Usage: PYTHONPATH=tests python benchmarks/slurm_starts.py [--jobs-out FILE.csv]
"""

import argparse
import itertools
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from jobcast.client.jobcast_client import Client
from jobcast.home import Home
from jobcast.ingest.writing import write_jobs
from jobcast.pipeline.slurm.poll import poll_slurm
from jobcast.pipeline.training.manual import promote_family
from jobcast.pipeline.training.train import train_site
from jobcast.targets import WAIT
from jobcast.units import parse_moment
from support.service import serving
from support.slurm import real_slurm
from support.slurm.site import Site, await_records

SITES, POLL_SECONDS = ("gated", "by_hand"), 6
SETTINGS = f"""
[defaults.training]
targets = ["runtime", "wait"]
models = ["precedent", "queue_state"]
ingest_lag_seconds = {POLL_SECONDS}
"""


class Habit(NamedTuple):
    """What one user submits, `together` jobs at a time. The users are accounts that every Debian has."""

    user: str
    uid: int
    options: str
    usual_seconds: float
    limit_minutes: int
    together: int


HABITS = (
    Habit("daemon", 1, "--ntasks=2", 8, 1, 5),
    Habit("bin", 2, "--ntasks=4", 12, 2, 3),
    Habit("sys", 3, "--ntasks=8", 20, 3, 1),
    Habit("games", 5, "--ntasks=24", 10, 2, 1),
    Habit("man", 6, "--ntasks=1 --mem=12G", 14, 2, 2),
    Habit("lp", 7, "--partition=gpu --ntasks=4 --gres=gpu:a100:1", 13, 2, 2),
)
# It keeps the CPUs and the GPUs nearly full, so that queues build up and clear again.
SECONDS_BETWEEN_SUBMISSIONS = 2.8


def workload(count, random):
    """Each job's second of submission, habit and runtime."""
    jobs, second = [], 0.0
    while len(jobs) < count:
        second += random.exponential(SECONDS_BETWEEN_SUBMISSIONS)
        habit = HABITS[random.integers(len(HABITS))]
        runtimes = habit.usual_seconds * random.lognormal(0, 0.35, habit.together)
        jobs += [(second, habit, max(round(seconds), 1)) for seconds in runtimes]
    return jobs[:count]


def add_users(cluster):
    cluster.run("sacctmgr", "--immediate", "add", "account", "lab")
    cluster.run("sacctmgr", "--immediate", "add", "user", ",".join(h.user for h in HABITS), "account=lab")
    for habit in HABITS:
        cluster.commands_of(habit.user, habit.uid)
    # slurmctld hears of new users a moment later.
    time.sleep(3)


def submit(cluster, jobs):
    """A script tells nothing of its runtime, which it gets from the environment."""
    began = time.monotonic()
    for second, habit, runtime in jobs:
        time.sleep(max(began + second - time.monotonic(), 0))
        command = [cluster.folder / f"bin-{habit.user}" / "sbatch", *habit.options.split()]
        command += [f"--time={habit.limit_minutes}", "--job-name=work", "--output=/dev/null", "--chdir=/tmp"]
        environment = cluster.environment | {"USER": habit.user, "RUNTIME": str(runtime)}
        script = "#!/bin/sh\nsleep $RUNTIME\n"
        subprocess.run(
            command, input=script, env=environment, text=True, stdout=subprocess.DEVNULL, check=True
        )


def slurm_estimates(cluster):
    """By waiting job, NaN where Slurm has none."""
    listed = cluster.run("squeue", "--start", "--noheader", "--format=%i %S").stdout.splitlines()
    return {
        job_id: np.nan if start == "N/A" else parse_moment(start) for job_id, start in map(str.split, listed)
    }


def estimates(cluster, home, client, turn):
    """All the estimates for each job that waits now. The sites take turns at being asked first."""
    waiting, ours = slurm_estimates(cluster), {site: {} for site in SITES}
    for site in SITES[:: -1 if turn % 2 else 1]:
        poll_slurm(home, site, None)
        for job_id in waiting:
            job = client.when(site, job_id)["jobs"][0]
            if job["status"] not in ("running", "finished"):
                start = {level: parse_moment(at) for level, at in (job["start"] or {}).items()}
                ours[site][job_id] = {site: start.get("p50", np.nan), f"{site} p90": start.get("p90", np.nan)}
    theirs, now = slurm_estimates(cluster), time.time()
    return [
        {"job_id": job_id, "at": now, "slurm": start} | ours["gated"][job_id] | ours["by_hand"][job_id]
        for job_id, start in theirs.items()
        if all(job_id in own for own in ours.values())
    ]


def scores(pairs):
    """Of the whole wait. An estimate that lies in the past counts as "now", and so does a missing one of ours."""
    actual, rows = (pairs["start"] - pairs["submit"]).to_numpy(), {}
    ours = [(f"jobcast, {site}", site) for site in SITES]
    for name, column in *ours, ("squeue --start", "slurm"), ("always now", "at"):
        waits = (np.fmax(pairs[column], pairs["at"]) - pairs["submit"]).to_numpy()
        errors = np.abs(waits - actual)
        rows[name] = {
            "accuracy, %": 100 * WAIT.accuracy(actual, waits).mean(),
            "median error, s": np.median(errors),
            "mean error, s": errors.mean(),
        }
    return pd.DataFrame(rows).T.round(1)


def report(asked, jobs):
    pairs = asked.merge(jobs[["job_id", "submit", "start"]])
    both = pairs[pairs["slurm"].notna()]
    waits = (pairs["start"] - pairs["submit"]).groupby(pairs["job_id"]).first()
    print(
        f"{len(waits)} jobs were asked about {len(pairs)} times. Their median wait was {waits.median():.0f} s."
    )
    print(
        f"Slurm had none {len(pairs) - len(both)} times, and never had one for "
        f"{len(waits) - both['job_id'].nunique()} jobs."
    )
    for site in SITES:
        covered = 100 * (pairs["start"] <= pairs[f"{site} p90"]).mean()
        print(
            f"{site}: no estimate {pairs[site].isna().sum()} times, and {covered:.0f} % of starts at or under p90."
        )
    for title, rows in ("The first time for each job", both.drop_duplicates("job_id")), ("Every time", both):
        print(f"\n{title} that Slurm had an estimate ({len(rows)}):\n{scores(rows)}")


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--slurm", default="24.11", help="the version: 22.05, 24.11 or 26.05")
    parser.add_argument("--learn", type=int, default=280, help="how many jobs to learn from")
    parser.add_argument("--score", type=int, default=150, help="how many jobs to submit after that")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--jobs-out", type=Path, help="write the ingested job table to this file")
    given = parser.parse_args()
    random = np.random.default_rng(given.seed)
    with real_slurm(given.slurm) as cluster, tempfile.TemporaryDirectory() as folder:
        add_users(cluster)
        submit(cluster, workload(given.learn, random))
        await_records(cluster)
        Path(folder, "jobcast.toml").write_text(SETTINGS)
        site, _ = (Site(cluster, Home(folder), name).add() for name in SITES)
        home, asked = site.home, []
        for name in SITES:
            for decision in train_site(home, name).decisions:
                print(f"{name}, {decision.target}: {decision.reason}", flush=True)
        promote_family(home, "by_hand", WAIT.name, "queue_state")
        with serving(home) as url, ThreadPoolExecutor(1) as thread:
            client, turns = Client(url), itertools.count()
            models = {name: client.when(name, site.jobs()["job_id"].iloc[0])["models"] for name in SITES}
            print(f"Slurm {cluster.version}, {len(site.jobs())} jobs learned, and these champions: {models}")
            submitting = thread.submit(submit, cluster, workload(given.score, random))
            while not submitting.done() or slurm_estimates(cluster):
                due = time.monotonic() + POLL_SECONDS
                asked += estimates(cluster, home, client, next(turns))
                time.sleep(max(due - time.monotonic(), 0))
            submitting.result()
        await_records(cluster)
        poll_slurm(home, site.name, None)
        if given.jobs_out:
            write_jobs(site.jobs(), given.jobs_out)
        report(pd.DataFrame(asked), site.jobs())


if __name__ == "__main__":
    main()
