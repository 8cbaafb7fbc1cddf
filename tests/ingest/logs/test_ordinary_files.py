"""Ordinary exports that are easy to misread, through validation and merging as a user ingests them."""

from pathlib import Path

import pytest

from jobcast.errors import JobcastError
from jobcast.jobs import runtime_seconds
from jobcast.pipeline.ingest.files import ingest_files
from support.inputs import GIB, MIB, by_id, has, read, stored

CASES = Path(__file__).parents[2] / "fixtures/logs/cases"
NINE_UTC = 1_714_986_000
MEMORY = "requested_memory_bytes"
FROM_PANDAS = {
    "8501": {"requested_seconds": 93_600, "mem_max_bytes": GIB, "mem_max_node_bytes": GIB, "cpus": 4},
    "8502": {"state": "cancelled", "start": None},
}

# For each list of files, every job that they hold.
EXPECTED = {
    "mem-steps.sacct": {
        "101": {"mem_max_bytes": 200 * GIB},
        "102": {"mem_max_bytes": 40 * GIB + 10 * MIB, "mem_max_node_bytes": 40 * GIB + 10 * MIB},
        "103": {"mem_max_bytes": 56 * GIB, "mem_max_node_bytes": 50 * GIB},
    },
    "short-rows.psv": {
        str(n): {"name": name} for n, name in enumerate(["mesh", "fold", "scan", "sort", "plot"], 9201)
    },
    "scontrol-gpu-untracked.txt": {"7801": {"gpus": 8}},
    "squeue-gpu-untracked.json": {"7802": {"gpus": 8}},
    "squeue-gpu-mem.txt": {"7803": {"gpus": 8, MEMORY: None}},
    "squeue-all-array.txt squeue-all-array-later.psv": {
        "7710_1": {"state": "completed", "raw_id": "7712", "gpus": 2},
        **{f"7710_{index}": {"state": "pending"} for index in range(2, 6)},
    },
    "scontrol-details-25.11.txt": {"5": {"name": "sim"}},
    "torque-limits.log": {
        "7601.head.example.org": {"state": "timeout"},
        "7602.head.example.org": {"state": "out_of_memory"},
        "7603.head.example.org": {MEMORY: 16 * GIB, "mem_max_node_bytes": None},
    },
    "torque-vmem.log": {"7610.head.example.org": {MEMORY: 28 * GIB, "mem_max_node_bytes": 96388 * 1024}},
    "pbs-routed.log": {f"{n}.srv": {"queue": "small", "allocated_queue": "small"} for n in range(1, 7)},
    "flux-deps.json": {"123456789123": {}, "223456789123": {"dependency": "afterok:123456789123"}},
    "sacct-points.psv": {"9221": {"cpus": 1200, "requested_seconds": 86_400, "suspended_seconds": 0}},
    "pandas-sacct.parquet": FROM_PANDAS,
    "pandas-sacct.jsonl": FROM_PANDAS,
    "timefmt-date.psv": {"7301": {"submit": NINE_UTC - 7200}},
    "timefmt-abbrev.psv": {"7301": {"submit": NINE_UTC - 7200}},
    "qstat-trailing-backslash.json": {f"{n}.head": {"workdir": "/home/sana"} for n in (7501, 7502, 7503)},
    "fixed-width.txt": {"8101": {"user": "xeno", "submit": NINE_UTC}, "8102": {"state": "timeout"}},
    "lsf5.acct": {"3301": {"state": "completed", "cpu_seconds": 3010, "mem_max_node_bytes": 2 * MIB}},
    "qstat-f.txt": {"7511.head": {"state": "pending", "cpus": 8, "submit": NINE_UTC, "user": "sana"}},
    "sge-accounting": {"4411": {"cpus": 4, "requested_seconds": 7200, MEMORY: 8 * GIB, "cpu_seconds": 3520}},
}


@pytest.mark.parametrize("names", EXPECTED)
def test_the_files_are_stored_rightly(home, names):
    reports = ingest_files(home, "s", [CASES / name for name in names.split()], timezone="UTC")
    assert sum(report.quarantined for report in reports) == 0
    jobs = by_id(stored(home))
    assert jobs.keys() == EXPECTED[names].keys()
    for job_id, expected in EXPECTED[names].items():
        has(jobs[job_id], **expected)


def test_an_error_from_sacct_is_reported_and_is_no_part_of_a_name(home):
    (report,) = ingest_files(home, "s", [CASES / "trailer.psv"], timezone="UTC")
    assert report.quarantined == 1
    assert stored(home)["name"].tolist() == ["mesh"]
    assert "Too wide of a date range" in read(CASES / "trailer.psv").faults[3]


def test_time_spent_suspended_is_not_runtime(home):
    ingest_files(home, "s", [CASES / "suspended.psv"], timezone="UTC")
    assert runtime_seconds(stored(home)).tolist() == [3600, 3600]


@pytest.mark.parametrize("name", ["timefmt-date.psv", "timefmt-abbrev.psv"])
def test_a_time_that_names_its_zone_needs_no_flag(name):
    result = read(CASES / name)
    has(result.job, submit=NINE_UTC - 7200)
    assert not result.notes


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("sacct-noid.psv", "no JobID column"),
        ("pandas-float-ids.csv", "line 2: the job ids were turned into numbers"),
    ],
)
def test_a_file_that_cannot_be_read_is_refused_with_the_cause(home, name, cause):
    with pytest.raises(JobcastError, match=cause):
        ingest_files(home, "s", [CASES / name], timezone="UTC")
