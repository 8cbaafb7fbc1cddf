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
