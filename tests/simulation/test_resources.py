import pytest
from hypothesis import given, settings
from pydantic import ValidationError

from jobcast.forecasting.choices import Choices
from jobcast.jobs import Submissions, job_table
from jobcast.settings.forecast import Cluster
from support.outcomes import FOUR_NODES, GIB, memory, outcomes, reservation
from support.queues import HOUR, NOW, odd_columns, running, waiting

GPUS = {"cpus": 32, "gpus": 6, "gpu_types": {"A100": 2, "t4": 4}}
DOWN = "blocked: It needs nodes that are down."


def on_each_node(gibibytes, cpus=1):
    return [running(f"r{n}", cpus, hours=2 + n, **memory(gibibytes)) for n in range(4)]


def test_memory_counts_only_where_the_partition_says_how_much_it_has():
    jobs = [waiting("1", **memory(3)), waiting("2", **memory(2)), waiting("3", **memory(1))]
    assert outcomes(jobs) == [0, 0, 0]
    assert outcomes(jobs, {"memory_bytes": 4 * GIB}) == [0, 1, 0]


@pytest.mark.parametrize(
    ("used", "asked", "start"),
    [(60, 60, 2), (60, 41, 2), (60, 40, 0), (60, 10, 0), (80, 25, 2), (95, 6, 2), (50, 50, 0), (20, 100, 0)],
)
def test_a_job_needs_its_memory_on_one_node(used, asked, start):
    assert outcomes([*on_each_node(used), waiting("1", **memory(asked))], FOUR_NODES) == [start]


def test_a_job_of_several_nodes_has_its_memory_spread_over_them():
    wide = running("0", 4, hours=3, nodes=4, **memory(240))
    jobs = [wide, waiting("1", **memory(60)), waiting("2", 4, nodes=4, **memory(120))]
    assert outcomes(jobs, FOUR_NODES) == [3, 0]


def test_the_memory_of_a_node_with_no_free_cpu_is_of_no_use():
    jobs = [running("0", 16, hours=3, nodes=2, **memory(2)), running("1", 2, hours=5, nodes=2, **memory(190))]
    assert outcomes([*jobs, waiting("2", **memory(10))], FOUR_NODES) == [3]


def test_a_job_that_seems_to_fit_waits_for_an_end_if_the_scheduler_finds_no_room():
    def outcome(reason, partition):
        wide = running("0", 4, hours=3, nodes=4, **memory(180))
        return outcomes([wide, waiting("1", pending_reason=reason, **memory(60)), waiting("2")], partition)

    assert outcome("Resources", FOUR_NODES) == [3, 0]
    assert outcome("None", FOUR_NODES) == [0, 0]
    assert outcome("Resources", {"cpus": 32}) == [0, 0]
    assert outcomes([waiting("1", pending_reason="Resources")], FOUR_NODES) == [0]


def test_a_job_that_asks_for_no_memory_gets_the_default_or_else_the_share_of_its_cpus():
    assert outcomes([waiting("1", 31), waiting("2"), waiting("3")], FOUR_NODES) == [0, 0, 1]
    assert outcomes([*on_each_node(99), waiting("1")], FOUR_NODES) == [2]
    default = FOUR_NODES | {"default_memory_per_cpu_bytes": 60 * GIB}
    assert outcomes([waiting(str(n)) for n in range(5)], default) == [0, 0, 0, 0, 1]
    assert outcomes([waiting("1", 32)], FOUR_NODES | {"down_memory_bytes": 150 * GIB}) == [0]


def test_a_job_takes_as_many_whole_nodes_as_its_memory_needs():
    jobs = [waiting("1", 3, **memory(250)), waiting("2", **memory(1)), waiting("3", **memory(1))]
    assert outcomes(jobs, FOUR_NODES | {"whole_node_cpus": 8}) == [0, 0, 1]


@pytest.mark.parametrize(
    ("asked", "outcome"),
    [
        (memory(101), "never: It needs more memory on one node than its partition's largest has (100 GiB)."),
        (memory(401) | {"cpus": 8}, "never: It needs more than its partition's 400 GiB of memory."),
        (memory(301) | {"cpus": 8}, DOWN),
        (memory(150) | {"cpus": 2}, 0),
        (memory(150) | {"cpus": 2, "nodes": 1, "pending_reason": "Priority"}, 0),
    ],
)
def test_too_much_memory(asked, outcome):
    assert outcomes([waiting("1", **asked)], FOUR_NODES | {"down_memory_bytes": 100 * GIB}) == [outcome]


@pytest.mark.parametrize(
    ("listed", "start"),
    [
        ({"cpus": 4}, 0),
        ({"gpus": 2}, 0),
        ({"cpus": 4, "pending_reason": "Dependency", "dependency": "afterok:0"}, 1),
        ({"cpus": 4, "pending_reason": "BeginTime", "eligible": NOW + 2 * HOUR}, 2),
    ],
)
def test_a_queued_job_may_spread_its_memory_over_more_nodes_than_slurm_lists(listed, start):
    assert outcomes([running("0"), waiting("1", nodes=1, **memory(150), **listed)], FOUR_NODES) == [start]


def test_a_job_spreads_only_if_no_partition_has_a_node_for_it():
    jobs = [running("0", 4, hours=3, queue="big"), waiting("1", 4, nodes=1, queue="small,big", **memory(150))]
    assert outcomes(jobs, partitions={"small": FOUR_NODES, "big": {"cpus": 4}}) == [3]


def test_a_job_that_is_not_yet_submitted_keeps_to_its_nodes():
    jobs = Submissions.of_records([waiting("1", 4, nodes=1, **memory(150))])
    choices = Choices.of(job_table([{}]), jobs, Cluster(partitions={"main": FOUR_NODES}), {})
    assert "more memory on one node" in choices.never[0]


@pytest.mark.parametrize(("nodes", "outcome"), [(8, 0), (9, "never")])
def test_all_the_memory_of_unequal_nodes_is_listed_as_that_of_the_largest(nodes, outcome):
    job = waiting("1", nodes, nodes=nodes, **memory(100 * nodes))
    (found,) = outcomes([job], FOUR_NODES, sizes={"main": {"nodes": 8, "cpus": 32}})
    assert (found and found.partition(":")[0]) == outcome


def test_whole_nodes_of_unequal_size_do_not_make_a_job_too_large():
    pool = {"cpus": 22, "whole_node_cpus": 6, "queues": ["new"]}
    jobs = [waiting("1", 16, queue="new"), waiting("2", 22), waiting("3", 17, queue="new")]
    found = outcomes(jobs, pool, sizes={"new": {"cpus": 16}})
    assert found == [0, 1, "never: It needs more than its partition's 16 CPUs."]


@pytest.mark.parametrize("asked", [memory(90), {"gpus": 1, "gpu_type": "a100"}])
def test_queues_of_one_partition_may_differ_only_in_their_kind_of_node(asked):
    sizes = {"old": {"node_memory_bytes": 50 * GIB, "gpu_types": {"t4": 4}}}
    pool = FOUR_NODES | GPUS | {"queues": ["old", "new"]}
    assert outcomes([waiting("1", queue="old,new", **asked)], pool, sizes=sizes) == [0]


def test_a_job_in_line_takes_any_gpu_if_the_description_lacks_its_type():
    asked = {"gpus": 4, "gpu_type": "a100-80gb", "pending_reason": "Priority"}
    assert outcomes([waiting("1", **asked), waiting("2", **asked)], GPUS) == [0, 1]


def test_a_job_that_was_moved_to_gpus_of_another_type_takes_those():
    partitions = {name: {"cpus": 4, "gpu_types": {name: 1}} for name in ("a100", "t4")}
    moved = waiting("1", gpus=1, gpu_type="a100", queue="a100", allocated_queue="t4")
    assert outcomes([running("0", hours=3, gpus=1, queue="t4"), moved], partitions=partitions) == [3]


@pytest.mark.parametrize(
    "cluster",
    [
        {"partitions": {"main": FOUR_NODES | {"memory_bytes": float("inf")}}},
        {"priority": {"age_weight": float("inf")}},
    ],
)
def test_memory_and_weights_are_finite(cluster):
    with pytest.raises(ValidationError, match="finite"):
        Cluster.model_validate(cluster)


def test_a_job_waits_for_its_type_of_gpu_and_one_with_no_type_takes_any():
    jobs = [
        running("0", hours=3, gpus=2, allocated_gpu_type="a100"),
        waiting("1", gpus=1, gpu_type="a100"),
        waiting("2", gpus=1, gpu_type="T4"),
        waiting("3", gpus=3),
        waiting("4", gpus=1, gpu_type="t4"),
    ]
    assert outcomes(jobs, GPUS) == [3, 0, 0, 1]
    assert outcomes(jobs, {"cpus": 32, "gpus": 8}) == [0, 0, 0, 0]


def test_gpus_of_a_type_that_is_absent_too_few_or_down():
    jobs = [waiting(str(n), gpus=3, gpu_type=name) for n, name in enumerate(["h100", "a100", "t4", None])]
    assert outcomes(jobs, GPUS | {"down_gpu_types": {"t4": 2}}) == [
        "never: Its partition has no GPU of type h100.",
        "never: It needs more than its partition's 2 GPUs of type a100.",
        *(DOWN, 0),
    ]


@pytest.mark.parametrize("asked", [memory(150), {"gpus": 1, "gpu_type": "h100"}])
def test_a_job_goes_to_the_one_of_its_partitions_that_has_what_it_needs(asked):
    big = {"cpus": 4, "memory_bytes": 200 * GIB, "gpu_types": {"h100": 1}}
    jobs = [running("0", 4, hours=3, queue="big"), waiting("1", queue="small,big", **asked)]
    assert outcomes(jobs, partitions={"small": FOUR_NODES | GPUS, "big": big}) == [3]


def test_a_reservation_takes_its_part_of_the_memory_and_its_jobs_share_that():
    outside = [waiting(str(n), **memory(60)) for n in range(4)]
    inside = [waiting(str(n), reservation="course", **memory(60)) for n in (4, 5)]
    found = outcomes(outside + inside, FOUR_NODES, reservations=[reservation(-1, 6, cpus=8)])
    assert found == [0, 0, 0, 1, 0, 1]


def test_a_reservation_of_a_whole_partition_has_its_types_of_gpu():
    jobs = [waiting(str(n), gpus=2, gpu_type="a100", reservation="course") for n in range(2)]
    assert outcomes(jobs, GPUS, reservations=[reservation(1, 6)]) == [1, 2]


def test_the_components_of_a_heterogeneous_job_need_their_memory_and_gpus_together():
    parts = [waiting("5+0", **memory(60)), waiting("5+1", **memory(60))]
    assert outcomes([*on_each_node(60), *parts], FOUR_NODES) == [3, 3]
    parts = [waiting(f"5+{n}", gpus=2, gpu_type="a100") for n in range(2)]
    assert outcomes(parts, GPUS)[0] == "blocked: Its components do not fit together."


SHARED = {
    "partitions": {"all": {"cpus": 8, "queues": ["short", "tail"]}},
    "sizes": {"all": {"cpus": 8}, "short": {"cpus": 2, "max_seconds": 2 * HOUR}, "tail": {"cpus": 2}},
}


@pytest.mark.parametrize(
    ("queues", "starts"),
    [("short", [0, 1, 2]), ("short,tail", [0, 0, 1]), ("short,all", [0, 0, 0]), ("all,short", [0, 0, 0])],
)
def test_a_queue_with_some_of_a_partitions_nodes_runs_no_more_than_they_hold(queues, starts):
    assert outcomes([waiting(str(n), 2, queue=queues) for n in range(3)], **SHARED) == starts


def test_such_a_queue_has_its_own_size_and_time_limit_and_shares_the_nodes():
    jobs = [running("0", 8, hours=3, queue="all"), waiting("1", queue="short")]
    assert outcomes(
        [*jobs, waiting("2", 3, queue="short"), waiting("3", hours=3, queue="short")], **SHARED
    ) == [
        3,
        "never: It needs more than its partition's 2 CPUs.",
        "never: It asks for more time than its partition allows.",
    ]


@settings(max_examples=15)
@given(odd_columns, odd_columns)
def test_an_odd_job_does_not_stop_the_others(of_running, of_waiting):
    odd = [running("0", **of_running) | {"submit": 0}, waiting("1", **of_waiting) | {"submit": 0}]
    priority = {"age_weight": 10, "fair_share_weight": 10}
    found = outcomes([*odd, waiting("2", 32, **memory(400))], FOUR_NODES | GPUS, priority=priority)
    assert found[-1] >= 0
