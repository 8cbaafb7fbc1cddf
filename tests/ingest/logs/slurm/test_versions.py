"""What Slurm 24.11.5 and 26.05.5 printed of the same jobs, on four nodes. Only the second accounted for GPUs."""

from functools import cache
from pathlib import Path

import pytest
from pandas.testing import assert_frame_equal

from jobcast.ingest.requests.slurm import slurm_request
from support.inputs import MIB, has, read

VERSIONS = ["24.11", "26.05"]
WHOLE_LISTINGS = ["squeue.json.gz", "squeue-long.txt", "scontrol-d.txt.gz", "scontrol-o.txt.gz"]
LISTINGS = [*WHOLE_LISTINGS, "squeue-all.txt", "squeue-o.txt"]

pytestmark = pytest.mark.parametrize("version", VERSIONS)


@cache
def table(version, name):
    result = read(Path(__file__).parents[3] / f"fixtures/logs/slurm-{version}" / name, timezone="UTC")
    assert not result.faults
    return result.table.set_index("job_id").sort_index()


def named(jobs, name):
    return jobs[jobs["name"] == name].iloc[0].dropna().to_dict()


@pytest.mark.parametrize("name", LISTINGS)
def test_every_listing_has_the_same_jobs(version, name):
    jobs, expected = table(version, name), table(version, "squeue.json.gz")
    columns = ["submit", "name", "queue", "allocated_queue", "limit_seconds", "state", "pending_reason"]
    columns += ["start", "nodes", "cpus", "array_id", "array_index"]
    assert_frame_equal(jobs[columns], expected[columns])
    if name != "squeue-o.txt":
        assert_frame_equal(jobs[["raw_id"]], expected[["raw_id"]])
    assert jobs.index[jobs["name"] == "stepped"].tolist() == ["12_0", "12_2", "12_4", "12_6", "12_8"]
    assert sorted(jobs.loc[jobs["name"] == "stepped-held", "array_index"]) == list(range(0, 99, 2))
    assert jobs.index[jobs["name"] == "het-waiting"].tolist() == ["16+0", "16+1"]
    has(named(jobs, "two-waiting"), queue="cpu,short", allocated_queue=None, limit_seconds=1800)
    has(named(jobs, "maintenance"), pending_reason="ReqNodeNotAvail, Reserved for maintenance", start=None)
    has(named(jobs, "wide"), nodes=1024)


@pytest.mark.parametrize("name", WHOLE_LISTINGS)
def test_a_listing_and_the_jobs_options_give_the_same_request(version, name):
    submitted = {
        "gres": "gres=gpu:a100:1 mem=1G",
        "per-task": "ntasks=2 gpus-per-task=1 mem-per-cpu=1G",
        "per-job": "gpus=2 cpus-per-gpu=4 mem-per-gpu=2G",
        "per-socket": "gpus-per-socket=1 sockets-per-node=2",
        "bare-gres": "gres=gpu",
        "per-node": "nodes=2 ntasks=4 mem=1G",
        "range": "nodes=2-3 mem=1G",
    }
    for job, options in submitted.items():
        request = slurm_request(dict(option.split("=") for option in options.split())).columns()
        has(named(table(version, name), job), **{key: value for key, value in request.items() if value})


def test_sacct_agrees_with_its_json_its_table_and_squeue(version):
    text, columns = table(version, "sacct.psv"), ["submit", "start", "end", "state", "limit_seconds"]
    assert_frame_equal(table(version, "sacct-fixed.txt")[columns], text[columns])
    columns += ["raw_id", "allocated_queue", "cpus"]
    assert_frame_equal(table(version, "squeue.json.gz").loc[text.index, columns], text[columns])
    columns += ["mem_max_bytes", "mem_max_node_bytes", "read_bytes"]
    assert_frame_equal(table(version, "sacct.json.gz")[columns], text[columns])
    assert {"8+0", "8+1", "12_2"} <= set(text.index)


@pytest.mark.parametrize(
    "name", ["sacct.psv", "sacct.json.gz", "squeue.json.gz", "scontrol-d.txt.gz", "squeue-all.txt"]
)
def test_a_job_that_was_suspended_for_five_seconds(version, name):
    assert 5 <= named(table(version, name), "suspended")["suspended_seconds"] <= 6


# The MiB that each job's processes filled on its fullest node, and in all.
@pytest.mark.parametrize(
    ("job", "on_node", "in_all"),
    [
        *(("unequal", 200, 220), ("four-at-once", 200, 200), ("beside", 160, 220)),
        *(("uneven", 160, 200), ("in-turn", 80, 160), ("apart", 80, 130)),
    ],
)
def test_peak_memory_is_what_was_filled_and_the_programs_themselves(version, job, on_node, in_all):
    found = named(table(version, "sacct.psv"), job)
    assert on_node * MIB <= found["mem_max_node_bytes"] <= 1.45 * on_node * MIB
    assert in_all * MIB <= found["mem_max_bytes"] <= 1.45 * in_all * MIB
