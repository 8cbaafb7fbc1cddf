"""Usage against sums that share no code with it."""

import csv
import gzip
import math
import random
import statistics
from collections import defaultdict
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from jobcast.jobs import job_table
from jobcast.reports.usage import ledger
from jobcast.reports.usage.summary import site_usage
from jobcast.store import pages
from jobcast.store.database import open_database
from jobcast.store.erasing import erase_user
from jobcast.store.ingests import undo_ingest
from jobcast.store.sites import remove_site
from support.command import jobcast_here
from support.sites import configured, store

# Its clocks go back on 7 April 2024, by half an hour.
ZONE = ZoneInfo("Australia/Lord_Howe")
FIRST = datetime(2024, 3, 28, tzinfo=ZONE)
SETTINGS = """
[sites.s]
timezone = "Australia/Lord_Howe"
prices = { core_hour = 0.5, gpu_hour = 2, kwh = 0.25, gpu_types.big = 7, queues.cheap = { gpu_hour = 1 } }
"""
LOST = ("failed", "timeout", "out_of_memory", "node_fail")


@pytest.mark.parametrize(
    ("trace", "days"), [("helios", ("2020-09-08", "2020-09-17")), ("graham", ("2021-05-20", "2021-06-09"))]
)
def test_hours_on_a_real_log_equal_an_independent_sum(shared, home, tmp_path, trace, days):
    path, out = shared / "traces" / f"{trace}.csv.gz", tmp_path / "usage.csv"
    jobcast_here("ingest", path, "--site", "s")
    with gzip.open(path, "rt") as file:
        jobs = [
            row | {name: datetime.fromisoformat(row[name]).timestamp() for name in ("start", "end")}
            for row in csv.DictReader(file)
        ]
    first, last = (datetime.fromisoformat(f"{day}T00:00Z").timestamp() for day in days)
    ranges = {(): (0, math.inf), ("--from", days[0], "--to", days[1]): (first, last + 86_400)}
    for flags, (since, until) in ranges.items():
        for by in "user", "account":
            expected = defaultdict(lambda: [0, 0, 0])
            for job in jobs:
                if (hours := (min(job["end"], until) - max(job["start"], since)) / 3600) > 0:
                    for place, size in enumerate((1 / hours, job["cpus"], job["gpus"])):
                        expected[job[by]][place] += hours * float(size)
            jobcast_here("usage", "--site", "s", "--by", by, "--out", out, *flags)
            with out.open() as file:
                rows = {row[by]: row for row in csv.DictReader(file)}
            assert rows.keys() == expected.keys()
            for name, row in rows.items():
                found = [float(row[column]) for column in ("jobs", "core_hours", "gpu_hours")]
                assert found == pytest.approx(expected[name], rel=1e-9, abs=1e-8)


def random_jobs(seeded, first_id, count):
    def maybe(value):
        return value if seeded.random() < 0.8 else None

    jobs = []
    for number in range(first_id, first_id + count):
        on_the_edge = (FIRST + timedelta(seeded.randrange(1, 16))).timestamp()
        start = seeded.choice([on_the_edge, FIRST.timestamp() + seeded.randrange(10_000, 16 * 86_400)])
        seconds = seeded.choice([0, 86_400, seeded.randrange(3_600), seeded.randrange(6 * 86_400)])
        cpus, gpus = maybe(seeded.choice([1, 4, 64])), maybe(seeded.choice([0, 0, 1, 8]))
        suspended = seeded.choice([None, None, seconds // 3])
        job = {"job_id": str(number), "submit": start - seeded.randrange(10_000), "cpus": cpus, "gpus": gpus}
        job |= {"user": maybe(f"u{seeded.randrange(5)}"), "account": maybe(f"a{seeded.randrange(3)}")}
        job |= {"queue": seeded.choice(["cheap", "main"]), "gpu_type": maybe("big") if gpus else None}
        match seeded.choices(["finished", "running", "pending"], [10, 1, 1])[0]:
            case "finished":
                job |= {"start": start, "end": start + seconds, "suspended_seconds": suspended}
                job |= {"state": maybe(seeded.choice(["completed", "preempted", *LOST]))}
                job |= {"cpu_seconds": maybe((cpus or 1) * seconds // 2 * seeded.random())}
                job |= {"gpu_busy_share": maybe(seeded.random()) if gpus else None}
                job |= {"energy_joules": maybe(300 * seconds) if seconds else None}
            case "running":
                job |= {"start": start, "state": "running"}
            case _:
                job |= {"state": "pending"}
        jobs.append(job)
    return jobs


def slow_usage(jobs, by, since, until):
    present = max(job.get(name) or 0 for job in jobs for name in ("submit", "start", "end"))
    rows, waits = defaultdict(dict), defaultdict(list)
    for job in (defaultdict(lambda: None, job) for job in jobs if "start" in job):
        start, end = job["start"], job["end"] or present
        if since <= start < until:
            waits[job[by]].append(start - job["submit"])
        elif not start < since < end:
            continue
        part = (min(end, until) - max(start, since)) / (end - start) if end > start else 1
        runtime = end - start - (job["suspended_seconds"] or 0)
        own = {"jobs": 1}
        for unit, size in ("core", job["cpus"]), ("gpu", job["gpus"]):
            if size is not None:
                own[f"{unit}_hours"] = part * runtime * size / 3600
                if job["state"]:
                    own[f"lost_{unit}_hours"] = own[f"{unit}_hours"] * (job["state"] in LOST)
        if job["cpus"] and runtime and job["cpu_seconds"] is not None:
            own["measured_core_hours"] = own["core_hours"]
            own["idle_core_hours"] = own["core_hours"] - part * job["cpu_seconds"] / 3600
        if runtime and job["gpu_busy_share"] is not None:
            own["measured_gpu_hours"] = own["gpu_hours"]
            own["idle_gpu_hours"] = own["gpu_hours"] * (1 - job["gpu_busy_share"])
        if job["energy_joules"]:
            own["energy_kwh"] = part * job["energy_joules"] / 3_600_000
        gpu_price = 1 if job["queue"] == "cheap" else 7 if job["gpu_type"] else 2
        prices = {"core_hours": 0.5, "gpu_hours": gpu_price, "energy_kwh": 0.25}
        if costs := [price * own[name] for name, price in prices.items() if name in own]:
            own["cost"] = sum(costs)
        for name, amount in own.items():
            rows[job[by]][name] = rows[job[by]].get(name, 0) + amount
    for name, own in waits.items():
        p90 = statistics.quantiles(own, n=10, method="inclusive")[-1] if len(own) > 1 else own[0]
        rows[name] |= {"wait_median_seconds": statistics.median(own), "wait_p90_seconds": p90}
        rows[name] |= {"wait_mean_seconds": round(statistics.mean(own), 3)}
    return rows


COMPARED = (
    *("jobs", "energy_kwh", "cost", "wait_median_seconds", "wait_mean_seconds", "wait_p90_seconds"),
    *(f"{kind}{unit}_hours" for kind in ("", "lost_", "idle_", "measured_") for unit in ("core", "gpu")),
)


def check(row, expected):
    found = {name: getattr(row, name) for name in COMPARED if getattr(row, name) is not None}
    if expected:
        assert found == pytest.approx(expected, abs=2e-3, rel=1e-9)
    else:
        assert not any(found.values())


def check_ranges(home, jobs, seeded):
    days = sorted((FIRST + timedelta(day)).timestamp() for day in seeded.sample(range(-1, 24), 2))
    times = sorted(FIRST.timestamp() + seeded.randrange(20 * 86_400) for _ in range(2))
    for since, until in (None, None), days, times:
        by = seeded.choice(["user", "account", "queue"])
        usage = site_usage(home, "s", by, since, until, most_periods=seeded.choice([4, 200]))
        expected = slow_usage(jobs, by, since or 0, until or math.inf)
        assert {row.name for row in usage.rows} == expected.keys()
        for row in usage.rows:
            check(row, expected[row.name])
        check(usage.total, slow_usage(jobs, "all", since or 0, until or math.inf)[None])
        for period in usage.over_time[:-1]:
            check(period.row, slow_usage(jobs, "all", period.since, period.until)[None])


def test_usage_equals_its_slow_twin_after_every_kind_of_change(any_home, monkeypatch):
    monkeypatch.setattr(pages, "PAGE_JOBS", 16)
    monkeypatch.setattr(ledger, "BLOCK_PAGES", 4)
    settings = any_home.path / "jobcast.toml"
    home = configured(any_home, (settings.read_text() if settings.exists() else "") + SETTINGS)
    engine, seeded = open_database(home), random.Random(1)

    def ingest(jobs):
        (done,) = store(home, "s", job_table(jobs))
        assert not done.quarantined

    ingest(jobs := random_jobs(seeded, 0, 150))
    check_ranges(home, jobs, seeded)

    ended = [
        job | {"end": job["start"] + 500, "state": "failed"} for job in jobs if job["state"] == "running"
    ]
    ingest(ended + (later := random_jobs(seeded, 150, 30)))
    check_ranges(home, [job for job in jobs if job["state"] != "running"] + ended + later, seeded)

    undo_ingest(engine, "s")
    check_ranges(home, jobs, seeded)

    erase_user(engine, "s", "u1")
    check_ranges(home, [job for job in jobs if job["user"] != "u1"], seeded)

    remove_site(engine, "s")
    ingest(jobs := random_jobs(seeded, 0, 40))
    check_ranges(home, jobs, seeded)
