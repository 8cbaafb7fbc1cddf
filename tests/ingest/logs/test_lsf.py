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
