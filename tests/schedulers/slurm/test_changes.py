"""What is decided for a job, without a Slurm."""

from dataclasses import replace

import pytest
from pydantic import ValidationError

from jobcast.schedulers.slurm.changes import changes_for
from jobcast.schedulers.slurm.queue import QueuedJob
from jobcast.settings.slurm import SlurmSettings

JOB = QueuedJob("7", "7", "PENDING", "batch", "ann", limit_seconds=7200)
LIMITS = SlurmSettings(limits="on", limit_partitions=["batch"], limit_users=["ann"])
EVERYTHING = LIMITS.model_copy(update={"comment": "on", "licences": "on", "pool_bytes_per_second": 1000})


def answer(rate=0, limit=1200, **runtime):
    io = {"estimate": 1, "bytes_per_second": rate / 2}
    return {
        "runtime": {"estimate": 600, "p90": 900, "advice": {"limit": limit}} | runtime,
        "read_bytes": io,
        "write_bytes": io,
    }


def changed(job, answers, settings):
    return [change.new for change in changes_for(job, answers, settings, 100)]


def test_by_default_nothing_changes():
    assert changed(JOB, [answer(1e12)], SlurmSettings()) == []


@pytest.mark.parametrize(
    ("rate", "own", "expected"),
    [
        (4, "", []),
        (255, "", ["iobw:26"]),
        (1e9, "", ["iobw:100"]),
        (50, "abaqus", ["abaqus,iobw:5"]),
        (50, "a,iobw:1", []),
    ],
)
def test_licences_follow_bandwidth_within_the_pool(rate, own, expected):
    settings = SlurmSettings(licences="on", pool_bytes_per_second=1000)
    assert changed(replace(JOB, licences=own), [answer(rate)], settings) == expected


def test_a_limit_is_the_longest_tasks_and_never_under_a_floor():
    assert changed(JOB, [answer(), answer(limit=1800)], LIMITS) == ["30"]
    assert changed(JOB, [answer(limit=300)], LIMITS) == ["15"]
    assert changed(replace(JOB, min_seconds=3000), [answer()], LIMITS) == ["50"]


@pytest.mark.parametrize(
    "unlike",
    [
        {"user": "bob"},
        {"partition": "batch,gpu"},
        {"state": "RUNNING"},
        {"limit_seconds": 600},
        {"id": "7+0"},
        {"min_seconds": 7000},
    ],
)
def test_other_jobs_keep_their_limits(unlike):
    assert changed(replace(JOB, **unlike), [answer()], LIMITS) == []


def test_limits_must_name_whose_jobs_they_change():
    with pytest.raises(ValidationError, match="whose jobs"):
        SlurmSettings(limits="on")


@pytest.mark.parametrize("doubt", [{"little_evidence": True}, {"fallback": True}])
def test_on_little_evidence_nothing_is_changed(doubt):
    assert len(changed(JOB, [answer(500)], EVERYTHING)) == 3
    assert changed(JOB, [answer(500), answer(500, **doubt)], EVERYTHING) == []


def test_an_amount_with_little_evidence_gives_no_licence_and_stays_out_of_the_comment():
    unsure = answer(500)
    unsure["write_bytes"] = unsure["write_bytes"] | {"little_evidence": True}
    assert changed(JOB, [unsure], EVERYTHING) == [
        "20",
        "[jobcast: runs 10 min, likely at most 15 min; reads 1 B]",
    ]


def test_a_comment_gives_the_fullest_nodes_memory_and_never_the_whole_jobs():
    whole = {"runtime": answer()["runtime"], "mem_max": {"estimate": 8 * 2**30}}
    settings = SlurmSettings(comment="on")
    assert "memory" not in changed(JOB, [whole], settings)[0]
    assert (
        "; memory per node 2"
        in changed(JOB, [whole | {"mem_max_node": {"estimate": 2 * 2**30}}], settings)[0]
    )


def test_a_heterogeneous_jobs_leader_holds_the_licences_of_all_its_parts():
    settings, parts = SlurmSettings(licences="on", pool_bytes_per_second=1000), [answer(100), answer(200)]
    assert changed(replace(JOB, id="7+0"), parts, settings) == ["iobw:30"]
    assert changed(replace(JOB, id="7+10"), parts, settings) == []
    assert changed(replace(JOB, id="7_[1-2]"), parts, settings) == ["iobw:20"]
    assert changed(replace(JOB, state="RUNNING"), parts, settings) == []
