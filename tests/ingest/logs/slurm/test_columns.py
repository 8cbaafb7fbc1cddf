import math

import pytest

from support.inputs import GIB, MIB, T0, has, read, sacct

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
        (
            {"State": "EXPEDITING", "Partition": "a,b"},
            {"state": "pending", "queue": "a,b", "allocated_queue": None},
        ),
        ({"TimelimitRaw": "UNLIMITED"}, {"requested_seconds": None, "limit_seconds": math.inf}),
        ({"ElapsedRaw": 20}, {"suspended_seconds": 40}),
        ({"Suspended": "00:00:45"}, {"suspended_seconds": 45}),
        ({"NNodes": "1K", "ReqGRES": "gpu:2"}, {"nodes": 1024, "gpus": 2048}),
        ({"NNodes": 2, "ReqGRES": "PER_JOB:gpu:2"}, {"gpus": 2}),
        ({"Reason": "BeginTime"}, {"pending_reason": None}),
    ],
)
def test_sacct_values(row, expected):
    has(read(sacct(row)).job, **expected)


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
    has(second, submit=T0 + 5, mem_max_bytes=5 * MIB, read_bytes=30, write_bytes=2048)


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
    assert result.faults == {
        2: "this step belongs to a job that is not in the file",
        5: "MaxRSS 'big' is not a size",
    }
    has(result.jobs["7"], mem_max_bytes=None)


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
