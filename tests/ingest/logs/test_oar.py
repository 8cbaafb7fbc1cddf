import json

import pytest

from support.inputs import T0, has, read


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
