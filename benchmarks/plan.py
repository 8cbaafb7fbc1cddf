"""How fast `/v1/plan` answers with 5,000 jobs queued, and what it offers on a real log.

python -m benchmarks.plan speed FOLDER     The generated site is kept in the folder, and used again within two hours.
python -m benchmarks.plan offers LOG [--jobs 600]
"""

import argparse
import json
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.scale.homes import changes, serving
from benchmarks.scale.site import (
    CAPACITY_CPUS,
    PRESENT_ID,
    QUEUE_JOBS,
    SITE,
    as_seen_at,
    generated_jobs,
    just_submitted,
    store,
)
from benchmarks.service import ordinary_job, print_singles, singles_during
from jobcast.client.jobcast_client import Client
from jobcast.features.history import History
from jobcast.home import Home
from jobcast.job_limits import within_limits
from jobcast.jobs import SUBMISSION_COLUMNS, is_queued, job_table
from jobcast.models.families import family_named
from jobcast.models.registry.versions import Stamp
from jobcast.pipeline.ingest.files import ingest_files
from jobcast.pipeline.training.manual import promote_family
from jobcast.serving.answers import Served
from jobcast.serving.champions import SiteState
from jobcast.serving.plan.planner import plans
from jobcast.serving.plan.schemas import PlanRequest
from jobcast.store.database import open_database
from jobcast.store.jobs import load_jobs
from jobcast.targets import TARGETS
from jobcast.units import format_duration, iso, parse_moment

CHAMPIONS = {"runtime": "precedent", "wait": "queue_state"}
PARTITIONS = [f"part{number}" for number in range(6)]
REFRESH_SECONDS = 0.5
# The champions only have to be as costly to serve as real ones, so they are fitted briefly.
SETTINGS = f"""service.refresh_seconds = {REFRESH_SECONDS}
[defaults.training]
max_fits = 1
holdout_jobs = 200
options.precedent = {{ examples = 2000, steps = 50 }}
options.queue_state = {{ examples = 1000, steps = 50 }}
"""


def in_partitions(jobs):
    return job_table(
        jobs.assign(queue=[PARTITIONS[int(job_id) // 4 % len(PARTITIONS)] for job_id in jobs["job_id"]])
    )


def describe(home):
    """As a poll does: partitions that all take the job, a limit for each user, and maintenance tomorrow."""
    cpus, now = CAPACITY_CPUS // len(PARTITIONS), time.time()
    cluster = {
        "partitions": {name: {"cpus": cpus} for name in PARTITIONS},
        "sizes": {name: {"cpus": cpus, "is_open": True} for name in PARTITIONS},
        "limits": [{"qos": "normal", "jobs": 200}],
        "reservations": [{"name": "maintenance", "start": iso(now + 86_400), "end": iso(now + 100_000)}],
        "priority": {"fair_shares": [{"user": f"user{user}", "share": 1e-3} for user in range(500)]},
    }
    (home.folder("sites", SITE) / "cluster.json").write_text(json.dumps(cluster))


def prepared(folder):
    is_new = not (folder / "jobcast.db").exists()
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "jobcast.toml").write_text(SETTINGS)
    home, now = Home(folder), time.time() // 1
    if is_new:
        jobs = as_seen_at(generated_jobs(PRESENT_ID - 60_000, 60_000, now), now)
        more = just_submitted(PRESENT_ID, QUEUE_JOBS - is_queued(jobs).sum(), now)
        store(home, in_partitions(pd.concat([jobs, more])))
        for target, family in CHAMPIONS.items():
            promote_family(home, SITE, target, family)
    describe(home)
    return home


def speed(folder):
    home = prepared(folder)
    with serving(home) as service:
        client = Client(url := f"http://127.0.0.1:{service.port}")

        def ask(number, **options):
            job, began = ordinary_job(number) | {"queue": PARTITIONS[0]}, time.perf_counter()
            (plan,) = client.plan(SITE, [job], **options)["plans"]
            assert plan["status"] == "planned", plan
            assert len(plan["compared"]) >= (0 if options else len(PARTITIONS) - 1), plan
            return time.perf_counter() - began

        def after_a_poll(number):
            store(home, in_partitions(changes(home)))
            describe(home)
            time.sleep(4 * REFRESH_SECONDS)
            return ask(number)

        print(f"the first plan: {1000 * ask(0):.0f} ms")
        for name, options in (
            (f"{len(PARTITIONS)} partitions", {}),
            ("the hook's", {"compare_partitions": False}),
        ):
            before, times = service.cpu_seconds(), 1000 * np.array([ask(n, **options) for n in range(100)])
            figures = f"median {np.median(times):.0f} ms, p99 {np.quantile(times, 0.99):.0f} ms"
            print(f"{name}: {figures}, {10 * (service.cpu_seconds() - before):.0f} ms of CPU each")
        print(
            f"the first after a poll: median {1000 * np.median([after_a_poll(n) for n in range(7)]):.0f} ms"
        )
        print_singles("no plans", singles_during(url, SITE, lambda: time.sleep(5)))
        print_singles("plans with no pause", singles_during(url, SITE, lambda: [ask(n) for n in range(150)]))


def offers(log, count):
    """The models learn from the first 70 % of the log. Evenly spaced later jobs are planned just before submission."""
    with tempfile.TemporaryDirectory() as folder:
        ingest_files(home := Home(folder), "s", [log])
        history, models = History(load_jobs(open_database(home), "s")), {}
        first = int(0.7 * len(history))
        for target, family in CHAMPIONS.items():
            model = family_named(family)(TARGETS[target])
            window = model.refit_schedule.window
            model.fit(history.examples(TARGETS[target], history.jobs.submit[first], window), history)
            models[target] = Served(model, Stamp(1, 0))
        ran = np.flatnonzero(history.end > history.start)
        later = ran[ran >= first]
        rows, state, found = later[:: max(len(later) // count, 1)], SiteState(None, history, models), []
        for job in history.table_of(rows)[list(SUBMISSION_COLUMNS)].to_dict("records"):
            job = within_limits(job)
            request = PlanRequest.model_validate(
                {"site": "s", "jobs": [job], "as_of": job.pop("submit") - 0.5}
            )
            found += plans(home, request, state)["plans"]
    _print_offers(found, history.table_of(rows))


def _print_offers(found, jobs):
    pairs = [(plan, job) for plan, job in zip(found, jobs.itertuples(), strict=True) if plan["start"]]
    for event in "start", "end":
        levels = [
            [getattr(job, event) <= parse_moment(at) for at in plan[event].values()] for plan, job in pairs
        ]
        print(f"{event}s at or under p10, p50 and p90: {np.round(100 * np.mean(levels, axis=0))} %")
    advised = [plan for plan, _ in pairs if "advice" in plan["prediction"]["runtime"]]
    offered = [(plan["alternatives"][0], job) for plan, job in pairs if plan["alternatives"]]
    print(
        f"{len(pairs)} of {len(found)} have a start, {len(advised)} have advice, and {len(offered)} get an offer"
    )
    gains = [plan["wait_seconds"]["p50"] - plan["compared"][0]["wait_seconds"]["p50"] for plan in advised]
    print(
        f"the advised limit: {sum(g >= 600 for g in gains)} sooner by 10 min, {sum(g <= -600 for g in gains)} later"
    )
    if offered:
        gain = np.median([offer["sooner_seconds"] for offer, _ in offered])
        waited = np.median([job.start - job.submit for _, job in offered])
        cut = sum(job.end - job.start > (offer["requested_seconds"] or np.inf) for offer, job in offered)
        print(
            f"offers: median gain {format_duration(gain)}; those jobs really waited {format_duration(waited)}"
        )
        print(f"{cut} of them needed more than the offered limit")
        for offer, job in offered[:: max(len(offered) // 8, 1)]:
            print(f"  {offer['sentence']} It waited {format_duration(job.start - job.submit)}.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("part", choices=["speed", "offers"])
    parser.add_argument("path", type=Path)
    parser.add_argument("--jobs", type=int, default=600)
    given = parser.parse_args()
    speed(given.path.absolute()) if given.part == "speed" else offers(given.path, given.jobs)
