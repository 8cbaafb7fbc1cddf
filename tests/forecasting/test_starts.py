import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from jobcast.forecasting.room import Room
from jobcast.forecasting.starts import QueueStarts, Waits, start_quantiles
from jobcast.forecasting.summary import job_forecasts
from jobcast.jobs import Submissions, column_array
from jobcast.prediction import LEVELS
from jobcast.settings.forecast import Cluster
from jobcast.units import iso
from support.queues import HOUR, NOW, between, futures_of, running, site_of, waiting

GB = 1e9


def new(job_id, cpus=1, hours=1, **columns):
    return waiting(job_id, cpus, hours, submit=NOW - 1) | columns


def cluster_of(partition=None, **parts):
    return {"partitions": {"main": {"cpus": 4} | (partition or {})}} | parts


def reservation(first_hour, last_hour, **fields):
    return {
        "name": "work",
        "start": iso(NOW + first_hour * HOUR),
        "end": iso(NOW + last_hour * HOUR),
    } | fields


def ranges(jobs, waits, cluster=None, **options):
    """For each waiting job that has them, the p10, p50 and p90 of the hours until it starts."""
    now, futures = futures_of(site_of(jobs, cluster, futures=20), waits=waits, **options)
    return {
        job.job_id: [round((moment - NOW) / HOUR, 2) for _, moment in job.start]
        for job in job_forecasts(now.queue, futures)
        if job.status == "waiting"
    }


def medians(*arguments, **options):
    return {job_id: hours[1] for job_id, hours in ranges(*arguments, **options).items()}


def test_a_start_is_the_champions_whether_the_simulator_expects_it_sooner_or_later():
    jobs = [running("0", 3, hours=2), new("1", 4, hours=9), new("2", 2), waiting("3", submit=NOW - HOUR)]
    assert medians(jobs, None) == {"1": 2, "2": 11, "3": 0}
    assert ranges(jobs, {"1": (20, 30), "2": (2, 4), "3": (1, 11)}) == {
        "1": [21, 25, 29],
        "2": [2.2, 3, 3.8],
        "3": [1, 5, 9],
    }


def test_the_io_moves_with_the_start():
    _, futures = futures_of(site_of([new("1")], futures=10), {"1": GB * HOUR}, waits={"1": (5, 5)})
    assert futures.write[:, [30, 330]] == pytest.approx(np.tile([0, GB], (10, 1)))


def test_a_start_still_goes_with_the_runtime_of_the_job_ahead_and_a_sweep_starts_together():
    jobs = [running("0", 4, hours=4), new("1", 4)]
    _, futures = futures_of(site_of(jobs), shortest_share=0.3, waits={"1": (5, 9)})
    assert np.corrcoef(futures.ends[:, 0], futures.starts[:, 1])[0, 1] > 0.95
    jobs = [new("1", user="ada"), new("2", user="ada"), new("3", user="bob")]
    _, futures = futures_of(site_of(jobs), waits=dict.fromkeys("123", (0, 9)))
    correlation = np.corrcoef(futures.starts.T)
    assert correlation[0, 1] > 0.6
    assert abs(correlation[0, 2]) < 0.25


@pytest.mark.parametrize(
    ("others", "cluster", "hours"),
    [
        ([running("0", 3, hours=3)], cluster_of(), 3),
        ([running("0", 3, hours=3, besteffort=1)], cluster_of(), 0),
        ([running("0", 1, hours=3)], cluster_of({"down_cpus": 2}), 3),
        ([running("0", 1, hours=3, gpus=1)], cluster_of({"gpus": 1}), 3),
        ([running("0", hours=3, requested_memory_bytes=7e9)], cluster_of({"memory_bytes": 8e9}), 3),
        ([running("0", hours=3, requested_memory_bytes=5e9)], cluster_of({"memory_bytes": 8e9}), 0),
        ([running("0", hours=3, gpus=1, gpu_type="a")], cluster_of({"gpu_types": {"a": 1, "b": 1}}), 3),
        ([running("0", hours=3, gpus=1, gpu_type="b")], cluster_of({"gpu_types": {"a": 1, "b": 1}}), 0),
        ([running("0", 1, hours=3)], cluster_of(reservations=[reservation(-1, 2, cpus=2)]), 2),
        ([], cluster_of(reservations=[reservation(0.5, 6)]), 6),
        ([], cluster_of(reservations=[reservation(0.5, 6), reservation(6.5, 8)]), 8),
        ([], cluster_of(reservations=[reservation(0.5, 6, cpus=2)]), 0),
        ([], cluster_of(reservations=[reservation(1, 6)]), 0),
        ([running("0", hours=3, user="ada")], cluster_of(limits=[{"per": "user", "jobs": 1}]), 3),
        ([running("0", hours=3, array_id="9")], cluster_of(array_throttles={"9": 1}), 3),
    ],
)
def test_a_champion_that_says_now_is_overruled_only_by_what_stands_in_the_way(others, cluster, hours):
    job = new("1", 2, gpus=1, gpu_type="a", requested_memory_bytes=2e9, user="ada", array_id="9")
    assert medians([*others, job], {}, cluster) == {"1": hours}


def test_a_job_that_seems_to_fit_waits_for_an_end_if_the_scheduler_says_that_it_is_short_of_resources():
    jobs = [running("0", hours=3), running("00", hours=5), new("1", pending_reason="Resources")]
    jobs = [job | {"requested_memory_bytes": 1e9} for job in jobs]
    assert medians(jobs, {}, cluster_of({"memory_bytes": 8e9})) == {"1": 3}


def test_a_job_that_names_two_partitions_needs_room_in_only_one():
    cluster = {"partitions": {"a": {"cpus": 4}, "b": {"cpus": 4}, "tiny": {"cpus": 1}}}
    jobs = [running("a", 4, hours=3, queue="a"), running("b", 4, hours=2, queue="b")]
    assert medians([*jobs, new("1", 2, queue="tiny,a,b")], {}, cluster) == {"1": 2}
    cluster["reservations"] = [reservation(2.5, 9, partition="b")]
    assert medians([*jobs, new("1", 2, queue="tiny,a,b")], {}, cluster) == {"1": 3}


def test_jobs_that_maintenance_holds_up_do_not_all_start_at_its_end():
    cluster = cluster_of(reservations=[reservation(0.5, 6)])
    assert medians([new(job_id, 4, user=job_id) for job_id in "123"], {}, cluster) == {"1": 6, "2": 7, "3": 8}


def test_a_begin_time_a_hold_and_a_reservation_of_its_own_are_not_the_champions_to_move():
    jobs = [
        new("1", eligible=NOW + 2 * HOUR, pending_reason="BeginTime"),
        new("2", pending_reason="JobHeldUser"),
        new("3", reservation="work"),
    ]
    cluster = cluster_of(reservations=[reservation(4, 6, cpus=1)])
    assert medians(jobs, dict.fromkeys("123", (9, 9)), cluster) == {"1": 2, "3": 4}


@pytest.mark.parametrize("hours", [1, 20])
def test_a_job_that_depends_on_others_follows_their_new_times(hours):
    """The simulator has the first leader start after 9 hours."""
    jobs = [new("0", 4, hours=9), new("1", 4), new("2", 1, dependency="afterok:1")]
    jobs += [new("3", 1, dependency="afterany:1:2"), new("4", 1, hours=5, dependency="after:3")]
    found = medians(jobs, {"0": (40, 40), "1": (hours, hours)})
    assert found == {"0": 40, "1": hours, "2": hours + 1, "3": hours + 2, "4": hours + 2}


def test_a_job_whose_leader_ends_sooner_still_waits_for_room():
    jobs = [running("0", hours=9), new("1", 3, hours=5), new("2", 3), new("3", 4, dependency="afterok:2")]
    assert medians(jobs, {"1": (20, 20)}) == {"1": 20, "2": 0, "3": 9}


def test_a_dependency_in_a_circle_gets_no_time_and_costs_the_others_nothing():
    jobs = [new("1", dependency="afterok:2:3"), new("2", dependency="afterok:1:3"), new("3")]
    assert medians(jobs, {"3": (2, 2)}) == {"3": 2}


@pytest.mark.parametrize("family", ["no_wait", "last_wait"])
def test_a_baseline_is_believed_only_where_it_is_later_than_the_simulator(family):
    jobs = [running("0", 2, hours=3), new("1", 4), new("2", 2, hours=5), new("3")]
    assert medians(jobs, {"3": (7, 7)}, family=family) == {"1": 3, "2": 4, "3": 7}


@pytest.mark.parametrize(("users", "queue"), [(1, "a"), (100, "a"), (100, "a,b")])
def test_a_long_queue_takes_the_time_that_its_work_needs_whatever_the_champion_has_seen(users, queue):
    jobs = [new(str(n), user=f"user{n % users}", queue=queue) for n in range(400)]
    cluster = {"partitions": {name: {"cpus": 4 // len(queue.split(","))} for name in "ab"}}
    written, waits = ({job["job_id"]: each for job in jobs} for each in (GB * HOUR, (0, 2)))
    _, futures = futures_of(site_of(jobs, cluster, futures=10), written, waits=waits)
    assert futures.starts.max(axis=1) == pytest.approx(NOW + 99 * HOUR, abs=HOUR)
    assert futures.write[:, 4 * 60 :].max() == pytest.approx(4 * GB)


def test_one_jobs_start_needs_only_the_waits_that_decide_it():
    jobs = [running("0", 2), new("1"), new("2", dependency="afterok:0:1"), new("3")]
    now, alone = futures_of(site_of(jobs, futures=10))
    rule, wanted = QueueStarts(now, alone.snapshot, alone.ends - alone.starts, alone.starts), np.array([2])
    assert rule.deciding(wanted).tolist() == [1]
    waits = Waits("queue_state", np.array([NOW]), between([5 * HOUR], 5 * HOUR))
    assert (rule.joined(np.array([1]), waits, np.random.default_rng(0), wanted)[:, 2] == NOW + 6 * HOUR).all()


@settings(max_examples=15, deadline=None)
@given(
    st.lists(st.tuples(st.integers(1, 2), st.integers(1, 9)), max_size=2),
    st.tuples(st.integers(1, 4), st.integers(1, 4)),
    st.tuples(st.integers(-2, 8), st.integers(1, 4), st.sampled_from([None, 1, 3])),
    st.integers(0, 12),
)
def test_a_job_gets_the_same_start_in_the_queue_as_before_it_is_submitted(others, size, reserved, longest):
    opens, hours, cpus = reserved
    cluster = cluster_of(reservations=[reservation(opens, opens + hours, cpus=cpus)])
    jobs = [running(f"r{n}", *each) for n, each in enumerate(others)]
    now, futures = futures_of(
        site_of([*jobs, new("1", *size)], cluster, futures=20), waits={"1": (0, longest)}
    )
    queue, started = Submissions.of_table(now.queue), np.isfinite(column_array(now.queue, "start"))
    room = Room(Cluster.model_validate(cluster), NOW, queue.take(started), futures.ends[:, started])
    waits = Waits("queue_state", np.array([NOW - 1]), between([0], longest * HOUR))
    (before,) = start_quantiles(waits, queue.take(~started), room)[:, np.isin(LEVELS, [0.1, 0.5, 0.9])]
    assert [moment for _, moment in job_forecasts(now.queue, futures)[-1].start] == pytest.approx(
        before, abs=1
    )
