import json

import pytest

from support.inputs import MIB, T0, accounted, has, queued, read, squeue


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
