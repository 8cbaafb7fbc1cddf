import pytest

from jobcast.forecasting.shortages import HeldBy, Lack, Shortage, shortages_of
from support.outcomes import FOUR_NODES, GIB, memory, reservation, snapshot_of
from support.queues import HOUR, NOW, running, waiting

GPUS = FOUR_NODES | {"gpu_types": {"a100": 2, "t4": 2}}


def shortage(jobs, partition=None, **cluster):
    """Of the last of the jobs."""
    now, snapshot = snapshot_of(jobs, partition, **cluster)
    return shortages_of(snapshot, [now.queue["job_id"].tolist().index(jobs[-1]["job_id"])])[0]


@pytest.mark.parametrize(
    ("asked", "lacks"),
    [
        (memory(40), []),
        (memory(40) | {"cpus": 29}, [Lack("cpus", 29, 28)]),
        (memory(200) | {"cpus": 4}, [Lack("memory", 200 * GIB, 160 * GIB)]),
        (memory(60), [Lack("memory", 60 * GIB, 160 * GIB, on_one_node=True)]),
        ({"gpus": 1, "gpu_type": "a100"}, [Lack("gpus", 1, 0, "a100")]),
        ({"gpus": 2, "gpu_type": "t4"}, []),
        ({"gpus": 3}, [Lack("gpus", 3, 2)]),
    ],
)
def test_what_a_job_lacks(asked, lacks):
    busy = running("0", 4, nodes=4, gpus=2, gpu_type="a100", **memory(240))
    assert shortage([busy, waiting("1", **asked)], GPUS).lacks == lacks


@pytest.mark.parametrize(("asked", "on_one_node"), [(60, [True]), (5, [])])
def test_where_the_scheduler_finds_no_room_memory_is_blamed_only_if_it_is_tight(asked, on_one_node):
    jobs = [
        running("0", 4, nodes=4, **memory(180)),
        waiting("1", pending_reason="Resources", **memory(asked)),
    ]
    assert [lack.on_one_node for lack in shortage(jobs, FOUR_NODES).lacks] == on_one_node


def test_a_full_cluster_lacks_cpus_and_not_memory():
    jobs = [running("0", 32, nodes=4, **memory(4)), waiting("1", **memory(10))]
    assert shortage(jobs, FOUR_NODES).lacks == [Lack("cpus", 1, 0)]


def test_down_nodes_and_open_reservations_are_not_free():
    found = shortage([waiting("1", 2)], {"down_cpus": 1}, reservations=[reservation(-1, 1, cpus=2)])
    assert found.lacks == [Lack("cpus", 2, 1)]


def test_the_limits_that_hold_a_job():
    jobs = [running("0", 2, user="ada", array_id="7"), waiting("1", 2, user="ada", array_id="7")]
    limits = [{"per": "user", "jobs": 5, "cpus": 3}]
    found = shortage(jobs, limits=limits, array_throttles={"7": 1})
    assert found == Shortage([], [HeldBy("user", "cpus", 3, 2), HeldBy("array", "jobs", 1, 1)], 0)


def test_only_eligible_jobs_of_its_partition_are_ahead_of_a_job():
    jobs = [
        running("0", 4),
        waiting("1"),
        waiting("2", queue="other,main"),
        waiting("3", queue="other"),
        waiting("4", pending_reason="JobHeldUser"),
        waiting("5", eligible=NOW + HOUR),
        waiting("6", dependency="afterok:0"),
        waiting("7", queue="main"),
    ]
    assert shortage(jobs, partitions={"main": {"cpus": 4}, "other": {"cpus": 4}}).ahead == 2


def test_a_job_with_two_partitions_is_judged_where_it_lacks_least():
    jobs = [
        running("0", 4, gpus=1, queue="a"),
        running("1", 3, queue="b"),
        waiting("2", 2, gpus=1, queue="a,b"),
    ]
    partitions = {key: {"cpus": 4, "gpus": 1} for key in "ab"}
    assert shortage(jobs, partitions=partitions).lacks == [Lack("cpus", 2, 1)]


def test_a_running_job_lacks_nothing():
    assert shortage([running("0", 4)]) == Shortage([], [], 0)
