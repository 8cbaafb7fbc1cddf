from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from jobcast.simulation.engine import simulate
from jobcast.simulation.plain import simulate_plainly
from jobcast.simulation.workload import (
    IO_SHARES,
    OWNER,
    POLICIES,
    Alternatives,
    Limits,
    Priorities,
    Workload,
    amounts_of,
    job_records,
    partition_records,
)

every_policy = pytest.mark.parametrize("policy", POLICIES.values(), ids=POLICIES)
seeds = st.integers(0, 2**32)


def pool(capacity, **columns):
    count = len(columns["runtime"])
    jobs = job_records(count, **({"estimate": columns["runtime"]} | columns))
    return Workload(jobs, partition_records([(capacity, 0, np.inf)]), Limits.none(count))


def random_priorities(rng):
    owners = np.array([(rng.choice([0.5, 3, 8]), rng.choice([0, 0, 4])) for _ in range(3)], OWNER)
    weights = rng.choice([0, 10, 1000], 2)
    return Priorities(weights[0], rng.choice([600, 3600]), weights[1], rng.choice([300, 86_400]), owners)


def random_workload(seed, constrained=True, most_jobs=40):
    """Times are whole minutes, so that events often coincide."""
    rng = np.random.default_rng(seed)
    count = int(rng.integers(most_jobs - 39, most_jobs))
    further = rng.integers(0, 4)

    def minutes(low, high):
        return 60.0 * rng.integers(low, high, count)

    def sometimes(share, values, otherwise):
        return np.where(rng.random(count) < share * constrained, values, otherwise)

    jobs = job_records(
        count,
        partition=rng.integers(0, rng.integers(1, 4), count),
        cpus=sometimes(0.05, 9, rng.integers(1, 9, count)),
        gpus=rng.choice([0, 0, 0, 1, 2], count),
        io=rng.choice([0, 0, 300, 600, 5000], count),
        estimate=minutes(1, 12),
        request=sometimes(0.7, minutes(1, 20), np.inf),
        release=sometimes(0.05, np.inf, minutes(0, 30)),
        start=sometimes(0.1, minutes(1, 30), np.nan),
        unannounced=rng.integers(0, 2, count),
        runtime=minutes(0, 15),
        resources=rng.choice([0, 0, 1, 3, 5, 6 + 5 * constrained], (count, further)),
        priority=rng.choice([0, 0, 0, 5, 400], count),
        since=sometimes(0.2, minutes(-20, 20), np.inf),
        owner=rng.integers(0, 3, count),
    )
    sizes = [(8, 2, np.inf), (8, 4, np.inf), (8, 2, 2400 if constrained else np.inf)]
    partitions = partition_records(sizes, rng.choice([6, 11, np.inf], (3, further)))
    priorities = random_priorities(rng) if rng.random() < 0.6 else None
    if not constrained:
        return Workload(jobs, partitions, Limits.none(count), priorities=priorities)
    ids = np.column_stack([rng.integers(0, 2, count), rng.integers(2, 4, count)])
    amounts = np.column_stack([rng.integers(0, 2, count), jobs["cpus"]])
    # Each barrier waits for jobs, and for barriers before it.
    barriers = int(rng.integers(0, 4))
    dependencies = np.concatenate(
        [rng.integers([~n, -n, 0], [-n, count, 2], (rng.integers(1, 4), 3)) for n in range(barriers)]
        + [rng.integers([0, -barriers, 0], [count, count, 2], (count // 5, 3))]
        + [rng.integers([0, ~n, 0], [count, -n, 2], (count // 8, 3)) for n in range(barriers)]
    )
    limits = Limits(np.array([1.0, 3, 7, 20]), ids, amounts)
    if rng.random() < 0.5:  # As in arrays, neighbours meet the same limits.
        limits = limits.take(np.arange(count) // 6)
    workload = Workload(jobs, partitions, limits, dependencies, rng.choice([-np.inf, 600]), None, priorities)
    if rng.random() < 0.4:
        return workload
    rows, others = np.sort(rng.integers(0, count, count)), rng.integers(0, count, count)
    elsewhere = job_records(
        count, jobs["resources"][others], partition=rng.integers(0, 3, count), cpus=jobs["cpus"][others]
    )
    return replace(workload, alternatives=Alternatives(rows, elsewhere, limits.take(others)))


def two_pools(choices, **columns):
    """Of 4 CPUs each. Every job has the list of those that it may run in."""
    owners = np.repeat(np.arange(len(choices)), [len(own) for own in choices])
    columns = {name: np.array(values)[owners] for name, values in columns.items()}
    jobs = job_records(len(owners), partition=np.concatenate(choices), estimate=columns["runtime"], **columns)
    partitions = partition_records([(4, 0, np.inf)] * 2)
    return replace(Workload.of_choices(jobs, partitions, Limits.none(len(owners)), owners), begin=0.0)


@every_policy
@settings(max_examples=250)
@given(seeds, st.booleans())
def test_the_compiled_simulator_equals_its_plain_twin(policy, seed, constrained):
    workload = random_workload(seed, constrained)
    np.testing.assert_array_equal(simulate(workload, policy), simulate_plainly(workload, policy))


@settings(max_examples=250)
@given(seeds, st.sampled_from([45, 60, 200]), st.sampled_from([0, 120, 500]))
def test_they_are_equal_when_soft_limits_are_often_given_back(seed, poll_seconds, max_delay_seconds):
    workload = random_workload(seed)
    policy = replace(POLICIES["soft-limits"], poll_seconds=poll_seconds, max_delay_seconds=max_delay_seconds)
    np.testing.assert_array_equal(simulate(workload, policy), simulate_plainly(workload, policy))


@settings(max_examples=5)
@given(seeds, st.booleans())
def test_they_are_also_equal_on_a_queue_so_long_that_it_is_ranked_less_often(seed, constrained):
    workload = random_workload(seed, constrained, most_jobs=150)
    workload = replace(workload, priorities=random_priorities(np.random.default_rng(seed)))
    policy = POLICIES["easy"]
    np.testing.assert_array_equal(simulate(workload, policy), simulate_plainly(workload, policy))


@every_policy
@given(seeds)
def test_waiting_for_a_barrier_is_waiting_for_all_that_it_waits_for(policy, seed):
    workload = random_workload(seed)
    awaited = {}
    for follower, leader, at_end in workload.dependencies.tolist():
        awaited.setdefault(follower, []).extend(awaited[leader] if leader < 0 else [(leader, at_end)])
    links = [(job, *event) for job, events in awaited.items() if job >= 0 for event in events]
    direct = replace(workload, dependencies=np.array(links, dtype=np.int64).reshape(-1, 3))
    np.testing.assert_array_equal(simulate(workload, policy), simulate(direct, policy))


@every_policy
@given(seeds)
def test_every_job_starts_and_nothing_is_overdrawn(policy, seed):
    workload = random_workload(seed, constrained=False)
    jobs, starts = workload.jobs, simulate(workload, policy)
    assert (starts >= jobs["release"]).all()
    for time in starts:
        running = jobs[(starts <= time) & (time < starts + jobs["runtime"])]
        for number, has in enumerate(amounts_of(workload.partitions)):
            assert (amounts_of(running[running["partition"] == number]).sum(axis=0) <= has).all()
        assert not policy.counts_io or np.minimum(running["io"], IO_SHARES).sum() <= IO_SHARES


@every_policy
@given(seeds)
def test_futures_in_one_call_do_not_touch_each_other(policy, seed):
    workload = random_workload(seed)
    runtimes, releases = 60.0 * np.random.default_rng(seed).integers(0, 15, (2, 3, len(workload.jobs)))
    for future, starts in enumerate(simulate(workload, policy, runtimes, releases)):
        jobs = workload.jobs.copy()
        jobs["runtime"], jobs["release"] = runtimes[future], releases[future]
        np.testing.assert_array_equal(starts, simulate(replace(workload, jobs=jobs), policy))


@given(seeds)
def test_with_true_estimates_conservative_delays_no_job_for_a_later_one(seed):
    rng = np.random.default_rng(seed)
    columns = {"cpus": rng.integers(1, 9, 25), "runtime": rng.uniform(1, 100, 25), "release": np.arange(25.0)}
    everything = simulate(pool(8, **columns), POLICIES["conservative"])
    first = simulate(
        pool(8, **{name: values[:12] for name, values in columns.items()}), POLICIES["conservative"]
    )
    np.testing.assert_array_equal(everything[:12], first)


@pytest.mark.parametrize(
    ("policy", "starts"),
    [
        ("fcfs", [0, 100, 200, 300, 300]),
        ("easy", [0, 100, 260, 10, 360]),
        ("sjbf", [0, 100, 330, 80, 10]),
        ("conservative", [0, 100, 200, 300, 10]),
    ],
)
def test_a_schedule_worked_by_hand(policy, starts):
    workload = pool(
        4, cpus=[3, 3, 4, 1, 1], runtime=[100, 100, 100, 250, 70], release=10.0 * (np.arange(5) > 0)
    )
    workload = replace(workload, begin=10.0)
    workload.jobs["start"][0] = 0
    assert simulate(workload, POLICIES[policy]).tolist() == starts


def test_a_stream_of_small_io_jobs_does_not_starve_a_heavy_one():
    release = np.array([0, 1, *range(5, 1000, 5)])
    io = np.where(release == 1, 900, 300)
    starts = simulate(pool(100, io=io, runtime=np.full(len(io), 10), release=release), POLICIES["io-aware"])
    assert starts[1] == 10


@pytest.mark.parametrize(("request_seconds", "start"), [(10_000, 200), (250, 1_100)])
def test_an_outlived_estimate_grows_but_not_past_the_request(request_seconds, start):
    """The last job may run beside the first only if that one is expected to last until 400."""
    workload = pool(
        2,
        cpus=[1, 2, 1],
        runtime=[1000, 100, 200],
        estimate=[100, 100, 200],
        request=[request_seconds, 100, 200],
        release=[0, 1, 200],
    )
    assert simulate(workload, POLICIES["easy"])[2] == start


@every_policy
def test_a_job_larger_than_the_machine_never_starts_and_blocks_nothing(policy):
    starts = simulate(pool(4, cpus=[5, 4], runtime=[10, 10]), policy)
    np.testing.assert_array_equal(starts, [np.nan, 0])


@pytest.mark.parametrize(("unannounced", "starts"), [(0, [50, 150, 150]), (1, [50, 0, 150])])
def test_nothing_is_kept_free_for_an_unannounced_start(unannounced, starts):
    workload = pool(
        4,
        cpus=[4, 1, 1],
        runtime=[100, 80, 10],
        release=[0, 0, 60],
        start=[50, np.nan, np.nan],
        unannounced=[unannounced, 0, 0],
    )
    assert simulate(workload, POLICIES["easy"]).tolist() == starts


def test_no_jobs():
    assert simulate(pool(4, runtime=[]), POLICIES["easy"]).shape == (0,)


@every_policy
@pytest.mark.parametrize("busy_until", [(100, 30), (30, 100)])
def test_a_job_with_two_partitions_starts_once_in_the_first_to_be_free(policy, busy_until):
    workload = two_pools([[0], [1], [0, 1], [0, 1]], cpus=[4] * 4, runtime=[*busy_until, 500, 10])
    assert simulate(workload, policy).tolist() == [0, 0, 30, 100]


def test_a_job_that_starts_elsewhere_passes_its_promise_to_the_next_in_line():
    """Under the promise to the second job, the last one would start at once and delay the third."""
    workload = two_pools([[0], [0, 1], [0], [0]], cpus=[2, 3, 4, 1], runtime=[100, 50, 10, 900])
    assert simulate(workload, POLICIES["easy"]).tolist() == [0, 0, 100, 110]


def test_the_jobs_that_are_taken_keep_their_own_partitions():
    workload = two_pools([[0, 1], [0], [0], [0, 1]], cpus=[4] * 4, runtime=[10] * 4)
    assert simulate(workload.take(np.array([1, 2, 3])), POLICIES["easy"]).tolist() == [0, 10, 0]
    assert simulate(workload.take(np.array([2, 0, 1])), POLICIES["easy"]).tolist() == [0, 0, 10]
