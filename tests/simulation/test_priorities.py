import numpy as np
import pytest

from jobcast.forecasting.snapshot import take_snapshot
from jobcast.jobs import job_table
from jobcast.simulation.priorities import opening_order
from support.outcomes import outcomes, snapshot_of
from support.queues import DAY, HOUR, NOW, finished, running, waiting

AGE = {"age_weight": 1000, "max_age_seconds": 10 * HOUR}
FAIR = {"fair_share_weight": 1000, "half_life_seconds": DAY}


def turns(*users, **columns):
    return [waiting(str(n), 4, user=user, **columns) for n, user in enumerate(users)]


@pytest.mark.parametrize(("busy_hours", "starts"), [(1, [1, 2]), (3, [4, 3])])
def test_a_job_that_still_ages_overtakes_one_that_is_as_old_as_counts(busy_hours, starts):
    jobs = [waiting("1", 4, priority=5000, submit=NOW - DAY), waiting("2", 4, priority=4800)]
    assert outcomes([running("0", 4, busy_hours), *jobs], priority=AGE) == starts


def test_a_job_does_not_age_while_it_waits_for_another():
    jobs = [waiting("1", 4, priority=5200, dependency="afterok:0"), waiting("2", 4, priority=5000)]
    assert outcomes([running("0", 4, hours=3), *jobs], priority=AGE) == [4, 3]


def test_users_take_turns_as_they_run():
    jobs = turns("ada", "ada", "bob", "bob", priority=7000)
    assert outcomes(jobs) == [0, 1, 2, 3]
    assert outcomes(jobs, priority=FAIR) == [0, 2, 1, 3]


def test_the_live_priorities_come_first_whatever_the_factors():
    jobs = [waiting("1", 4, user="ada", priority=10), waiting("2", 4, user="bob", priority=11)]
    shares = [{"user": "ada", "factor": 1}, {"user": "bob", "factor": 0, "share": 0}]
    assert outcomes(jobs, priority=FAIR | AGE | {"fair_shares": shares}) == [1, 0]


def test_the_larger_share_runs_more_before_its_turn_is_over():
    shares = [{"user": "ada", "share": 0.7}, {"user": "bob", "share": 0.2}]
    found = outcomes(turns("bob", "bob", "ada", "ada", "ada"), priority=FAIR | {"fair_shares": shares})
    assert found == [0, 4, 1, 2, 3]


def test_the_jobs_of_an_account_that_is_listed_share_its_usage():
    jobs = [*turns("ada", "bob", account="lab"), waiting("2", 4, user="cy")]
    assert outcomes(jobs, priority=FAIR) == [0, 1, 2]
    assert outcomes(jobs, priority=FAIR | {"fair_shares": [{"account": "lab"}]}) == [0, 2, 1]


@pytest.mark.parametrize("half_life_seconds", [DAY, 0])
def test_with_no_live_priority_the_past_usage_decides(half_life_seconds):
    jobs = [finished("9", 20 * HOUR, hours=10, cpus=4, user="ada"), *turns("ada", "bob")]
    assert outcomes(jobs, priority=FAIR | {"half_life_seconds": half_life_seconds}) == [1, 0]


def test_a_past_moment_knows_nothing_of_todays_factors():
    priority = FAIR | {"fair_shares": [{"user": "ada", "factor": 0.1}]}
    assert outcomes(turns("ada", "bob"), priority=priority) == [1, 0]
    assert outcomes([*turns("ada", "bob"), finished("9", -DAY)], priority=priority) == [0, 1]


def test_a_job_not_yet_submitted_gets_a_priority_like_its_owners():
    queue = [
        waiting("1", user="ada", priority=9000, submit=NOW - HOUR),
        waiting("2", user="bob", priority=5000, submit=NOW - HOUR),
        waiting("3", user="cy", priority=1000, submit=NOW - HOUR),
        waiting("4", user="ada", priority=0, pending_reason="JobHeldUser"),
    ]
    now, _ = snapshot_of(queue, priority=AGE)
    later = job_table(
        [waiting(user, user=user, submit=NOW + 60, priority=1e6) for user in ("cy", "new", "ada")]
    )
    workload = take_snapshot(now, later, np.ones(7), np.zeros(7)).workload
    ids = np.array([*now.queue["job_id"], *later["job_id"]])
    assert ids[opening_order(workload)].tolist() == ["1", "ada", "2", "new", "3", "cy", "4"]
