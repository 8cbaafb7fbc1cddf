"""What is decided for a job, and how Slurm's words are read, without a Slurm."""

import sys
from dataclasses import replace

import pytest
from pydantic import ValidationError

from jobcast.errors import InputError
from jobcast.schedulers.commands import output_of
from jobcast.schedulers.slurm.changes import changes_for
from jobcast.schedulers.slurm.cluster import _partition, _pools
from jobcast.schedulers.slurm.controller import QueuedJob, seconds_of
from jobcast.settings.slurm import SlurmSettings

JOB = QueuedJob("7", True, "batch", "ann", 7200, None, None, "", "")
LIMITS = SlurmSettings(limits="on", limit_partitions=["batch"], limit_users=["ann"])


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
    "unlike", [{"user": "bob"}, {"partition": "batch,gpu"}, {"is_waiting": False}, {"limit_seconds": 600}]
)
def test_other_jobs_keep_their_limits(unlike):
    assert changed(replace(JOB, **unlike), [answer()], LIMITS) == []


def test_no_limit_is_tightened_on_little_evidence_or_by_the_fallback_or_for_everyone():
    assert changed(JOB, [answer(little_evidence=True)], LIMITS) == []
    assert changed(JOB, [{"runtime": {"estimate": 5, "fallback": True}}], LIMITS) == []
    with pytest.raises(ValidationError, match="whose jobs"):
        SlurmSettings(limits="on")


def test_partitions_that_share_nodes_are_one_pool():
    lines = ["a|n1|8|idle|(null)", "b|n2|8|drained|gpu:a100:2(S:0),tmp:9", "c|n3|4|idle~|gpu:1"]
    lines += ["all|n1|8|idle|(null)", "all|n2|8|drained|gpu:a100:2(S:0),tmp:9"]
    found = [
        _partition(nodes, [{"OverSubscribe": "EXCLUSIVE"}], names)
        for names, nodes in _pools("\n".join(lines))
    ]
    assert [(p.cpus, p.gpus, p.down_cpus, p.down_gpus, p.whole_node_cpus, p.queues) for p in found] == [
        (4, 1, 0, 0, 4, []),
        (16, 2, 8, 2, 8, ["b", "all"]),
    ]
    assert [seconds_of(text) for text in ("5:00", "1:00:00", "2-00:00:01", "UNLIMITED")] == [
        300,
        3600,
        172_801,
        None,
    ]


def test_a_command_has_no_shell_and_a_time_limit():
    with output_of(["echo", "$HOME; ls"], 30) as output:
        assert output.read() == b"$HOME; ls\n"
    with (
        pytest.raises(InputError, match="did not finish within"),
        output_of([sys.executable, "-c", "while 1: 0"], 0.2),
    ):
        pass
