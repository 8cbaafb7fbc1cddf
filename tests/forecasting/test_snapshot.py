import pytest
from pydantic import ValidationError

from jobcast.forecasting.summary import job_forecasts
from jobcast.jobs import job_table
from jobcast.settings.forecast import Cluster
from jobcast.simulation.cluster import peak_cpus
from jobcast.simulation.dependencies import conditions
from support.outcomes import outcomes, reservation
from support.queues import DAY, HOUR, NOW, finished, futures_of, running, site_of, waiting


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
        "never: It needs more than its partition's 2 CPUs.",
        "blocked: Its queue is not in the cluster's description.",
    ]


def test_whole_nodes():
    jobs = [waiting("1"), waiting("2"), waiting("3", 1, nodes=2)]
    assert outcomes(jobs) == [0, 0, 0]
    assert outcomes(jobs, {"whole_node_cpus": 2}) == [0, 0, 1]


def test_gpus_count_only_where_the_partition_says_how_many_it_has():
    jobs = [waiting("1", gpus=2), waiting("2", gpus=1), waiting("3"), waiting("4", gpus=3)]
    assert outcomes(jobs) == [0, 0, 0, 0]
    assert outcomes(jobs, {"gpus": 2}) == [0, 1, 0, "never: It needs more than its partition's 2 GPUs."]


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
        ("Not Running: Job would break strict sorted order", 0),
        ("Not Running: No available resources on nodes", 0),
        ("ReqNodeNotAvail, May be reserved for other job", 0),
        ("Can Never Run: Not enough nodes", "blocked: The scheduler says: Can Never Run: Not enough nodes."),
        ("PartitionTimeLimit", "blocked: The scheduler says: PartitionTimeLimit."),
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


def array(array_id, tasks, **columns):
    return [waiting(f"{array_id}_{n}", array_id=array_id, array_index=n, **columns) for n in range(tasks)]


@pytest.mark.parametrize(
    ("dependency", "last_start"),
    [
        ("afterok:1_*", 2),
        ("afterany:1", 2),
        ("after:1", 1),
        ("aftercorr:1", 2),
        ("afterok:" + ":".join(f"1_{n}" for n in range(100)), 2),
        ("afterok:1," * 100, 2),
        ("singleton", 101),
    ],
    ids=lambda value: str(value)[:20],
)
def test_an_array_waits_for_another_by_a_few_links_for_each_task(dependency, last_start):
    jobs = array("1", 100, cpus=2) + array("2", 100, dependency=dependency)
    jobs[0]["eligible"] = NOW + HOUR
    _, futures = futures_of(site_of(jobs, {"partitions": {"main": {"cpus": 300}}}, futures=10))
    assert len(futures.snapshot.workload.dependencies) <= 200
    assert futures.starts.max() == NOW + last_start * HOUR


def test_a_job_that_waits_for_an_array_is_told_which_task_cannot_start():
    jobs = [*array("1", 3), waiting("2", dependency="afterok:1:3"), waiting("3")]
    jobs[1]["cpus"] = 99
    assert outcomes(jobs)[3] == "blocked: It waits for job 1_1, which cannot start."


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
    assert found == [0, 1, "never: It asks for more than a limit on running jobs allows.", 0]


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


TWO = {"cpu": {"cpus": 4, "max_seconds": 2 * HOUR}, "big": {"cpus": 8}}
TOO_LONG = "never: It asks for more time than its partition allows."


@pytest.mark.parametrize(("cpu_hours", "big_hours"), [(5, 2), (2, 5)])
def test_a_job_with_two_partitions_starts_in_the_first_to_be_free(cpu_hours, big_hours):
    busy = [running("0", 4, cpu_hours, queue="cpu"), running("1", 8, big_hours, queue="big")]
    assert outcomes([*busy, waiting("2", 4, queue="cpu,big")], partitions=TWO) == [2]


@pytest.mark.parametrize(
    ("asked", "outcome"),
    [
        ({"cpus": 6}, 3),
        ({"hours": 4, "pending_reason": "Resources"}, 3),
        ({"hours": 4, "pending_reason": "PartitionTimeLimit"}, 3),
        ({"cpus": 9}, "never: It needs more than its partition's 4 CPUs."),
    ],
)
def test_a_job_never_starts_only_if_none_of_its_partitions_can_take_it(asked, outcome):
    jobs = [running("0", 8, hours=3, queue="big"), waiting("1", queue="cpu,big", **asked)]
    assert outcomes(jobs, partitions=TWO) == [outcome]


@pytest.mark.parametrize(("asked", "start"), [({"cpus": 2}, 0), ({"cpus": 3}, 3), ({"hours": 4}, 3)])
def test_a_small_partition_inside_an_idle_pool_takes_only_what_fits_in_it(asked, start):
    partitions = {"cpu": {"cpus": 4, "queues": ["short"]}, "big": {"cpus": 8}}
    sizes = {"short": {"cpus": 2, "max_seconds": 2 * HOUR}}
    jobs = [running("0", 8, hours=3, queue="big"), waiting("1", queue="short,big", **asked)]
    assert outcomes(jobs, partitions=partitions, sizes=sizes) == [start]


def test_a_job_is_only_blocked_if_the_partition_that_could_take_it_is_down():
    partitions = TWO | {"big": {"cpus": 8, "down_cpus": 4}}
    found = outcomes([waiting("1", 6, queue="cpu,big")], partitions=partitions)
    assert found == ["blocked: It needs nodes that are down."]


def test_a_limit_on_one_queue_sends_a_job_to_its_other():
    jobs = [waiting(str(n), queue="cpu,big") for n in range(3)]
    limits = [{"per": "queue", "jobs": 1}]
    assert outcomes(jobs, partitions=TWO, limits=limits) == [0, 0, 1]


def test_a_job_that_waits_for_one_with_two_partitions_follows_it_wherever_it_ran():
    jobs = [
        running("0", 4, hours=9, queue="cpu"),
        waiting("1", 4, hours=2, queue="cpu,big"),
        waiting("2", queue="cpu,big", dependency="afterok:1"),
    ]
    assert outcomes(jobs, partitions=TWO, reservations=[reservation(20, 21)]) == [0, 2]


def test_jobs_are_in_the_partition_that_they_got_or_were_moved_to():
    jobs = [
        running("0", 8, hours=3, queue="cpu,big", allocated_queue="big"),
        waiting("1", 4, queue="cpu"),
        waiting("2", 4, queue="cpu", allocated_queue="big"),
    ]
    assert outcomes(jobs, partitions=TWO) == [0, 3]


def test_a_qos_or_the_schedulers_word_exempts_a_job_from_the_partitions_time_limit():
    def outcome(**columns):
        job = waiting("1", hours=3, **columns)
        return outcomes([job], {"max_seconds": 2 * HOUR}, qos_over_max_seconds=["long"])[0]

    assert outcome(qos="long") == 0
    assert outcome(qos="normal") == TOO_LONG
    assert outcome(pending_reason="Priority") == 0
    assert outcome(pending_reason="None") == TOO_LONG
    assert outcome(limit_seconds=2 * HOUR) == 0


def test_a_running_job_over_its_partitions_time_limit_goes_on():
    assert outcomes([running("0", 4, hours=5), waiting("1")], {"max_seconds": 2 * HOUR}) == [5]


def test_the_scheduler_backfills_by_the_limit_in_force():
    ahead = [running("0", 3, hours=2), waiting("1", 4)]
    assert outcomes([*ahead, waiting("2")]) == [2, 0]
    assert outcomes([*ahead, waiting("2", limit_seconds=10 * HOUR)]) == [2, 3]


def test_a_job_that_was_suspended_ends_that_much_later():
    now, futures = futures_of(site_of([running("0", hours=2, suspended_seconds=HOUR / 2)], futures=10))
    (job,) = job_forecasts(now.queue, futures)
    assert job.start.p50 == NOW - HOUR
    assert job.end.p50 == NOW + 2.5 * HOUR


def test_a_job_waits_for_maintenance_of_some_nodes_if_the_scheduler_says_so():
    said = {"pending_reason": "ReqNodeNotAvail, Reserved for maintenance"}
    jobs = [waiting("1", hours=3, **said), waiting("2", hours=3)]
    assert outcomes(jobs, reservations=[reservation(2, 6, cpus=2), reservation(8, 9, cpus=1)]) == [6, 0]
    assert outcomes(jobs)[0] == "blocked: The scheduler says: ReqNodeNotAvail, Reserved for maintenance."


def test_the_components_of_a_heterogeneous_job_start_together():
    jobs = [running("0", 2, hours=3), waiting("5+0", 1), waiting("5+1", 2, hours=2)]
    later = [waiting("6", 2, hours=4), waiting("7", dependency="afterok:5")]
    assert outcomes([*jobs, *later]) == [3, 3, 5, 5]
    now, futures = futures_of(site_of(jobs, futures=10))
    assert [job.cpus for job in job_forecasts(now.queue, futures)] == [2, 1, 2]


def test_components_in_different_partitions_start_with_the_last():
    jobs = [running("0", 8, hours=3, queue="big"), waiting("5+0", queue="cpu"), waiting("5+1", queue="big")]
    assert outcomes(jobs, partitions=TWO) == [3, 3]


def test_a_heterogeneous_job_starts_whole_or_not_at_all():
    held = [waiting("5+0", 4), waiting("5+1", pending_reason="JobHeldUser"), waiting("6", 4)]
    assert outcomes(held, {"cpus": 5}) == [
        "blocked: It waits for job 5+1, which cannot start.",
        "blocked: It is held (JobHeldUser).",
        0,
    ]
    assert outcomes([waiting("5+0", 3), waiting("5+1", 3)]) == [
        "blocked: Its components do not fit together.",
        "blocked: It waits for job 5+0, which cannot start.",
    ]
