"""The type of GPU that a job asked for, and the type that it was given, in each format."""

import json

import pytest

from jobcast.ingest.scripts.directives import read_directives
from jobcast.jobs import as_it_stood, job_table, with_values_in_force
from support.inputs import T0, accounted, by_id, has, lsf, pbs, queued, read, sacct, sge, squeue, table_csv

ANY, A100 = "cpu=1,gres/gpu=2", "cpu=1,gres/gpu:a100=2,gres/gpu=2"
RUNNING = {"job_state": ["RUNNING"], "start_time": T0 + 1, "nodes": "g1"}


def types_in(content):
    jobs = by_id(read(content).rows)
    assert not any("fault" in job for job in jobs.values())
    return [(job.get("gpu_type"), job.get("allocated_gpu_type")) for job in jobs.values()]


def test_sacct():
    rows = [
        {"ReqTRES": A100, "AllocTRES": A100},
        {"ReqTRES": ANY, "AllocTRES": A100},
        {"ReqTRES": A100, "State": "PENDING", "Start": "Unknown", "End": "Unknown"},
        {"ReqTRES": ANY, "AllocTRES": "gres/gpu:a100=1,gres/gpu:v100=1,gres/gpu=2"},
        {"ReqTRES": ANY, "AllocTRES": "gres/gpu:a100=1,gres/gpu=2"},
        {"ReqGRES": "PER_NODE:gpu:V100:4", "AllocGRES": "gpu:4"},
        {"ReqTRES": "cpu=1,gres/gpumem=5"},
    ]
    assert types_in(sacct(*(row | {"JobID": number} for number, row in enumerate(rows, 1)))) == [
        *(("a100", "a100"), (None, "a100"), ("a100", None), (None, None), (None, None)),
        *(("v100", None), (None, None)),
    ]


def test_sacct_json():
    untyped, typed = ([{"type": "gres", "name": name, "count": 2}] for name in ("gpu", "gpu:a100"))
    jobs = [
        accounted(1, tres={"requested": untyped + typed, "allocated": untyped + typed}),
        accounted(2, tres={"requested": untyped, "allocated": untyped + typed}),
    ]
    assert types_in(json.dumps({"jobs": jobs})) == [("a100", "a100"), (None, "a100")]


def test_squeue_json():
    detail = ["gpu:a100:0(IDX:),gpu:V100:2(IDX:0,2)", "gpu:V100:1(IDX:1)"]
    jobs = [
        queued(1, tres_req_str="gres/gpu=1", tres_per_node="gres:gpu:V100:1"),
        queued(2, tres_per_task="gres/gpu:1g.5gb=1", tasks=2),
        queued(3, tres_per_job="gres/gpu:3", gres_detail=detail, **RUNNING),
        queued(4, tres_per_job="gres/gpu:1", gres_detail=["gpu:(null):1(IDX:0)"], **RUNNING),
        # As the text of a Slurm without JSON is passed on.
        queued(5, tres_per_job="gres/gpu:2", tres_req_str=A100, tres_alloc_str=A100, **RUNNING),
    ]
    assert types_in(squeue(*jobs)) == [
        *(("v100", None), ("1g.5gb", None), (None, "v100"), (None, None), (None, "a100")),
    ]


def test_one_list_for_both_is_the_request_only_until_the_job_starts():
    listing = f"JOBID|SUBMIT_TIME|START_TIME|STATE|TRES_ALLOC\n1|{T0}|{T0 + 9}|PENDING|{A100}\n"
    assert types_in(f"{listing}2|{T0}|{T0 + 1}|RUNNING|{A100}\n") == [("a100", None), (None, "a100")]
    shown = "JobId={} JobName=x UserId=a(1) JobState={} ExitCode=0:0 SubmitTime={} StartTime={} {}\n"
    records = [
        shown.format(1, "PENDING", T0, T0 + 9, f"TRES={A100}"),
        shown.format(2, "RUNNING", T0, T0 + 1, f"TRES={A100} TresPerJob=gres:gpu:2"),
        shown.format(3, "RUNNING", T0, T0 + 1, f"ReqTRES={A100} AllocTRES={A100}"),
    ]
    assert types_in("".join(records)) == [("a100", None), (None, "a100"), ("a100", "a100")]


@pytest.mark.parametrize(
    "content",
    [
        pbs("E", Resource_List__select="2:ncpus=4:ngpus=1:gpu_type=A100"),
        pbs("E", Resource_List__ngpus=1, Resource_List__gpu_model="a100"),
        lsf().replace('"work" ""', '''"work" "select[gpu_model0=='A100'] rusage[ngpus_physical=1]"'''),
        sge(category="-l gpus=1,gpu_type=A100"),
        table_csv({"job_id": 1, "submit": T0, "GPU type": " a100 "}),
    ],
)
def test_other_formats(content):
    assert types_in(content) == [("a100", None)]


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("SBATCH --gres=tmp:9,gpu:A100:2", "a100"),
        ("SBATCH --gres=gpu:2080ti", "2080ti"),
        ("SBATCH -G a100:2", "a100"),
        ("SBATCH --gpus-per-node=4090:2", "4090"),
        ("SBATCH --gpus-per-task=a100:1 -n2", "a100"),
        ("SBATCH --gpus-per-socket=a100:1", "a100"),
        ("SBATCH --tres-per-task=cpu=2,gres/gpu:a100=1", "a100"),
        ("SBATCH --gpus=a100:4 --gpus-per-node=2", "a100"),
        ("SBATCH --gpus=2", None),
        ("SBATCH --gpus=a100:1,v100:1", None),
        ("SBATCH --gres=gpu:a100:0", None),
        ("SBATCH --gres=gpu:$TYPE:1", None),
        ("PBS -l select=1:ngpus=1:gpu_type=a100+1:ncpus=2", "a100"),
        ("PBS -l ngpus=1,gpu_type=a100", "a100"),
        ("PBS -l ncpus=1,gpu_type=a100", None),
        ("PBS -l ngpus=1,gpu_type=any", None),
        ('BSUB -gpu "num=2:gmodel=TeslaV100-32G:mode=shared"', "teslav100"),
    ],
)
def test_directives(line, expected):
    assert read_directives(f"#!/bin/sh\n#{line}\n", "job.sh").get("gpu_type") == expected


@pytest.mark.parametrize("choice", ["a100|h100", "a*", "!t4"])
def test_a_choice_of_types_in_grid_engine_is_not_a_type(choice):
    assert types_in(sge(category=f"-l gpus=1,gpu_type={choice}")) == [(None, None)]


def test_a_word_for_no_type_in_a_table_is_not_a_type():
    cells = ["N/A", "(null)", "Any", "4090.0"]
    content = table_csv(*({"job_id": cell, "submit": T0, "gpu_type": cell} for cell in cells))
    assert [asked for asked, _ in types_in(content)] == [None, None, None, "4090"]


def test_the_type_that_a_job_was_given_is_in_force_only_once_it_has_started():
    job = {"job_id": "1", "submit": T0, "start": T0 + 10, "end": T0 + 70, "allocated_gpu_type": "a100"}
    waiting, running = (
        by_id(with_values_in_force(as_it_stood(job_table([job]), T0 + seconds)))["1"] for seconds in (5, 15)
    )
    has(waiting, gpu_type=None, allocated_gpu_type=None)
    has(running, gpu_type="a100")
