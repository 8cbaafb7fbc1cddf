"""A year of polls, Lustre dumps, forecasts, trainings and prunes, with the clock moved on. Prints the home's size.

python -m benchmarks.year [--days 365] [--hours-apart 91.25] [--jobs-a-day 10]

Each step calls what the scheduled flows call, with the default retention. Slurm is the stand-in of the scale
benchmark, and the service runs in this process, so that it sees the same clock. A real site polls far more often:
that raises the level at which the size settles, and does not change whether it settles. Prefect is not run.
"""

import argparse
import json
import sqlite3
import tempfile
import threading
import time
from collections import Counter
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np
import pandas as pd
import uvicorn

from benchmarks.scale import slurm
from benchmarks.scale.site import PRESENT_ID, SITE, as_seen_at, generated_jobs
from jobcast.home import Home
from jobcast.pipeline.forecast.make import forecast_site
from jobcast.pipeline.ingest.files import ingest_files
from jobcast.pipeline.operations.health import check_health
from jobcast.pipeline.operations.processes import LOOPBACK, free_port
from jobcast.pipeline.operations.upkeep import prune
from jobcast.pipeline.slurm.memory import Progress
from jobcast.pipeline.slurm.poll import poll_slurm
from jobcast.pipeline.slurm.starts import record_starts
from jobcast.pipeline.training.train import train_site
from jobcast.serving.champions import Champions
from jobcast.serving.recorder import Recorder
from jobcast.serving.routes import build_app

HOUR, DAY = 3600, 86_400
TRAINING_DAYS = 15
SETTINGS = f"""
[sites.{SITE}]
history_jobs = 400
forecast.futures = 10
training = {{ targets = ["runtime"], models = ["last2"], holdout_jobs = 200, window_jobs = 800, fit_jobs = 800 }}

[sites.{SITE}.slurm]
window_days = 30
comment = "dry-run"
"""
# These hold the job table. So do the records and measurements that pruning has been through and kept.
JOB_TABLES = ("jobs", "job_pages", "page_summaries", "scripts")
KEPT_FOR_JOBS = {"records": "ingest_id < 0", "measurements": "ingest_id < 0 AND held_since IS NULL"}


class Clock:
    """Takes the place of `time.time`, and runs on from where it was set."""

    def __init__(self):
        self._real, self._ahead = time.time, 0.0
        time.time = lambda: self._real() + self._ahead

    def set(self, moment):
        self._ahead = moment - self._real()


def years_jobs(first, days, a_day):
    """Long enough for most to be seen waiting, running and finished."""
    jobs = generated_jobs(PRESENT_ID, (days + 1) * a_day, first)
    submit = np.floor(first + (np.arange(len(jobs)) / a_day - 1) * DAY)
    start = submit + 5 * (jobs["start"] - jobs["submit"])
    end = start + np.minimum(30 * (jobs["end"] - jobs["start"]), 2 * DAY)
    return jobs.assign(submit=submit, start=start, end=end, requested_seconds=2.0 * DAY)


def show_in_slurm(folder, jobs, since, now):
    known = as_seen_at(jobs[(jobs["submit"] <= now) & (jobs["end"] > since)], now)
    rows = list(known.itertuples())
    listed = [slurm._listed(job) for job in rows if pd.isna(job.end)]
    for job in listed:
        if not job["start_time"]["set"]:
            job["start_time"] |= {"set": True, "number": int(now + HOUR)}
    for job in rows:
        (folder / "scripts" / job.job_id).write_text(job.script)
    (folder / "squeue.json").write_text(json.dumps({"slurm": {}, "last_update": int(now), "jobs": listed}))
    # One row is always bad, so that the quarantine has something to keep.
    (folder / "sacct").write_text(slurm._accounting([*rows, rows[0]._replace(job_id="1", submit=-1)], now))
    (folder / "sacct-ended").write_text(slurm._accounting([job for job in rows if pd.notna(job.end)], now))


def lustre_dumps(jobs, now):
    """Three, ten minutes apart. Each has the running jobs' counters, and those of a process outside any job."""
    lines = []
    for moment in (now - 1200, now - 600, now):
        running = jobs[(jobs["start"] < moment) & (jobs["end"] > moment)]
        began = dict(zip(running["job_id"], running["start"], strict=True)) | {
            f"cp.{now % 9973:.0f}": now - HOUR
        }
        lines += [f"# taken_at: {moment}", "obdfilter.fs-OST0000.job_stats=", "job_stats:"]
        for entry, start in began.items():
            counter = f"{{ samples: 1, unit: bytes, min: 1, max: 1, sum: {1000 * (moment - start):.0f} }}"
            lines += [f"- job_id: {entry}", f"  snapshot_time: {moment:.0f}"]
            lines += [f"  read_bytes: {counter}", f"  write_bytes: {counter}"]
    return "\n".join(lines) + "\n"


@contextmanager
def serving(champions, recorder):
    port = free_port()
    server = uvicorn.Server(uvicorn.Config(build_app(champions, recorder), LOOPBACK, port, log_level="error"))
    thread = threading.Thread(target=server.run)
    thread.start()
    while thread.is_alive() and not server.started:
        time.sleep(0.05)
    try:
        yield f"http://{LOOPBACK}:{port}"
    finally:
        server.should_exit = True
        thread.join()


def sizes(home):
    """In bytes, a table with its indexes. Returns the jobs' parts, the others, and some counts of rows."""
    with closing(sqlite3.connect(home.path / "jobcast.db")) as store:

        def value(query):
            return store.execute(query).fetchone()[0]

        tables = "SELECT tbl_name, sum(pgsize) FROM dbstat JOIN sqlite_master USING (name) GROUP BY tbl_name"
        others = Counter(dict(store.execute(tables)))
        of_jobs = {name: others.pop(name) for name in JOB_TABLES}
        for name, kept in KEPT_FOR_JOBS.items():
            of_jobs[name] = others[name] * (value(f"SELECT avg({kept}) FROM {name}") or 0)
            others[name] -= of_jobs[name]
        others["free pages"] = value("PRAGMA freelist_count") * value("PRAGMA page_size")
        rows = {
            name: value(f"SELECT count(*) FROM {name}") for name in ("jobs", *KEPT_FOR_JOBS, "forecast_jobs")
        }
    for path in home.path.rglob("*"):
        parts = path.relative_to(home.path).parts
        if path.is_file() and parts[0] != "jobcast.db":
            others["/".join(parts[: 2 if parts[0] == "mlflow" else 1])] += path.stat().st_size
    return of_jobs, others, rows


def simulate(folder, days, hours_apart, jobs_a_day):
    """Returns the sizes at the end of each month."""
    home, commands = Home(folder / "home"), folder / "slurm"
    (home.path / "jobcast.toml").write_text(f"{SETTINGS}bin_folder = '{commands / 'bin'}'\n")
    slurm._install(commands)
    home = Home(home.path)
    clock, first = Clock(), time.time() // 1
    jobs, months = years_jobs(first, days, jobs_a_day), {}
    Progress(pulled_until=first - HOUR, last_end=first - HOUR).save(home.folder("sites", SITE))
    champions, recorder, trained = Champions(home), Recorder(home), first
    with serving(champions, recorder) as url:
        for now in np.arange(first, first + days * DAY + 1, hours_apart * HOUR):
            clock.set(now)
            show_in_slurm(commands, jobs, now - (hours_apart + 1) * HOUR, now)
            poll_slurm(home, SITE, url)
            (folder / "job_stats").write_text(lustre_dumps(jobs, now))
            ingest_files(home, SITE, [folder / "job_stats"])
            if now >= trained + TRAINING_DAYS * DAY:
                train_site(home, SITE)
                check_health(home, SITE)
                trained = now
            champions.refresh(SITE)
            clock.set(now + 120)
            record_starts(home, forecast_site(home, SITE, url))
            recorder.flush()
            prune(home, SITE)
            if (month := int((now - first) / (365 * DAY) * 12 + 0.02)) and month not in months:
                months[month] = sizes(home)
                rest = f"{months[month][1].total() / 1024:,.0f} KiB apart from the jobs"
                print(f"Month {month}: {rest}, after {time.process_time():.0f} CPU s", flush=True)
    return months


def show(months):
    of_jobs, others, rows = (
        pd.DataFrame({month: found[part] for month, found in months.items()}) for part in range(3)
    )
    others = others.fillna(0)
    small = others.max(axis=1) < 16 * 1024
    others = pd.concat([others[~small].sort_index(), others[small].sum().to_frame("all that is smaller").T])
    for title, table in ("The jobs", of_jobs), ("All else", others):
        table.loc["total"] = table.sum()
        print(f"\n{title}, in KiB at the end of each month\n{(table / 1024).round().astype(int).to_string()}")
    print(f"\nRows\n{rows.to_string()}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--days", type=int, default=365)
    parser.add_argument("--hours-apart", type=float, default=91.25, help="the time from one step to the next")
    parser.add_argument("--jobs-a-day", type=int, default=10)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        show(simulate(Path(scratch), arguments.days, arguments.hours_apart, arguments.jobs_a_day))
