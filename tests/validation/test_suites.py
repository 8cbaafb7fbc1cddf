import pytest

from jobcast.errors import JobcastError
from jobcast.home import Home
from jobcast.ingest import limits
from jobcast.ingest.batches import typed_rows
from jobcast.validation.report import IngestReport
from jobcast.validation.suites import Validator
from support.inputs import T0, ingest, stored, table_csv

USUAL = {"job_id": "1", "submit": T0, "start": T0 + 5, "end": T0 + 65, "cpus": 1, "requested_seconds": 60}


def test_each_bad_row_gets_its_reason_and_oddities_pass():
    cases = [
        ({"job_id": None}, "job_id is missing"),
        ({"submit": None}, "submit is missing"),
        ({"end": T0}, "end is before start"),
        ({"start": T0 - 60}, "start is before submit"),
        ({"start": None, "end": T0 - 60}, "end is before submit"),
        ({"submit": -1}, "submit is not between 1970 and 2100"),
        ({"end": T0 + 10**9}, "the job ran for more than 10 years"),
        ({"cpus": -4}, "cpus is negative or impossibly large"),
        ({"suspended_seconds": -1}, "suspended_seconds is negative or impossibly large"),
        ({"limit_seconds": -1}, "limit_seconds is negative"),
        ({"limit_seconds": float("inf")}, ""),
        ({"read_bytes": 1e30}, "read_bytes is negative or impossibly large"),
        (
            {"script": "x" * (limits.SCRIPT_CHARACTERS + 1)},
            "script is longer than the limit of 8,388,608 characters",
        ),
        ({"fault": "unreadable", "cpus": -4}, "unreadable"),
        *(({"end": T0 + 95}, ""), ({"start": None, "end": None}, ""), ({"start": T0 - 1}, "")),
        *(({"end": T0 + 5}, ""), ({"cpu_seconds": 9999}, "")),
    ]
    rows = typed_rows("jobs", [USUAL | change for change, _ in cases])
    report = IngestReport("file")
    assert Validator(report).faults("jobs", rows.set_axis(rows.index * 2)).fillna("").tolist() == [
        reason for _, reason in cases
    ]
    assert report.checks["end is not before start"] == {"checked": len(cases) - 3, "failed": 1}


def test_monitoring_rows_have_suites_of_their_own():
    rows = typed_rows(
        "usage", [{"monitor_id": "1", "moment": T0, "cpu_seconds": cpu} for cpu in (1, -1)] + [{"moment": T0}]
    )
    reasons = Validator(IngestReport("file")).faults("usage", rows).fillna("").tolist()
    assert reasons == ["", "cpu_seconds is negative or impossibly large", "the job's id is missing"]


def day(number, memory):
    return table_csv(
        *(USUAL | {"job_id": f"{number}.{n}", "mem_max_bytes": memory and memory * n} for n in range(1, 31))
    )


def test_an_ingest_is_held_to_the_sites_past(home):
    assert ingest(home, day(1, 10**9)).warnings == []
    assert ingest(home, day(2, 10**9 * 40)).warnings == []
    (missing,) = ingest(home, day(3, None)).warnings
    assert missing.startswith("mem_max_bytes has gone missing")
    (unit,) = ingest(home, day(4, 10**6)).warnings
    assert unit.startswith("mem_max_bytes may be in the wrong unit")

    (home.path / "jobcast.toml").write_text('[sites.s.ingest]\non_change = "refuse"')
    with pytest.raises(JobcastError, match="wrong unit"):
        ingest(Home(), day(5, 10**12))
    assert len(stored(home)) == 120
