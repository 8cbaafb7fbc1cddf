"""PBS, LSF, OAR and Flux."""

import json

import pytest

from jobcast.errors import InputError
from support.inputs import GIB, MIB, T0, by_id, has, ingest, lsf, pbs, read, stored


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (
            {"resources_used__cput": 500, "Resource_List__walltime": "100:00:05"},
            {"cpu_seconds": 500, "requested_seconds": 360005},
        ),
        ({"exec_host": "b391/0-3"}, {"allocated_cpus": 4, "cpus": 4}),
        ({"exec_host": "n1/3+n1/0*13+n2/0-3,8"}, {"allocated_cpus": 19}),
        ({"exec_host": "n1/0*0", "exec_vnode": "(n1:ncpus=2+n2:ncpus=3)"}, {"allocated_cpus": 5}),
        (
            {"Resource_List__ncpus": 1, "Resource_List__nodes": "2:ppn=4:gpus=1+n7:ppn=2"},
            {"cpus": 10, "gpus": 2},
        ),
        (
            {"Resource_List__mem": "2GB", "resources_used__mem": "128kw"},
            {"requested_memory_bytes": 2 * GIB, "mem_max_bytes": MIB},
        ),
        ({"jobname": '"a b; c=d"', "account": "'x\"y'"}, {"name": "a b; c=d", "account": 'x"y'}),
        ({"jobname": "", "account": "x"}, {"name": None, "account": "x"}),
        ({"Exit_status": -29}, {"state": "timeout"}),
        ({"Exit_status": -27}, {"state": "out_of_memory"}),
        ({"Exit_status": 271, "Resource_List__walltime": "00:01:00"}, {"state": "timeout"}),
        ({"Exit_status": 271, "Resource_List__walltime": "01:00:00"}, {"state": "cancelled"}),
        ({"Exit_status": 2}, {"state": "failed"}),
    ],
)
def test_pbs_values(values, expected):
    has(read(pbs("E", **values)).job, **expected)


def test_a_pbs_array_counts_its_tasks_and_not_itself():
    has(
        read(pbs("E", "7[4].srv") + pbs("E", "7[].srv") + pbs("L", "license")).job,
        raw_id="7[4]",
        array_index=4,
    )


def test_a_pbs_job_that_is_rerun_ends_as_its_last_run(home):
    first_run = pbs("Q") + pbs("S") + pbs("R", Exit_status=-3, resources_used__cput=9)
    ingest(home, first_run + pbs("S", start=T0 + 100))
    has(by_id(stored(home))["7.srv"], state="running", start=T0 + 100, end=None, cpu_seconds=None)
    ingest(home, pbs("E", start=T0 + 100, end=T0 + 200))
    has(by_id(stored(home))["7.srv"], state="completed", start=T0 + 100, end=T0 + 200)


def test_a_pbs_job_deleted_while_waiting_stops_waiting(home):
    # The record of job 8 shows that the server's clock is an hour ahead of UTC.
    ingest(home, pbs("E", "8.srv") + pbs("D") + pbs("D", "8.srv"))
    ingest(home, pbs("Q"))
    jobs = by_id(stored(home))
    has(jobs["7.srv"], state="cancelled", start=None, end=T0 + 70)
    has(jobs["8.srv"], state="completed")


QSTAT = r"""{
  "timestamp":1700000100, "pbs_version":"22.05",
  "Jobs":{
    "1.srv":{
      "Job_Name":"back\slash",
      "Job_Owner":"ann@login", "job_state":"R", "queue":"q", "queue":"q",
      "ctime":"Tue Nov 14 23:13:20 2023", "stime":"Tue Nov 14 23:13:30 2023", "exec_host":"n1/0*8",
      "Variable_List":{
        "PS1":"say "hi" \u@\h",
        "PBS_O_WORKDIR":"/w"
      },
      "Resource_List":{"ncpus":8, "walltime":"02:00:00", "mem":"1gb"},
      "resources_used":{"walltime":"00:01:00", "cput":"00:05:00"}
    },
    "2.srv":{"job_state":"H", "ctime":"Tue Nov 14 23:13:20 2023"},
    "3[].srv":{"job_state":"B", "ctime":"Tue Nov 14 23:13:20 2023", "array_indices_remaining":"4-5"},
    "4.srv":{"job_state":"F", "ctime":"Tue Nov 14 23:13:20 2023", "stime":"Tue Nov 14 23:13:30 2023",
      "Exit_status":0, "resources_used":{"walltime":"00:01:00"}}
  }
}"""


def test_qstat_with_invalid_json_keeps_every_job():
    jobs = read(QSTAT, timezone="Europe/Paris").jobs
    has(
        jobs["1.srv"],
        name="back\\slash",
        user="ann",
        submit=T0,
        start=T0 + 10,
        end=None,
        cpus=8,
        workdir="/w",
    )
    has(jobs["2.srv"], state="pending", pending_reason="held")
    has(jobs["3[5].srv"], state="pending", array_id="3", array_index=5)
    has(jobs["4.srv"], state="completed", end=T0 + 70)
    assert len(jobs) == 5


def test_qstat_without_jobs_is_an_empty_queue_unless_a_table_comes_first():
    empty = '{\n"timestamp":1700000100,\n"pbs_version":"22.05"\n}\n'
    assert read(empty).batches[0].listing.listed_at == T0 + 100
    with pytest.raises(InputError, match="not an empty queue"):
        read(f"srv:\nJob ID  Username\n------  --------\n1.srv   ann\n{empty}")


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


def oar(**values):
    usual = {
        "Job_Id": "2",
        "state": "Terminated",
        "submissionTime": str(T0),
        "startTime": T0 + 1,
        "stopTime": T0 + 9,
    }
    return read(json.dumps({"2": usual | values})).job


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ({"exit_code": 256}, {"state": "failed"}),
        ({"exit_code": None, "name": None}, {"state": "completed", "name": None}),
        (
            {"state": "Error", "events": [{"type": "FRAG_JOB_REQUEST"}, {"type": "WALLTIME"}]},
            {"state": "timeout"},
        ),
        (
            {"state": "Hold", "message": "R=16,W=12:0:0,J=B"},
            {"cpus": 16, "requested_seconds": 43200, "start": None},
        ),
        ({"types": ["besteffort"], "jobType": "INTERACTIVE"}, {"besteffort": 1, "interactive": 1}),
        (
            {"assigned_resources": [1, 2], "assigned_network_address": ["a"]},
            {"allocated_cpus": 2, "nodes": 1},
        ),
    ],
)
def test_oar_values(values, expected):
    has(oar(**values), **expected)


def test_oar_3_without_hosts_has_unknown_nodes():
    record = {
        "id": 5,
        "user": "ann",
        "queue_name": "q",
        "state": "Running",
        "submission_time": T0,
        "start_time": T0,
    }
    has(read(json.dumps({"5": record})).job, job_id="5", user="ann", state="running", nodes=None, cpus=None)


def test_oar_states_alone_are_understood_despite_the_comma_but_are_no_jobs():
    assert (
        read('{\n"2": "Running",\n}\n').faults[2].startswith("job 2 is Running, but has no submission time")
    )


def test_flux_jobs():
    done = {
        "id": 2**63 + 1,
        "state": "INACTIVE",
        "result": "CANCELED",
        "t_submit": T0 + 0.5,
        "t_run": T0 + 1.0,
    }
    done |= {"t_cleanup": T0 + 3.0, "t_inactive": T0 + 4.0, "duration": 0.0, "ncores": 4, "username": "ann"}
    waiting = {
        "id": 58,
        "state": "DEPEND",
        "t_submit": T0,
        "duration": 60.0,
        "dependencies": ["after-success=f22"],
    }
    result = read(json.dumps({"jobs": [done, waiting]}))
    has(
        result.jobs[str(2**63 + 1)],
        state="cancelled",
        end=T0 + 3,
        requested_seconds=None,
        cpus=4,
        submit=T0 + 0.5,
    )
    has(result.jobs["58"], raw_id="ƒ21", state="pending", dependency="afterok:59", requested_seconds=60)
    assert result.batches[0].listing
    assert read(json.dumps(waiting, indent=2)).job == result.jobs["58"]
