import math

import pytest

from support.inputs import GIB, T0, has, read


def shown(first="", last="", time=T0):
    lines = [f"JobId=5 JobName=a b=c{first}", "UserId=ann(1)", "JobState=PENDING ExitCode=0:0"]
    return (
        "\n   ".join([*lines, f"SubmitTime={time} Partition=cpu", "NumNodes=2-2 NumCPUs=8 NumTasks=4", last])
        + "\n"
    )


@pytest.mark.parametrize(
    ("record", "expected"),
    [
        (shown("\n   SLUID=s8K1\n   HetJobIdSet=5-6"), {"name": "a b=c"}),
        (shown(last="WorkDir=/my dir\n   StdIn=/dev/null"), {"workdir": "/my dir"}),
        (
            shown(last="SubmitLine=sbatch --wrap x TresPerJob=gpu:9\n   WorkDir=/w"),
            {"gpus": None, "workdir": "/w"},
        ),
        (shown(last="Comment=no TresPerJob=gpu:9\n   StdIn=/dev/null"), {"gpus": None}),
        (
            shown(last="TresPerNode=gres:gpu:v100:2 MinMemoryNode=2G"),
            {"gpus": 4, "requested_memory_bytes": 4 * GIB},
        ),
        (shown(last="Gres=gpu:3 MinMemoryCPU=1G"), {"gpus": 6, "requested_memory_bytes": 8 * GIB}),
        (
            shown(last="TresPerTask=cpu=2,gres/gpu=1 MemPerTres=gres/gpu:1024"),
            {"gpus": 4, "requested_memory_bytes": 4 * GIB},
        ),
        (shown(last="TresPerJob=gres/gpu:8 TresPerNode=gres/gpu:2"), {"gpus": 8}),
        (shown(last="TimeLimit=UNLIMITED"), {"limit_seconds": math.inf, "requested_seconds": None}),
        (shown(time="Tue 14 Nov 2023 23:13:20 CET"), {"submit": T0, "queue": "cpu"}),
    ],
)
@pytest.mark.parametrize("one_line", [False, True])
def test_values(record, expected, one_line):
    has(read(record.replace("\n   ", " ") if one_line else record).job, **expected)


def test_a_key_of_a_later_release_is_no_part_of_the_name():
    has(read(shown("\n   Invented=1")).job, name="a b=c")


def test_an_error_among_the_records_is_a_fault():
    result = read(shown(last="WorkDir=/w") + "slurm_load_jobs error: Socket timed out\n")
    assert "Socket timed out" in result.faults[7]
    has(result.jobs["5"], workdir="/w")
