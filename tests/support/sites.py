"""Small sites that train in a second or two."""

import time

import numpy as np

from jobcast.home import Home
from jobcast.ingest.writing import write_jobs
from jobcast.jobs import TIME_COLUMNS, job_table
from jobcast.pipeline.ingest.files import ingest_files
from jobcast.store.database import open_database
from jobcast.store.served import save_served

QUICK = """
[service]
refresh_seconds = 0.3

[defaults.training]
targets = ["runtime"]
models = ["rf"]
"""
# A fit that is over in a moment, for tests that do not look at the accuracy.
QUICK_OPTIONS = {"queue_state": {"steps": 10}}
FIRST = 1_700_000_000


def store(home, site, jobs):
    path = home.path / "jobs.parquet"
    write_jobs(jobs, path)
    return ingest_files(home, site, [path])


def configured(home, settings):
    (home.path / "jobcast.toml").write_text(settings)
    return Home(home.path)


def steady_jobs(first, count, runtime_of):
    """Five users take turns, a job every 20 minutes, with one of four sizes in no pattern."""
    rows = []
    for number in range(first, first + count):
        submit, cpus = FIRST + 1200 * number, 2 ** (number * 2654435761 // 2**13 % 4)
        job = {"job_id": str(number), "user": f"u{number % 5}", "cpus": cpus, "requested_seconds": 86_400}
        rows.append(
            job | {"submit": submit, "start": submit, "end": submit + runtime_of(job), "state": "completed"}
        )
    return job_table(rows)


def by_user(job):
    """`last2` is exact on this, and so no forest can beat it."""
    return 100 * (1 + int(job["user"][1]))


def by_size(job):
    """A forest learns this at once, and `last2` never does."""
    return 15 * job["cpus"] ** 2


def ending_now(jobs):
    shift = time.time() // 1 - 60 - jobs["end"].max()
    return jobs.assign(**{name: jobs[name] + shift for name in TIME_COLUMNS})


def eventually(check, seconds=120):
    deadline = time.monotonic() + seconds
    while not (found := check()):
        assert time.monotonic() < deadline, f"still not so after {seconds} s"
        time.sleep(0.2)
    return found


def serve_for(home, jobs, estimate, delay=1):
    answer = {"model": "last2", "version": 1, "estimate": estimate, "p10": 0, "p90": estimate}
    served = [({"job_id": job.job_id, "runtime": answer}, job.submit + delay) for job in jobs.itertuples()]
    save_served(open_database(home), "s", served)


def queueing_jobs(count, seed=0):
    """A busy cluster of 16 CPUs that starts jobs as they become eligible, in turn. One job in five is held at first."""
    random = np.random.default_rng(seed)
    submit = FIRST + random.integers(1, 1_500, count).cumsum()
    eligible = submit + random.integers(600, 20_000, count) * (random.random(count) < 0.2)
    cpus, runtime = random.choice([1, 2, 4, 16], count), random.integers(60, 2_400, count)
    free_at, start, last = np.zeros(16), np.zeros(count), 0
    for job in np.argsort(eligible, kind="stable"):
        free_at.sort()
        start[job] = last = max(last, eligible[job], free_at[cpus[job] - 1])
        free_at[: cpus[job]] = last + runtime[job]
    users = random.integers(6, size=count)
    return job_table(
        {"job_id": np.arange(count).astype(str), "user": [f"u{user}" for user in users]}
        | {"account": [f"a{user % 2}" for user in users], "queue": "main", "allocated_queue": "main"}
        | {"cpus": cpus, "allocated_cpus": cpus, "requested_seconds": 3_600, "priority": 100 * users}
        | {
            "submit": submit,
            "eligible": eligible,
            "start": start,
            "end": start + runtime,
            "state": "completed",
        }
    )
