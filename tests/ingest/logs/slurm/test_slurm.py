import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from jobcast.errors import InputError
from jobcast.ingest import source as source_module
from support.inputs import GIB, MIB, T0, accounted, has, queued, read, sacct, squeue

NEVER_RAN = {"State": "CANCELLED by 5", "Start": "None"}


@pytest.mark.parametrize(
    ("row", "expected"),
    [
        (
            {"JobName": "a|b", "State": "CANCELLED by 19776", "ReqMem": "8000M", "Timelimit": ""},
            {
                "name": "a|b",
                "state": "cancelled",
                "requested_memory_bytes": 8000 * MIB,
                "requested_seconds": None,
            },
        ),
        (
            {"WorkDir": "/w/a|b", "JobName": "c|d", "ReqCPUS": 2},
            {"workdir": "/w/a|b", "name": "c|d", "cpus": 2},
        ),
        (
            {"SubmitLine": "sbatch -d afterok:5 --wrap a\nb"},
            {"end": T0 + 70, "dependency": "afterok:5", "interactive": 0},
        ),
        ({"Timelimit": "Partition_Limit"}, {"requested_seconds": None}),
        ({"TimelimitRaw": "Partition_Limit", **NEVER_RAN}, {"requested_seconds": None, "start": None}),
        ({"TimelimitRaw": 90}, {"requested_seconds": 5400}),
        ({"Timelimit": "1-02:00:30"}, {"requested_seconds": 93630}),
        (NEVER_RAN | {"NCPUS": 4}, {"start": None, "end": T0 + 70, "cpus": 4, "allocated_cpus": None}),
        ({"State": "CANCELLED", "Start": T0 + 70, "NodeList": "None assigned"}, {"start": None}),
        ({"ReqMem": "0n", "NNodes": 1}, {"requested_memory_bytes": None}),
        ({"ReqMem": "0c", "NCPUS": 1}, {"requested_memory_bytes": None}),
        ({"ReqMem": "1Mc", "ReqCPUS": 6}, {"requested_memory_bytes": 6 * MIB}),
        ({"ReqMem": "1.50Gn", "NNodes": 2}, {"requested_memory_bytes": 3 * GIB}),
        ({"ReqMem": "2147486648Mn", "NCPUS": 8, "NNodes": 1}, {"requested_memory_bytes": 24000 * MIB}),
        ({"JobID": "123+1", "JobIDRaw": 124}, {"job_id": "123+1", "raw_id": "124"}),
        ({"JobID": "12_3", "JobIDRaw": 15}, {"array_id": "12", "array_index": 3, "raw_id": "15"}),
        ({"CPUTimeRAW": 999, "TotalCPU": "01:02.500"}, {"cpu_seconds": 62.5}),
        ({"CPUTimeRAW": 999, "TotalCPU": "01:00:02"}, {"cpu_seconds": 3602}),
        ({"CPUTimeRAW": 999, "TotalCPU": "1-00:00:02"}, {"cpu_seconds": 86402}),
        ({"CPUTimeRAW": 999, "TotalCPU": "00:00:00"}, {"cpu_seconds": None}),
        ({"UserCPU": "00:10", "SystemCPU": "00:05"}, {"cpu_seconds": 15}),
        (
            {"ReqTRES": "cpu=6,mem=1G,gres/gpu:a100=1,gres/gpu=1"},
            {"gpus": 1, "cpus": 6, "requested_memory_bytes": GIB},
        ),
        ({"ReqTRES": "cpu=6,gres/gpu:a=1,gres/gpu:b=2,gres/gpumem=9"}, {"gpus": 3}),
        ({"ReqCPUS": 3, "AllocCPUS": "2K"}, {"cpus": 3, "allocated_cpus": 2048}),
        (
            {"State": "RUNNING", "End": "Unknown", "Elapsed": "00:05", "TotalCPU": "00:01"},
            {"end": None, "cpu_seconds": None},
        ),
        (
            {"State": "PENDING", "Reason": "Priority", "Priority": 9, "QOS": "low", "Reservation": "r"},
            {"start": None, "pending_reason": "Priority", "priority": 9, "qos": "low", "reservation": "r"},
        ),
        ({"Reason": "BeginTime"}, {"pending_reason": None}),
    ],
)
def test_sacct_values(row, expected):
    has(read(sacct(row)).job, **expected)


@pytest.mark.parametrize(
    ("job_id", "indices"),
    [
        ("5_[9201-10000%500]", list(range(9201, 10001))),
        ("5_[1,3,10-14:2]", [1, 3, 10, 12, 14]),
        ("5_[4]", [4]),
        ("5_[0x35]", [0, 2, 4, 5]),
        ("5_[1-2,7,1...]", [1, 2, 7]),
        ("5_[1-2,7,1", [1, 2, 7]),
    ],
)
def test_waiting_array_tasks_are_each_a_job(job_id, indices):
    table = read(sacct({"JobID": job_id, "JobIDRaw": 5, "State": "PENDING"})).table
    assert table["job_id"].tolist() == [f"5_{index}" for index in indices]
    assert table["array_index"].tolist() == indices
    assert set(table["state"]) == {"pending"} and table[["start", "raw_id"]].isna().all().all()


def test_an_array_past_the_limit_is_a_fault():
    assert "limit" in read(sacct({"JobID": "5_[0-999999999]", "State": "PENDING"})).faults[2]


def test_steps_fold_into_their_own_attempt():
    def step(name, memory, disk):
        return {
            "JobID": f"7.{name}",
            "TRESUsageInTot": f"fs/disk={disk},mem={memory}",
            "TRESUsageOutTot": "fs/disk=1K",
        }

    again = {"Submit": T0 + 5}
    result = read(
        sacct(
            {"State": "REQUEUED"}, step("batch", "1M", 5), again, step("batch", "2M", 10), step("0", "3M", 20)
        )
    )
    first, second = (job.to_dict() for _, job in result.table.iterrows())
    has(first, state="requeued", mem_max_bytes=MIB, read_bytes=5, write_bytes=1024)
    has(second, submit=T0 + 5, mem_max_bytes=3 * MIB, read_bytes=30, write_bytes=2048)


@pytest.mark.parametrize(
    ("step", "expected"),
    [
        (
            {"NTasks": 4, "MaxRSS": "3M", "AveRSS": "2M", "AveDiskRead": "1K"},
            {"mem_max_bytes": 8 * MIB, "read_bytes": 4096},
        ),
        ({"MaxRSS": "3M", "AveRSS": "2M"}, {"mem_max_bytes": 3 * MIB, "read_bytes": None}),
        ({"MaxRSS": 0, "MaxDiskRead": 0, "MaxDiskWrite": 0}, {"mem_max_bytes": None, "write_bytes": None}),
        ({"MaxDiskRead": "1M", "MaxDiskWrite": 0}, {"read_bytes": MIB, "write_bytes": 0}),
    ],
)
def test_usage_without_totals(step, expected):
    has(read(sacct({}, {"JobID": "7.0", **step})).job, **expected)


def test_a_bad_or_lonely_step_is_a_fault_and_leaves_usage_unknown():
    result = read(
        sacct({"JobID": "6.0"}, {}, {"JobID": "7.0", "MaxRSS": "1M"}, {"JobID": "7.1", "MaxRSS": "big"})
    )
    assert result.faults == {2: "a step whose job's row is not in the file", 5: "MaxRSS 'big' is not a size"}
    has(result.jobs["7"], mem_max_bytes=None)


def test_a_job_keeps_its_steps_and_lines_across_blocks(monkeypatch):
    rows = [
        row
        for n in range(9)
        for row in ({"JobID": n, "JobName": "a\nb|c"}, {"JobID": f"{n}.0", "MaxRSS": n + 1})
    ]
    chunks = source_module.Source.chunks
    monkeypatch.setattr(source_module, "BLOCK_CHARACTERS", 50)
    monkeypatch.setattr(source_module.Source, "chunks", lambda self, size=31: chunks(self, size))
    result = read(sacct(*rows))
    assert not result.faults and len(result.batches) > 3
    assert result.table[["name", "mem_max_bytes"]].to_numpy().tolist() == [
        ["a\nb|c", n + 1] for n in range(9)
    ]


NAMES = st.text("ab1 |\n\"'é,#", min_size=1, max_size=8).filter(
    lambda name: name.strip("|, \n") == name and "\n#" not in name
)


@given(
    st.lists(NAMES, min_size=1, max_size=3),
    st.permutations(["User", "State", "Submit", "End", "JobName", "ReqCPUS"]),
)
def test_no_name_loses_anything_wherever_its_column_is(names, order):
    usual = {"User": "ann", "State": "FAILED", "Submit": T0, "End": T0 + 9, "ReqCPUS": 2}
    rows = [[str(n), *(str(usual.get(column, name)) for column in order)] for n, name in enumerate(names)]
    result = read("".join("|".join(row) + "\n" for row in [["JobID", *order], *rows]))
    assert not result.faults
    assert result.table[["name", "user", "cpus"]].to_numpy().tolist() == [[name, "ann", 2] for name in names]


def test_a_name_with_a_newline_may_come_first():
    result = read(f"JobName|JobID|Submit|State\nplain|1|{T0}|PENDING\ntwo\nli|nes|2|{T0}|PENDING\n")
    assert result.table["name"].tolist() == ["plain", "two\nli|nes"]


def test_a_cut_row_is_reported_and_does_not_swallow_the_next():
    header, one, two, three = sacct({"JobID": 1}, {"JobID": 2}, {"JobID": 3}).splitlines()
    result = read("\n".join([header, one, two[:8], three, ""]))
    assert list(result.jobs) == ["1", "3"] and result.faults == {3: "has 3 fields, not 7"}


@pytest.mark.parametrize("delimiter", ["|", "\x1f", "\t", ";", ",", "^|^", "@@", "||"])
@pytest.mark.parametrize("trailing", [False, True])
@pytest.mark.parametrize("header", [True, False])
def test_any_delimiter_with_or_without_a_header(delimiter, trailing, header):
    row = {"ReqTRES": "cpu=2,mem=1G", "AllocTRES": "cpu=4,mem=1G", "Comment": "", "Partition": "p"}
    lines = [line + delimiter * trailing + "\n" for line in sacct(row, delimiter=delimiter).splitlines()]
    columns = None if header else sacct(row).splitlines()[0].lower().split("|")
    job = read("".join(lines[not header :]), columns=columns).job
    has(job, job_id="7", name="run", cpus=2, allocated_cpus=4, queue="p", end=T0 + 70)


def test_exports_laid_end_to_end_and_saved_by_a_spreadsheet():
    assert list(read("Jobs of May\n\n" + sacct({"JobID": 1}) + "\n" + sacct({"JobID": 2})).jobs) == ["1", "2"]
    has(read(sacct({"JobName": '"a,""b"'}, delimiter=",")).job, name='a,"b')


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("JobID|JobName|State\n1|a|FAILED\n", "no Submit column"),
        ("JobID   JobName   Submit\n----- ------- ------\n", "padded for people"),
        ("JOBID|STATE|TIME_LIMIT\n1|PENDING|5:00\n", "no SUBMIT_TIME column"),
        ('{"jobs": [], "last_backfill": 0, "errors": [{"error": "down"}]}', "answered with an error"),
    ],
)
def test_what_an_export_lacks_is_named(content, cause):
    with pytest.raises(InputError, match=cause):
        read(content)


@pytest.mark.parametrize(
    ("times", "utc"),
    [
        # Clocks in Paris went back at 01:00 UTC on this day.
        (("01:50:00", "02:40:00", "02:10:00", "00:30:00"), (-70, -20, 10)),
        (("01:50:00", "01:55:00", "02:30:00", "00:35:00"), (-70, -65, -30)),
        (("01:50:00", "01:55:00", "02:30:00", "01:35:00"), (-70, -65, 30)),
        (("02:30:00", "02:31:00", "03:10:00", "00:39:00"), (30, 31, 70)),
    ],
)
def test_the_repeated_hour_is_settled_by_elapsed(times, utc):
    row = {name: f"2023-10-29T{time}" for name, time in zip(("Submit", "Start", "End"), times, strict=False)}
    job = read(sacct(row | {"Elapsed": times[3]}), timezone="Europe/Paris").job
    assert tuple((job[name] - 1698541200) / 60 for name in ("submit", "start", "end")) == utc


@pytest.mark.parametrize("timezone", ["Europe/Paris", None])
def test_a_run_across_the_skipped_hour_keeps_its_length(timezone):
    row = {"Submit": "2023-03-26T01:00:00", "Start": "2023-03-26T01:30:00", "End": "2023-03-26T03:30:00"}
    job = read(sacct(row | {"ElapsedRaw": 3600}), timezone=timezone).job
    assert job["end"] - job["start"] == 3600


@pytest.mark.parametrize("state", ["TIMEOUT", ["TIMEOUT"]])
def test_sacct_json_with_steps(state):
    def step(memory, was_read):
        going_in = [{"type": "mem", "count": memory}, {"type": "fs", "name": "disk", "count": was_read}]
        tres = {
            "requested": {"total": going_in},
            "consumed": {"total": [{"type": "fs", "name": "disk", "count": 4}]},
        }
        return {"tres": tres, "time": {"total": {"seconds": 1, "microseconds": 500_000}}}

    tres = [{"type": "cpu", "count": 2}, {"type": "mem", "count": 512}, {"type": "energy", "count": -2}]
    record = accounted(
        9, state={"current": state}, steps=[step(100, 1), step(300, 2)], tres={"requested": tres}
    )
    record["array"] = {"job_id": 8, "task_id": {"set": True, "infinite": False, "number": 0}}
    record["time"]["limit"] = {"set": False, "infinite": True, "number": 0}
    job = read(json.dumps({"jobs": [record]})).job
    has(
        job,
        job_id="8_0",
        raw_id="9",
        state="timeout",
        requested_seconds=None,
        requested_memory_bytes=512 * MIB,
    )
    has(job, cpu_seconds=3, mem_max_bytes=300, read_bytes=3, write_bytes=8)


def test_squeue_json_keeps_what_the_forecast_needs_and_drops_its_guesses():
    waiting = queued(
        1, start_time=T0 + 900, end_time=T0 + 999, state_reason="Dependency", priority=7, qos="low"
    )
    waiting |= {"dependency": "afterok:9(unfulfilled)", "resv_name": "course", "memory_per_cpu": 100}
    cores = [{"status": [status]} for status in ("ALLOCATED", "UNALLOCATED", "ALLOCATED")]
    running = queued(
        2, job_state="RUNNING", start_time=T0 + 1, end_time=T0 + 999, nodes="n1", batch_flag=False
    )
    running["job_resources"] = {"nodes": {"allocation": [{"sockets": [{"cores": cores}]}]}}
    result = read(squeue(waiting, running, queued(3, array_job_id=3, array_task_string="1-2%1")))
    jobs = result.jobs
    has(
        jobs["1"],
        start=None,
        end=None,
        pending_reason="Dependency",
        priority=7,
        qos="low",
        reservation="course",
    )
    has(jobs["1"], dependency="afterok:9", requested_seconds=3600, requested_memory_bytes=400 * MIB)
    has(jobs["2"], start=T0 + 1, end=None, allocated_cpus=2, interactive=1)
    assert list(jobs) == ["1", "2", "3_1", "3_2"] and result.batches[0].listing.listed_at == T0 + 5
