import csv
import json
import re
from datetime import datetime

import pytest

from jobcast.jobs import job_table
from support.command import jobcast_here
from support.sites import configured, store


def at(text):
    return datetime.fromisoformat(f"2024-{text}+02:00").timestamp()


def job(number, start, end, **columns):
    times = {"submit": at(start) - 600, "start": at(start), "end": end and at(end)}
    return {"job_id": str(number), "state": "completed" if end else "running"} | times | columns


def usage(*flags):
    return json.loads(jobcast_here("usage", "--site", "s", "--json", *flags).stdout)


@pytest.fixture
def site(home):
    settings = (
        '[sites.s]\ntimezone = "Europe/Paris"\ncapacity_gpus = 10\nprices = {currency = "EUR", gpu_hour = 2}'
    )
    jobs = [
        job(1, "04-30T12:00", "05-01T12:00", user="ann", cpus=8, gpus=8, gpu_busy_share=0.25),
        job(2, "05-31T23:00", "06-01T01:00", user="=bob()", cpus=64, gpus=1, state="timeout"),
        job(3, "06-02T00:00", "06-02T06:00", user="ann", cpus=2, gpus=2),
        job(4, "06-02T02:00", None, user="cy", cpus=1, gpus=1),
    ]
    store(configured(home, settings), "s", job_table(jobs))


@pytest.mark.parametrize(("first", "last"), [("2024-05-01", "2024-05-31"), ("2024-05", "2024-05")])
def test_a_month_holds_its_last_day_on_the_sites_clock(site, first, last):
    found = usage("--from", first, "--to", last)
    assert (found["from"], found["to"]) == ("2024-05-01T00:00:00+02:00", "2024-06-01T00:00:00+02:00")
    ann, bob = found["rows"]
    assert (ann["user"], ann["gpu_hours"], ann["idle_gpu_hours"], ann["cost"]) == ("ann", 96, 72, 192)
    assert (ann["started_jobs"], ann["wait_median_seconds"]) == (0, None)
    assert (bob["gpu_hours"], bob["idle_gpu_hours"], bob["timeout_gpu_hours"]) == (1, None, 1)
    assert found["utilisation"] == pytest.approx(97 / (31 * 24 * 10), abs=1e-6)
    assert found["notes"][0].startswith("Use was measured for 99 % of the GPU-hours")


def test_a_time_ends_the_range_exactly_and_a_running_job_counts_to_the_logs_end(site):
    assert usage("--from", "2024-06-02", "--to", "2024-06-02T03:00")["total"]["gpu_hours"] == 6 + 1
    assert usage("--user", "cy", "--to", "2030-01-01")["total"]["gpu_hours"] == 4


def test_the_table_leads_with_the_main_unit_and_leaves_out_what_is_unknown(site):
    lines = jobcast_here("usage", "--site", "s").stdout.splitlines()
    assert (
        lines[1]
        == "4 jobs held 210 GPU-hours, and kept 3 % of the site's 10 GPUs allocated. That cost 420 EUR."
    )
    headings = next(line for line in lines if line.startswith("user"))
    assert headings.split()[:2] == ["user", "GPU-hours"]
    assert "idle GPU-hours" in headings
    assert "idle core-hours" not in headings
    assert "kWh" not in headings


def test_jobs_that_did_not_wait_are_not_said_to_start_within_0_s(home):
    jobs = [job(number, "06-02T00:00", "06-02T06:00", cpus=1, submit=at("06-02T00:00")) for number in (1, 2)]
    store(home, "s", job_table(jobs))
    assert usage()["summary"].endswith("At least 9 in 10 of the jobs started at once.")


def test_the_csv_keeps_names_as_text_and_the_unknown_empty(site, tmp_path):
    jobcast_here("usage", "--site", "s", "--out", tmp_path / "u.csv")
    with (tmp_path / "u.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert [(row["user"], row["gpu_hours"], row["energy_kwh"]) for row in rows] == [
        ("ann", "204", ""),
        ("cy", "4", ""),
        ("'=bob()", "2", ""),
    ]


def test_rows_by_time_add_up_to_the_whole(site):
    months = usage("--by", "month")["rows"]
    assert [(row["month"], row["gpu_hours"], row["jobs"]) for row in months] == [
        ("2024-04", 96, 1),
        ("2024-05", 97, 2),
        ("2024-06", 17, 3),
    ]
    hours = usage("--by", "hour", "--from", "2024-06-02")["rows"]
    assert hours[2]["hour"] == "2024-06-02T02:00+02:00"
    assert [row["utilisation"] for row in hours[:3]] == [0.2, 0.2, 0.3]


@pytest.mark.parametrize("flags", [("--from", "2025-01-01"), ("--to", "2020-01-01"), ("--user", "nobody")])
def test_an_empty_range_says_what_the_log_covers(site, tmp_path, flags):
    assert usage(*flags)["rows"] == []
    text = jobcast_here("usage", "--site", "s", "--out", tmp_path / "u.csv", *flags).stdout
    assert "ran in this range. The log runs from 30 Apr 2024 11:50 to 2 Jun 2024 06:00." in text
    assert (tmp_path / "u.csv").read_text().startswith("user,jobs,core_hours,gpu_hours,")


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (("--from", "01/05/2024"), "is not a date"),
        (("--to", "2024-02-30"), "is not a date"),
        (("--to", "9999-12-31"), "is not a date"),
        (("--from", "2024-05-02", "--to", "2024-05-01"), "must end after it begins"),
        (("--by", "colour"), "Choose from: user, account, queue"),
        (("--by", "hour"), "a month at most"),
    ],
)
def test_a_mistake_gets_its_cause(site, flags, cause):
    assert cause in jobcast_here("usage", "--site", "s", *flags, ok=False).stderr


def test_utilisation_leaves_out_the_tail_of_a_log_that_was_cut(home):
    jobs = [job(1, "05-01T02:10", "05-02T02:00", cpus=9), job(2, "05-01T02:10", "05-20T02:00", cpus=1)]
    store(home, "s", job_table(jobs))
    found = usage()
    assert (found["capacity"], found["capacity_is_estimate"]) == (10, True)
    assert found["utilisation"] == pytest.approx(1 - 10 / (24 * 60))
    assert found["over_time"][1]["utilisation"] is None


def test_a_gap_in_the_log_is_pointed_out(home):
    jobs = [job(1, "05-01T03:00", "05-01T04:00", cpus=1), job(2, "05-04T03:00", "05-04T04:00", cpus=1)]
    store(home, "s", job_table(jobs))
    found = usage()
    assert [row["core_hours"] for row in found["over_time"]] == [1, 0, 0, 1]
    assert any(note.startswith("No job ran in 2 of the 4 days.") for note in found["notes"])


def test_a_job_whose_end_was_lost_counts_only_up_to_its_limit(home):
    jobs = [
        job(1, "05-01T00:00", None, cpus=1, requested_seconds=7200),
        job(2, "06-01T00:00", "06-01T01:00", cpus=1),
    ]
    store(home, "s", job_table(jobs))
    assert usage()["total"]["core_hours"] == 3


def test_users_counts_a_log_of_only_gpus_in_gpus(home):
    sizes = {"small": 1, "large": 8}
    jobs = [job(gpus, "05-01T00:00", "05-01T02:00", user=user, gpus=gpus) for user, gpus in sizes.items()]
    store(home, "s", job_table(jobs))
    first, _ = json.loads(jobcast_here("users", "--site", "s", "--json").stdout)["users"]
    assert (first["user"], first["allocated_gpu_hours"], first["allocated_core_hours"]) == ("large", 16, None)
    assert jobcast_here("users", "--site", "s").stdout.splitlines()[0].split()[-2:] == ["jobs", "GPU-hours"]


def test_a_site_with_only_waiting_jobs_has_no_usage_and_no_users(home):
    store(home, "s", job_table([{"job_id": "1", "submit": at("05-01T00:00"), "state": "pending"}]))
    assert usage()["total"]["jobs"] == 0
    assert json.loads(jobcast_here("users", "--site", "s", "--json").stdout)["users"] == []


def test_a_narrow_terminal_loses_columns_and_breaks_no_number(site, monkeypatch):
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("COLUMNS", "60")
    lines = re.sub(r"\x1b.*?m", "", jobcast_here("usage", "--site", "s").stdout).splitlines()
    assert next(line for line in lines if line.startswith("ann")).split() == [
        "ann",
        "204",
        "144",
        "0",
        "10",
        "min",
        "408.00",
    ]
    assert "A wider terminal shows more columns." in lines


def test_a_site_whose_only_ingest_was_undone_has_no_usage(site):
    jobcast_here("undo", "--site", "s")
    found = usage()
    assert (found["rows"], found["from"], found["summary"]) == ([], None, "No job ran in this range.")
