import base64
import gzip
import json
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from jobcast.ingest.logs.slurm.jobstats import summary_in
from support.inputs import GIB, MIB, T0, by_id, has, ingest, jobstats, read, sacct, stored

JOB = {"End": T0 + 1010, "NNodes": 1, "AllocTRES": "cpu=8,gres/gpu=4,node=1"}
TWO_NODES = JOB | {"NNodes": 2, "AllocTRES": "cpu=8,gres/gpu=4,node=2"}
NODE = {"total_time": 7200.0, "used_memory": 8 * GIB}
NODE |= {"gpu_utilization": {"0": 90.0, "1": 0.0}, "gpu_used_memory": {"0": 30 * GIB, "1": GIB}}


def step(name, *tasks, start=10, end=1010, job=7, **others):
    """`tasks` has the per cent and the MiB of each."""
    row = {"JobID": f"{job}.{name}", "User": "", "Start": T0 + start, "End": T0 + end}
    row["NTasks"] = len(tasks) or 1
    for kind, over in {"Tot": sum, "Max": max, "Ave": lambda each: sum(each) / len(each)}.items():
        busy, memory = (over(each) for each in zip(*tasks or [(0, 0)], strict=True))
        gpus = f"gres/gpumem={memory:g}M,gres/gpuutil={busy:g}," if tasks else ""
        row[f"TRESUsageIn{kind}"] = f"energy=0,{gpus}mem=1M"
    return row | others


def peaks(*rows, without=()):
    job = read(sacct(*({key: value for key, value in row.items() if key not in without} for row in rows))).job
    assert "gpu_busy_share" not in job
    return job.get("gpu_peak_share"), job["gpu_mem_max_bytes"] / MIB if "gpu_mem_max_bytes" in job else None


IDLE_BATCH = step("batch", (0, 0))
UNEVEN = step(0, (100, 900), (20, 100), (20, 100), (20, 100))
TOTAL, MEAN = "TRESUsageInTot", "TRESUsageInAve"


@pytest.mark.parametrize(
    ("rows", "without", "expected"),
    [
        ([JOB, step("batch", (375, 4000)), step("extern")], (), (0.9375, 1000)),
        ([JOB, IDLE_BATCH, step("extern", (0, 0))], (), (0, 0)),
        ([JOB, IDLE_BATCH, UNEVEN], (), (0.4, 900)),
        ([JOB, IDLE_BATCH, UNEVEN], (TOTAL,), (0.4, 900)),
        ([JOB, IDLE_BATCH, UNEVEN], (TOTAL, MEAN), (1, 900)),
        ([JOB, IDLE_BATCH, UNEVEN], (TOTAL, MEAN, "NTasks"), (None, None)),
        ([JOB, IDLE_BATCH, step(0, (80, 40), end=500), step(1, (40, 80), start=500)], (), (0.2, 20)),
        ([JOB, IDLE_BATCH, step(0, (80, 40), end=501), step(1, (40, 80), start=500)], (), (0.3, 30)),
        ([JOB, IDLE_BATCH, step(0, (100, 800), AllocTRES="gres/gpu=1")], (), (0.25, 800)),
        ([TWO_NODES, IDLE_BATCH, step(0, (200, 600), (100, 200), NNodes=2)], (), (0.75, 300)),
        # None of these may pass for a job that left its GPUs idle.
        ([JOB, step("batch")], (), (None, None)),
        ([JOB, IDLE_BATCH, step(0)], (), (None, None)),
        ([JOB, IDLE_BATCH, step(1, (0, 0))], (), (None, None)),
        ([JOB, step("batch", (0, 0), end=17)], (), (None, None)),
        ([TWO_NODES, IDLE_BATCH], (), (None, None)),
        ([JOB | {"AllocTRES": "gres/gpu:a100_3g.20gb=1,gres/gpu=1"}, step("batch", (0, 9))], (), (None, 9)),
        ([JOB | {"AllocTRES": "cpu=8"}, IDLE_BATCH], (), (None, None)),
        ([JOB | {"State": "RUNNING"}, IDLE_BATCH], (), (None, None)),
        ([JOB, IDLE_BATCH, step(0, end=12), step(1, (40, 8), start=12)], (), (0.1, 2)),
        ([JOB, step("batch", (100, 8)), step("batch", (100, 8))], (), (0.25, 2)),
    ],
)
def test_slurms_peaks_are_shared_among_the_jobs_gpus(rows, without, expected):
    assert peaks(*rows, without=without) == expected


def test_the_peak_is_never_below_what_the_gpus_did_together():
    rng, rows, truth = random.Random(0), [], {}
    for job in range(1, 150):
        busy = [[0] * 4 for _ in range(10)]
        rows += [JOB | {"JobID": job}, step("batch", (0, 0), job=job)]
        for number in range(rng.randint(1, 4)):
            first, stop = sorted(rng.sample(range(11), 2))
            tasks = []
            for gpu in rng.sample(range(4), rng.randint(1, 4)):
                readings = {at: rng.randint(0, 100 - busy[at][gpu]) for at in range(first, stop)}
                for at, reading in readings.items():
                    busy[at][gpu] += reading
                tasks.append((max(readings.values()), 1))
            rows.append(step(number, *tasks, start=10 + 100 * first, end=10 + 100 * stop, job=job))
        truth[str(job)] = max(map(sum, busy)) / 400
    jobs = read(sacct(*rows)).jobs
    assert all(least - 1e-9 <= jobs[job]["gpu_peak_share"] <= 1 for job, least in truth.items())
    assert sum(job["gpu_peak_share"] < 0.5 for job in jobs.values()) > 10


def test_steps_in_other_files_join_their_job_and_the_higher_peak_stays(home):
    held = {"AllocTRES": "gres/gpu=4", "NNodes": 1}
    ingest(home, sacct(JOB, IDLE_BATCH))
    ingest(home, sacct(step("batch", (0, 0), **held), step(0, (300, 400), **held)), "steps")
    ingest(home, sacct(step(0, (300, 400), **held)), "again")
    has(by_id(stored(home))["7"], gpu_peak_share=0.75, gpu_mem_max_bytes=100 * MIB)


def test_json_gives_the_same_as_text():
    def tres(**counts):
        return [
            {"type": "gres", "name": name, "count": count}
            if "gpu" in name
            else {"type": name, "count": count}
            for name, count in counts.items()
        ]

    times = {"start": T0 + 10, "end": T0 + 1010}
    batch = {"step": {"id": "7.batch"}, "time": times, "tasks": {"count": 1}}
    batch["tres"] = {"requested": {"total": tres(gpumem=2 * GIB, gpuutil=150)}}
    job = {"job_id": 7, "time": {"submission": T0, **times}, "state": {"current": ["COMPLETED"]}}
    job |= {"tres": {"allocated": tres(gpu=2, node=1, energy=50_000)}, "steps": [batch]}
    has(read(json.dumps({"jobs": [job]})).job, gpu_peak_share=0.75, gpu_mem_max_bytes=GIB, energy_joules=None)
    job |= {"exclusive": ["NODE"], "comment": {"administrator": jobstats(NODE)}}
    has(read(json.dumps({"jobs": [job]})).job, gpu_busy_share=0.45, gpu_peak_share=0.75, energy_joules=50_000)


def summarised(comment, *steps, job=JOB):
    return read(sacct(job | {"AdminComment": comment}, *steps)).job


def test_jobstats_gives_the_mean_and_each_gpus_memory():
    other = NODE | {"used_memory": GIB, "gpu_utilization": {"2": 10, "3": 20}}
    job = summarised(f"checked; {jobstats(NODE, other, gpus=4)}", job=TWO_NODES)
    has(job, gpu_busy_share=0.3, gpu_peak_share=None, gpu_mem_max_bytes=30 * GIB)
    has(job, cpu_seconds=14_400, mem_max_bytes=9 * GIB, mem_max_node_bytes=8 * GIB)


def test_where_slurm_and_jobstats_meet_the_larger_total_wins():
    batch = step("batch", (100, 4000), TotalCPU="01:00:00")
    job = summarised(jobstats(NODE), batch | {TOTAL: "gres/gpumem=4000M,gres/gpuutil=100,mem=9G"})
    has(job, cpu_seconds=7200, mem_max_bytes=9 * GIB, mem_max_node_bytes=9 * GIB)
    has(job, gpu_mem_max_bytes=30 * GIB, gpu_busy_share=0.45, gpu_peak_share=0.45)


@pytest.mark.parametrize("order", [1, -1])
def test_a_summary_that_comes_after_the_jobs_record_is_added_in_any_order(home, order):
    batch = step("batch", (300, 4000), TotalCPU="01:00:00")
    for number, comment in enumerate(["", jobstats(NODE), ""][::order]):
        report = ingest(home, sacct(JOB | {"AdminComment": comment}, batch), f"export{number}")
    assert report.stored == 0
    job = by_id(stored(home))["7"]
    has(job, cpu_seconds=7200, mem_max_node_bytes=8 * GIB, gpu_mem_max_bytes=30 * GIB, gpu_peak_share=0.75)


def test_a_figure_that_a_node_or_a_gpu_lacks_is_unknown():
    no_mean = {key: value for key, value in NODE.items() if key not in ("gpu_utilization", "total_time")}
    job = summarised(jobstats(NODE, no_mean, gpus=4), job=TWO_NODES)
    has(job, gpu_busy_share=None, cpu_seconds=None, gpu_mem_max_bytes=30 * GIB, mem_max_bytes=16 * GIB)
    has(summarised(jobstats(NODE), job=TWO_NODES), gpu_busy_share=None, mem_max_bytes=None)
    has(summarised(jobstats(NODE | {"gpu_utilization": {"0": 140}})), gpu_busy_share=None, cpu_seconds=7200)


def packed(text):
    return f"JS1:{base64.b64encode(gzip.compress(text)).decode()}"


def test_a_bad_record_loses_no_job_and_is_named_once(home):
    too_large = packed(json.dumps({"nodes": {"n": NODE}}).encode() + b" " * 2**22)
    bad = [jobstats(NODE)[:-20], "JS1:", "JS1:AAAA", packed(b"[]"), packed(b"\xff"), too_large]
    comments = ["JS1:Short", "JS1:None", "other words", *bad, jobstats(NODE)]
    report = ingest(home, sacct(*(JOB | {"JobID": n, "AdminComment": c} for n, c in enumerate(comments, 1))))
    assert report.stored == len(comments)
    assert stored(home)["gpu_busy_share"].notna().tolist() == [False] * 9 + [True]
    (note,) = (note for note in report.notes if "jobstats" in note)
    assert note.endswith("line 5.")


VALUES = st.recursive(
    st.none() | st.booleans() | st.floats() | st.integers() | st.text(max_size=2),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from("01"), inner),
    max_leaves=3,
)


@settings(max_examples=150)
@given(st.lists(st.dictionaries(st.sampled_from(list(NODE)), VALUES), max_size=2), VALUES)
def test_no_values_in_a_record_give_an_impossible_figure(changes, gpus):
    if summary := summary_in(jobstats(*(NODE | change for change in changes), gpus=gpus)):
        assert not any(figure < 0 or figure > 1e21 for figure in summary)
        assert not summary.gpu_busy_share > 1
