import copy

import numpy as np

from jobcast.jobs import job_table
from jobcast.targets import MIB, TARGETS, lack


def test_class_amounts_are_per_allocated_core_and_second():
    job = {"submit": 0, "start": 0, "end": 100, "cpus": 2, "allocated_cpus": 4}
    jobs = job_table(
        [job | {"cpu_seconds": 300, "mem_avg_bytes": 40 * MIB, "read_bytes": 800 * MIB}, job | {"end": 0}]
    )
    found = {name: TARGETS[name].amounts(jobs) for name in ("cpu_class", "mem_avg_class", "read_class")}
    assert [amounts[0] for amounts in found.values()] == [0.75, 10 * MIB, 2 * MIB]
    assert [TARGETS[name].classes(amounts[:1])[0] for name, amounts in found.items()] == [3, 1, 4]
    assert np.isnan(TARGETS["runtime"].amounts(jobs)[1])
    assert "write_bytes" in lack(TARGETS["write_bytes"], jobs)


def test_a_target_is_itself_after_a_trip_to_a_worker():
    assert copy.deepcopy(TARGETS["runtime"]) is TARGETS["runtime"]


def test_shares_and_rates_are_over_the_time_that_a_job_was_not_suspended():
    job = {"start": 0, "end": 400, "suspended_seconds": 300, "cpus": 2, "cpu_seconds": 150, "read_bytes": 800}
    amounts = [TARGETS[name].amounts(job_table([job]))[0] for name in ("runtime", "cpu", "read_class")]
    assert amounts == [100, 0.75, 4]


def test_a_whole_jobs_memory_does_not_stand_in_for_a_nodes():
    jobs = job_table([{"start": 0, "end": 9, "nodes": 1, "mem_max_bytes": 5}] * 60)
    assert lack(TARGETS["mem_max"], jobs) is None
    assert "with mem_max_node_bytes, and there are 0" in lack(TARGETS["mem_max_node"], jobs)
