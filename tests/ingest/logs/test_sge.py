import pytest

from support.inputs import GIB, T0, has, read, sge


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ({}, {"state": "completed", "account": "geo", "mem_max_node_bytes": 1024, "cpu_seconds": 50}),
        (
            {"task": 3, "submit": T0 * 1000},
            {"job_id": "7.3", "array_id": "7", "array_index": 3, "submit": T0},
        ),
        ({"failed": 37, "status": 137}, {"state": "timeout"}),
        ({"failed": 100, "status": 137, "category": "NONE"}, {"state": "cancelled", "limit_seconds": None}),
        ({"failed": 25}, {"state": "requeued"}),
        ({"status": 1}, {"state": "failed"}),
        (
            {"slots": 4, "category": "-u ann -l h_rt=1:00:00,h_vmem=INFINITY,mem_free=1G -pe mpi 4"},
            {"requested_seconds": 3600, "requested_memory_bytes": 4 * GIB, "mem_max_node_bytes": None},
        ),
    ],
)
def test_values(values, expected):
    has(read("# Version: 8.1.9\n" + sge(**values)).job, **expected)


def test_a_parallel_jobs_task_is_no_job_and_a_cut_line_is_a_fault():
    result = read(sge(parallel_task="1.n2") + sge() + sge(8)[:90] + "\n")
    assert len(result.table) == 1
    assert list(result.faults) == [3]
