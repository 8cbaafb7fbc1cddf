"""Generates a large live site: 14,000 jobs a day by 2,000 users, scripts of 2 KB, and a queue of 5,000.

python -m benchmarks.scale.site HOME --jobs 200000 [--jobs-per-script 4]

Jobs are counted back from the present, so sites of any size have the same recent past.
"""

import argparse
import time
from pathlib import Path

import numpy as np
import pandas as pd

from jobcast.home import Home
from jobcast.ingest.writing import write_jobs
from jobcast.jobs import USAGE_COLUMNS, is_queued, is_running, job_table
from jobcast.pipeline.ingest.files import ingest_files

SITE = "bench"
QUEUE_JOBS = 5_000
CAPACITY_CPUS = 24_000
SECONDS_APART = 86_400 / 14_000
USERS, PROGRAMS_EACH = 2_000, 4
BLOCK_JOBS = 50_000
# The id of the first job that is submitted after the site was made.
PRESENT_ID = 10_000_000

_STEPS = "".join(
    f'srun ./bin/{{program}} --stage {stage} --input "$WORK/stage{stage - 1}.h5" --output "$WORK/stage{stage}.h5"\n'
    for stage in range(1, 22)
)
_SCRIPT = (
    "#!/bin/bash\n#SBATCH --job-name={program}\n#SBATCH --ntasks={cpus}\n#SBATCH --time={minutes}\n"
    "#SBATCH --mem-per-cpu=2G\n\nmodule load gcc openmpi hdf5\nWORK=/scratch/{user}/{program}/case{case}\n"
    f'mkdir -p "$WORK"\n{_STEPS}'
)


def generated_jobs(first_id, count, present, jobs_per_script=4):
    """Jobs with consecutive ids, each with its whole future. They come in sweeps that share a script."""
    ids, random = np.arange(first_id, first_id + count), np.random.default_rng(first_id)
    sweep = ids // jobs_per_script - first_id // jobs_per_script
    activity = 1 / np.arange(1, USERS + 1)
    user = random.choice(USERS, sweep[-1] + 1, p=activity / activity.sum())[sweep]
    program = PROGRAMS_EACH * user + random.integers(PROGRAMS_EACH, size=sweep[-1] + 1)[sweep]

    habits = np.random.default_rng(0)
    usual = habits.lognormal(7.6, 1.5, USERS * PROGRAMS_EACH).clip(20, 100_000)[program]
    cpus = 2 ** habits.integers(7, size=USERS * PROGRAMS_EACH)[program]
    rate = habits.lognormal(12, 2, USERS * PROGRAMS_EACH)[program] * random.lognormal(0, 0.3, count)
    busy = habits.uniform(0.2, 1, USERS * PROGRAMS_EACH)[program]

    limit = 3600 * np.ceil(np.minimum(3 * usual, 172_800) / 3600)
    failed = random.random(count) < 0.05
    runtime = np.ceil(np.minimum(np.where(failed, 10, usual) * random.lognormal(0, 0.3, count), limit))
    submit = np.floor(present + SECONDS_APART * (ids - PRESENT_ID))
    start = submit + np.floor(random.exponential(5.5 * 3600, count))
    memory = 2**30 * cpus * busy * random.uniform(1.0, 1.5, count)
    users, names = [f"user{own}" for own in user], [f"solver{own}" for own in program]
    firsts = np.unique(sweep, return_index=True)[1]
    scripts = [
        _SCRIPT.format(
            program=names[n], cpus=cpus[n], minutes=int(limit[n] // 60), user=users[n], case=ids[n]
        )
        for n in firsts
    ]
    return job_table(
        {
            "job_id": ids.astype(str),
            "submit": submit,
            "user": users,
            "name": names,
            "account": [f"project{own % 150}" for own in user],
            "queue": "batch",
            "qos": "normal",
            "workdir": [f"/scratch/{own}" for own in users],
            "script": np.array(scripts, dtype=object)[sweep],
            "nodes": 1,
            "cpus": cpus,
            "requested_seconds": limit,
            "requested_memory_bytes": 2**31 * cpus,
            "start": start,
            "end": start + runtime,
            "allocated_cpus": cpus,
            "state": np.select([failed, runtime == limit], ["failed", "timeout"], "completed"),
            "cpu_seconds": np.round(busy * cpus * runtime),
            "mem_avg_bytes": np.round(0.7 * memory),
            "mem_max_bytes": np.round(memory),
            "mem_max_node_bytes": np.round(memory),
            "read_bytes": np.round(rate * runtime),
            "write_bytes": np.round(0.4 * rate * runtime),
        }
    )


def as_seen_at(jobs, moment):
    """Without what has not happened yet."""
    jobs = jobs.copy()
    waiting, unfinished = jobs["start"] > moment, jobs["end"] > moment
    jobs.loc[unfinished, ["end", *USAGE_COLUMNS]] = np.nan
    jobs.loc[waiting, ["start", "allocated_cpus"]] = np.nan
    jobs.loc[unfinished, "state"] = np.where(waiting[unfinished], "pending", "running")
    return jobs


def just_submitted(first_id, count, now, jobs_per_script=4):
    jobs = generated_jobs(first_id, count, now, jobs_per_script)
    return as_seen_at(jobs.assign(submit=np.floor(now), start=np.inf, end=np.inf), now)


def next_id(queue):
    """An array's tasks have ids that are not numbers."""
    return int(pd.to_numeric(queue["job_id"], errors="coerce").max()) + 1


def hundred_changes(queue, now):
    """50 of the `queue`'s running jobs end, and 50 new ones are submitted."""
    ended = queue[is_running(queue)].nsmallest(50, "start")
    seconds = np.floor(now) - ended["start"]
    usage = {
        "cpu_seconds": 0.8 * seconds * ended["cpus"],
        "read_bytes": 1e5 * seconds,
        "write_bytes": 4e4 * seconds,
    }
    usage |= dict.fromkeys(("mem_avg_bytes", "mem_max_bytes", "mem_max_node_bytes"), 2**30 * ended["cpus"])
    changes = [
        ended.assign(end=np.floor(now), state="completed", **usage),
        just_submitted(next_id(queue), 50, now),
    ]
    return job_table(pd.concat(changes))


def store(home, jobs):
    path = home.path / "jobs.parquet"
    write_jobs(jobs, path)
    ingest_files(home, SITE, [path], timezone="UTC", capacity=CAPACITY_CPUS)
    path.unlink()


def build(home, count, jobs_per_script=4):
    present, queued = time.time() // 1, 0
    for first in range(PRESENT_ID - count, PRESENT_ID, BLOCK_JOBS):
        jobs = generated_jobs(first, min(BLOCK_JOBS, PRESENT_ID - first), present, jobs_per_script)
        jobs = as_seen_at(jobs, present)
        queued += is_queued(jobs).sum()
        store(home, jobs)
    if queued < QUEUE_JOBS:
        store(home, just_submitted(PRESENT_ID, QUEUE_JOBS - queued, present, jobs_per_script))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("home", type=Path)
    parser.add_argument("--jobs", type=int, default=200_000)
    parser.add_argument("--jobs-per-script", type=int, default=4)
    arguments = parser.parse_args()
    build(Home(arguments.home), arguments.jobs, arguments.jobs_per_script)
