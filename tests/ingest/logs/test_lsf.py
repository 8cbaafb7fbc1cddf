import pytest

from support.inputs import MIB, T0, has, lsf, read


def test_lsf_values():
    job = read('"JOB_RESIZE" "10.108" 5 7\n' + lsf(index=3, command='#!/bin/sh;echo "a\\b"')).job
    has(job, job_id="7[3]", submit=T0, start=T0 + 10, end=T0 + 70, cpus=3, allocated_cpus=3, nodes=2)
    has(job, requested_seconds=3600, cpu_seconds=121, mem_max_bytes=2 * MIB, mem_avg_bytes=MIB)
    has(job, script='#!/bin/sh\necho "a\\b"', account="proj", state="completed")


def test_an_lsf_array_killed_while_waiting():
    job = read(lsf(819, start=0, hosts=(), status=32, index=-1, reason=15, tail=" 1 678 1000 1 0")).job
    has(job, job_id="819", start=None, state="cancelled", cpu_seconds=None)


def test_lsf_fields_added_by_a_newer_version_are_ignored():
    assert read(lsf(tail=' 3 "new" 0.5')).job == read(lsf()).job


@pytest.mark.parametrize(("unit", "memory"), [(None, None), ("MB", 8 * MIB), ("GB", 8192 * MIB)])
def test_requested_memory_is_in_the_sites_unit_and_gpus_are_for_each_host(unit, memory):
    line = lsf().replace('1024 ""', '1024 "select[mem>1] rusage[mem=8.00:ngpus_physical=2.00]"')
    has(read(line, lsf_memory_unit=unit).job, requested_memory_bytes=memory, gpus=4, mem_max_node_bytes=None)


def test_the_run_time_leaves_out_the_time_suspended():
    line = lsf(start=T0 - 1000, tail=' "" -1 0 "" 0 0 "" 70')
    has(read(line).job, suspended_seconds=1000, limit_seconds=3600, allocated_queue="work")


@pytest.mark.parametrize(
    ("version", "is_whole"), [("4.2", True), ("6.0", True), ("30", True), ("10.108", False)]
)
def test_only_early_releases_end_a_record_after_the_memory(version, is_whole):
    line = lsf().replace("10.108", version).partition(" 2048 0")[0] + ' 2048 0 "" ""\n'
    assert bool(read(line).jobs) == is_whole
