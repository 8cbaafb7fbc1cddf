import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jobcast.settings.forecast import Cluster
from jobcast.simulation.slots import Nodes


@given(st.integers(0, 2**32))
def test_jobs_that_are_really_on_the_nodes_never_take_more_slots_than_there_are(seed):
    rng, nodes = np.random.default_rng(seed), Nodes(count=3, cpus=4, memory_bytes=60)
    free, jobs = np.array([[4, 60]] * 3), []
    for _ in range(40):
        chosen = rng.choice(3, rng.integers(1, 3), replace=False)
        on_each = np.array([rng.choice([1, 1, 2, 4]), rng.integers(1, 61)])
        if (free[chosen] >= on_each).all():
            free[chosen] -= on_each
            jobs.append([len(chosen), *(len(chosen) * on_each)])
    waiting = [[1, 1, size] for size in rng.integers(1, 31, 4)]
    is_waiting = np.arange(len(jobs) + 4) >= len(jobs)
    taken, slots = nodes.slots(*np.array(jobs + waiting, dtype=float).T, is_waiting)
    assert (taken[~is_waiting].sum(axis=0) <= slots).all()


@pytest.mark.parametrize(
    ("partition", "sizes", "count"),
    [
        ({"node_memory_bytes": 100}, {}, 4),
        ({"node_memory_bytes": 100.3}, {}, 4),
        ({"node_memory_bytes": 100.3, "down_memory_bytes": 99.9}, {}, 3),
        ({}, {"main": {"nodes": 7, "cpus": 32, "node_memory_bytes": 100}}, 7),
    ],
)
def test_how_many_nodes_are_in_service(partition, sizes, count):
    cluster = Cluster(partitions={"main": {"cpus": 32, "memory_bytes": 400} | partition}, sizes=sizes)
    assert Nodes.of("main", cluster).count == count
