import json

import pytest

from jobcast.errors import InputError
from support.inputs import GIB, T0, has, read

TEXT = """Job Id: 1.srv
    Job_Name = a b
    Job_Owner = ann@login
    resources_used.mem = 1gb
    resources_used.walltime = 00:10:00
    job_state = C
    queue = batch
    ctime = Tue Nov 14 22:13:20 2023
    exec_host = n1/0-1+n
\t1/4
    Resource_List.pmem = 1gb
    Resource_List.nodes = 1:ppn=3
    Variable_List = PBS_O_HOME=/home/ann,PBS_O_WORKDIR=/scratch/a\\,b/lo
\tng,PBS_O_QUEUE=batch
    exit_status = -10
    start_time = Tue Nov 14 22:13:30 2023
    comp_time = Tue Nov 14 23:13:30 2023

Job Id: 2[].srv
    job_state = Q
    ctime = Tue Nov 14 22:13:20 2023
    array_indices_remaining = 1-5:2
"""


def test_the_text_of_qstat():
    result = read(TEXT)
    job = result.jobs["1.srv"]
    has(job, name="a b", submit=T0, workdir="/scratch/a,b/long", state="out_of_memory", allocated_cpus=3)
    has(job, requested_memory_bytes=3 * GIB, mem_max_node_bytes=GIB, suspended_seconds=3000)
    assert list(result.jobs) == ["1.srv", "2[1].srv", "2[3].srv", "2[5].srv"]
    assert result.batches[0].listing


def test_a_listing_that_broke_off_is_refused():
    with pytest.raises(InputError, match="line 23: qstat failed"):
        read(TEXT + "qstat: End of File\n")


def listing(place, member, value, indent):
    jobs = {
        f"{n}.srv": {"Job_Name": "run", "job_state": "Q", "ctime": T0, "Variable_List": {"A": "b"}}
        for n in range(3)
    }
    job = jobs[f"{place}.srv"]
    (job if member == "Job_Name" else job["Variable_List"])[member] = "HERE"
    return json.dumps({"pbs_version": "20", "Jobs": jobs}, indent=indent).replace("HERE", value)


@pytest.mark.parametrize("indent", [4, None])
@pytest.mark.parametrize("place", [0, 2])
@pytest.mark.parametrize("member", ["Job_Name", "WIN"])
@pytest.mark.parametrize("value", ["\\", "C:\\data\\"])
def test_a_value_may_end_in_a_backslash(place, member, value, indent):
    result = read(listing(place, member, value, indent))
    assert len(result.jobs) == 3
    has(result.jobs[f"{place}.srv"], name=value if member == "Job_Name" else "run")


@pytest.mark.parametrize("place", [0, 2])
def test_a_job_that_is_beyond_repair_is_the_only_one_lost(place):
    result = read(listing(place, "FUNCTION", '() {\n echo "a" "b";\n}', 4))
    assert list(result.faults.values()) == ["the record is not valid JSON"]
    assert set(result.jobs) == {f"{n}.srv" for n in range(3) if n != place}


@pytest.mark.parametrize(
    ("content", "advice"),
    [
        ("<Data><Job><Job_Id>1.srv</Job_Id></Job></Data>", "qstat -f -t"),
        (
            "Job id   Name   User   Time Use S Queue\n------ ---- ---- -------- - -----\n1.srv a ann 0 Q q\n",
            "qstat -f -t",
        ),
        (
            "JOBID   USER    STAT  QUEUE      FROM_HOST   SUBMIT_TIME\n1 ann RUN q h May  6 09:00\n",
            "lsb.acct",
        ),
        ("\nJob <12>, User <ann>, Project <default>, Status <DONE>\n", "lsb.acct"),
        ("=" * 62 + "\nqname        all.q\nhostname     n1\n", "common/accounting"),
    ],
)
def test_a_listing_for_people_is_named_with_what_to_export(content, advice):
    with pytest.raises(InputError, match=f"is the output of .* Export with: .*{advice}"):
        read(content)
