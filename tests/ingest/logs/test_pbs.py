import pytest

from jobcast.errors import InputError
from support.inputs import GIB, MIB, T0, by_id, has, ingest, pbs, read, stored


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
        ({"Exit_status": -12}, {"state": "timeout"}),
        ({"Exit_status": -10, "run_count": 1}, {"state": "failed"}),
        ({"end": T0 + 1010, "resources_used__walltime": "00:01:40"}, {"suspended_seconds": 900}),
        ({"resources_used__walltime": "00:00:50"}, {"suspended_seconds": 0}),
        (
            {"Resource_List__mppwidth": 48, "Resource_List__pvmem": "1gb"},
            {"requested_memory_bytes": 48 * GIB},
        ),
        ({"Resource_List__nodes": "1:ppn=all", "exec_host": "n1/0-7"}, {"cpus": 8}),
        ({"exec_host": "n1/0+n1/1", "resources_used__mem": "1mb"}, {"mem_max_node_bytes": MIB}),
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


def test_a_select_with_no_count_is_one_chunk_as_in_a_script():
    has(read(pbs("E", Resource_List__select="ncpus=8:ngpus=2")).job, cpus=8, gpus=2)


ROUTED = [pbs("Q", queue="route"), pbs("Q", queue="next"), pbs("Q", queue="small")]
RAN = [pbs("S", queue="small"), pbs("E", queue="small")]


@pytest.mark.parametrize(
    "files",
    [
        [ROUTED],
        [ROUTED[:1], ROUTED[1:] + RAN],
        [ROUTED[2:] + RAN, ROUTED[:1]],
        [ROUTED[:1], [pbs("Q", queue="small", qtime=T0 + 5)]],
    ],
)
def test_a_routed_job_asked_for_the_queue_that_it_reached(home, files):
    for lines in files:
        ingest(home, "".join(line.replace("7.srv", f"{n}.srv") for n in range(8) for line in lines))
    assert stored(home)["queue"].tolist() == ["small"] * 8


def test_a_limit_that_was_raised_is_in_force_and_the_request_stays(home):
    ingest(home, pbs("Q", Resource_List__walltime="01:00:00") + pbs("S", Resource_List__walltime="10:00:00"))
    has(by_id(stored(home))["7.srv"], requested_seconds=3600, limit_seconds=36_000)


@pytest.mark.parametrize("line", ["R;7.srv;", "R;7.srv", "Q;7.srv;queue=batch", "T;7.srv;"])
def test_a_bare_record_is_not_a_bad_row(line):
    has(read(f"11/14/2023 23:14:30;{line}\n" + pbs("E")).job, state="completed")
