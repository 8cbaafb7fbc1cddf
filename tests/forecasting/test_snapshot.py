import pytest
from pydantic import ValidationError

from jobcast.forecasting.summary import job_forecasts
from jobcast.jobs import job_table
from jobcast.settings.forecast import Cluster
from jobcast.simulation.cluster import peak_cpus
from jobcast.simulation.dependencies import conditions
from jobcast.units import iso
from support.queues import DAY, HOUR, NOW, finished, futures_of, running, site_of, waiting


def outcomes(jobs, partition=None, **cluster):
    """For each waiting job, the hours until it starts, or else its status and reason."""
    cluster = {"partitions": {"main": {"cpus": 4} | (partition or {})}} | cluster
    now, futures = futures_of(site_of(jobs, cluster, futures=10))
    return [
        (job.start.p50 - NOW) / HOUR if job.start else f"{job.status}: {job.reason}"
        for job in sorted(job_forecasts(now.queue, futures), key=lambda job: job.job_id)
        if job.status != "running"
    ]


def reservation(first_hour, last_hour, **fields):
    return {
        "name": "course",
        "start": iso(NOW + first_hour * HOUR),
        "end": iso(NOW + last_hour * HOUR),
    } | fields


def test_the_schedulers_priority_comes_before_the_order_of_submission():
    jobs = [waiting("1", 4, priority=5), waiting("2", 4, priority=9), waiting("3", 4, priority=7)]
    assert outcomes(jobs) == [2, 0, 1]


def test_each_partition_has_its_own_capacity_and_its_own_head():
    partitions = {"big": {"cpus": 8, "queues": ["long"]}, "small": {"cpus": 2}}
    jobs = [
        running("0", 8, hours=3, queue="big"),
        waiting("1", 8, queue="long"),
        waiting("2", 2, hours=9, queue="gone,small"),
        waiting("3", 2, queue="small"),
        waiting("4", 3, queue="small"),
        waiting("5", 1, queue="gone"),
        running("6", 64, queue="gone"),
    ]
    assert outcomes(jobs, partitions=partitions) == [
        *(3, 0, 9),
        "never: It needs more than the 2 CPUs that there are.",
        "blocked: Its queue is not in the cluster's description.",
    ]


def test_whole_nodes():
    jobs = [waiting("1"), waiting("2"), waiting("3", 1, nodes=2)]
    assert outcomes(jobs) == [0, 0, 0]
    assert outcomes(jobs, {"whole_node_cpus": 2}) == [0, 0, 1]


def test_gpus_count_only_where_the_partition_says_how_many_it_has():
    jobs = [waiting("1", gpus=2), waiting("2", gpus=1), waiting("3"), waiting("4", gpus=3)]
    assert outcomes(jobs) == [0, 0, 0, 0]
    assert outcomes(jobs, {"gpus": 2}) == [0, 1, 0, "never: It needs more than the 2 GPUs that there are."]


def test_down_nodes_shrink_the_partition():
    jobs = [waiting("1", 4), waiting("2", 2), waiting("3", 2)]
    assert outcomes(jobs, {"down_cpus": 2}) == ["blocked: It needs nodes that are down.", 0, 1]


def test_a_job_over_its_partitions_time_limit_never_starts():
    found = outcomes([waiting("1", 4, hours=3), waiting("2", 4)], {"max_seconds": 2 * HOUR})
    assert found == ["never: It asks for more time than its partition allows.", 0]


@pytest.mark.parametrize(
    ("said", "outcome"),
    [
        ("Priority", 0),
        ("Resources", 0),
        ("Not Running: Insufficient amount of resource: ncpus", 0),
        ("JobHeldUser", "blocked: It is held (JobHeldUser)."),
        ("Licenses", "blocked: The scheduler says: Licenses."),
        ("QOSMaxJobsPerUserLimit", "blocked: The scheduler says: QOSMaxJobsPerUserLimit."),
        ("BeginTime", "blocked: The scheduler says: BeginTime."),
        ("Dependency", "blocked: The scheduler says: Dependency."),
        ("DependencyNeverSatisfied", "never: Its dependency can never be met."),
    ],
)
def test_a_reason_that_is_not_modelled_is_passed_on_and_blocks_nothing(said, outcome):
    found = outcomes([waiting("1", 4, pending_reason=said), waiting("2", 4)])
    assert found == [outcome, 1 if outcome == 0 else 0]


def test_a_begin_time_is_kept():
    assert outcomes([waiting("1", pending_reason="BeginTime", eligible=NOW + 5 * HOUR)]) == [5]


def test_dependencies():
    jobs = [
        finished("90", 3 * HOUR, state="failed"),
        finished("91", 3 * HOUR),
        running("0", hours=2),
        waiting("1", dependency="afterok:0(unfulfilled)", pending_reason="Dependency"),
        waiting("2", dependency="after:1"),
        waiting("3", dependency="afterany:1:90,afterok:91"),
        waiting("4", dependency="afterok:90"),
        waiting("5", dependency="afterany:4"),
        waiting("6", dependency="afternotok:0"),
    ]
    assert outcomes(jobs) == [
        *(2, 2, 3),
        "never: It needs job 90 to succeed, and that job did not.",
        "blocked: It waits for job 4, which cannot start.",
        "blocked: It has a kind of dependency that cannot be forecast.",
    ]


def test_jobs_that_wait_for_each_other_get_no_time():
    found = outcomes([waiting("1", dependency="afterany:2"), waiting("2", dependency="afterany:1")])
    assert found == [f"blocked: It waits for job {other}, which cannot start." for other in (2, 1)]


def test_dependencies_on_arrays_and_singletons():
    tasks = [waiting(f"1_{n}", hours=n, array_id="1", array_index=n) for n in (1, 2)]
    paired = waiting("3_1", array_id="3", array_index=1, dependency="aftercorr:1")
    assert outcomes([*tasks, waiting("2", dependency="afterok:1_*"), paired]) == [0, 0, 2, 1]
    line = [waiting(str(n), user="ada", name="step", dependency="singleton") for n in range(3)]
    assert outcomes(line) == [0, 1, 2]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("afterok:12.head@head.site:13[].head", [("afterok", "12"), ("afterok", "13")]),
        ("done(12) && started(13[2])", [("afterok", "12"), ("after", "13[2]")]),
        ("12,13", [("afterany", "12"), ("afterany", "13")]),
        ("beforeok:14.head", []),
        ("afterok:1?afterok:2", None),
        ("done(1) || done(2)", None),
        ("done(prepare)", None),
        ("after:5+10", None),
    ],
)
def test_each_schedulers_way_of_writing_a_dependency(text, expected):
    assert conditions(text) == expected


def test_an_array_throttle_is_given_or_read_from_the_tasks_that_run():
    tasks = [waiting(f"1_{n}", array_id="1") for n in range(3)]
    assert outcomes([*tasks, waiting("2")], array_throttles={"1": 2}) == [0, 0, 1, 0]
    held_back = [task | {"pending_reason": "JobArrayTaskLimit"} for task in tasks]
    assert outcomes([running("1_9", array_id="1"), *held_back]) == [1, 2, 3]


def test_running_limits_hold_back_only_their_own_jobs():
    jobs = [
        running("0", user="ada"),
        waiting("1", user="ada", pending_reason="AssocMaxJobsLimit"),
        waiting("2", user="bob"),
    ]
    assert outcomes(jobs, limits=[{"per": "user", "jobs": 1}]) == [1, 0]
    jobs = [
        waiting(str(n), cpus, qos=qos) for n, (cpus, qos) in enumerate([(1, "low"), (2, "low"), (3, "low")])
    ]
    found = outcomes([*jobs, waiting("3", 3, qos="high")], limits=[{"per": "qos", "qos": "low", "cpus": 2}])
    assert found == [0, 1, "never: It asks for more than a running limit allows.", 0]


def test_a_job_does_not_run_into_maintenance():
    jobs = [
        waiting("1", hours=3, pending_reason="ReqNodeNotAvail, Reserved for maintenance"),
        waiting("2", hours=2),
    ]
    assert outcomes(jobs, reservations=[reservation(2, 6)]) == [6, 0]
    assert outcomes(jobs, reservations=[reservation(-1, 6)]) == [6, 6]


def test_jobs_of_a_reservation_run_in_it_and_others_beside_it():
    jobs = [
        waiting("1", 3, reservation="course", pending_reason="Reservation"),
        waiting("2", 1, hours=9, reservation="course"),
        waiting("3", 2, hours=3),
        waiting("4", 1, hours=3),
        waiting("5", reservation="other"),
    ]
    assert outcomes(jobs, reservations=[reservation(2, 6, cpus=3)]) == [
        *(2, "blocked: It may not fit in its reservation.", 6, 0),
        "blocked: It waits for a reservation whose times are not known.",
    ]


@pytest.mark.parametrize("wrong", [reservation(2, 1), reservation(1, 2, partition="gone")])
def test_a_reservation_that_makes_no_sense_is_refused(wrong):
    with pytest.raises(ValidationError, match="course"):
        Cluster(reservations=[wrong])


def test_the_past_knows_nothing_of_todays_holds_and_down_nodes():
    later = finished("9", -DAY)
    assert outcomes([waiting("1", 4, pending_reason="JobHeldUser"), later], {"down_cpus": 2}) == [0]


def test_capacity_from_the_log_is_the_most_in_use_at_once():
    jobs = [finished("1", 5 * HOUR, cpus=6), finished("2", 4 * HOUR, cpus=5), finished("3", 4 * HOUR, cpus=2)]
    assert peak_cpus(job_table(jobs)) == 7
    assert peak_cpus(job_table([*jobs, waiting("4", 9)])) == 9
    assert peak_cpus(job_table([finished("1", HOUR, cpus=None, nodes=3)])) == 3
