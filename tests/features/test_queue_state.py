import numpy as np
import pytest

from jobcast.features.history import History, Queries
from jobcast.features.queue_state.columns import FEATURES
from jobcast.features.queue_state.inputs import queue_figures, unstarted
from jobcast.jobs import Submissions, job_table
from jobcast.targets import GIB, WAIT
from support.sites import queueing_jobs

NOW = 1_700_100_000


def job(submit, start=None, end=None, **columns):
    """Its times count from now."""
    times = {"submit": submit, "start": start, "end": end, "eligible": columns.pop("eligible", None)}
    state = "pending" if start is None else "running" if end is None else "completed"
    usual = {"user": "ada", "cpus": 4, "requested_seconds": 1_000, "state": state}
    return usual | {name: NOW + at for name, at in times.items() if at is not None} | columns


def history_of(*jobs):
    return History(job_table([{"job_id": str(number)} | own for number, own in enumerate(jobs)]))


def figures(history, waited=0, **columns):
    asked = Submissions.of_records([job(-waited, **({"user": "eve"} | columns))])
    found = queue_figures(Queries(asked, np.array([NOW]), np.array([waited])), history)
    return dict(zip(FEATURES, found[0], strict=True))


def test_a_running_job_is_expected_to_end_as_its_users_last_ones_did():
    earlier = [job(-9_000 + 500 * n, -9_000 + 500 * n, -8_700 + 500 * n) for n in range(8)]
    found = figures(history_of(*earlier, job(-100, -100)))
    assert found["start.by_limits"] == 900
    assert found["start.early_ends"] == 200
    assert 200 < found["start.in_turn"] < 250


def test_a_short_job_is_backfilled_where_a_long_one_waits_its_turn():
    history = history_of(job(-900, -900, -800, cpus=8), job(-100, -100), job(-50, cpus=8))
    assert figures(history, requested_seconds=800)["start.in_turn"] == 0
    assert figures(history, requested_seconds=2_000)["start.by_limits"] == 1_900


@pytest.mark.parametrize("scarce", [{"gpus": 2}, {"requested_memory_bytes": 64 * GIB}])
def test_a_job_waits_for_what_is_all_in_use_though_cpus_are_free(scarce):
    history = history_of(job(-900, -900, -800, cpus=64), job(-100, -100, **scarce))
    assert figures(history)["start.by_limits"] == 0
    assert figures(history, **scarce)["start.by_limits"] == 900


def test_rivals_share_a_queue_and_a_type_of_gpu():
    pools = [("cpu", ""), ("cpu,big", ""), ("gpu", "a100"), ("gpu", "v100"), ("gpu", "")]
    history = history_of(*(job(-10, queue=queue, gpu_type=kind) for queue, kind in pools))
    ahead = [figures(history, queue=queue, gpu_type=kind)["queue.jobs_ahead"] for queue, kind in pools]
    assert ahead == [2, 2, 2, 2, 3]
    assert figures(history, queue="new")["queue.jobs_ahead"] == 0


def test_a_waiting_job_has_its_own_place_and_is_not_its_own_rival():
    history = history_of(job(-30), job(-20), job(-20), job(-20), job(-10))
    found = figures(history, waited=20, job_id="2", user="ada")
    assert found["site.jobs_ahead"] == 2
    assert found["site.jobs_behind"] == 2


def test_the_live_queue_is_ranked_by_its_priorities_and_a_new_job_like_its_users_last():
    earlier = [job(-900, -900, -800, user=user, priority=rank) for user, rank in (("ada", 1), ("eve", 50))]
    history = history_of(*earlier, job(-30, priority=10), job(-20, priority=60), job(-10, priority=70))
    assert figures(history)["jobs_ranked_ahead"] == 2


def test_without_priorities_the_user_who_has_used_least_ranks_first():
    history = history_of(
        job(-900, -900, -100), job(-900, -900, -899, user="eve"), job(-30), job(-20, user="new")
    )
    assert figures(history)["jobs_ranked_ahead"] == 1


def test_held_and_dependent_jobs_are_not_yet_waiting():
    kinds = [{"pending_reason": "JobHeldUser"}, {"dependency": "afterok:7"}, {"pending_reason": "Priority"}]
    history = history_of(*(job(-30, **kind) for kind in kinds), job(-30, dependency="afterok:8", eligible=-5))
    assert figures(history)["site.jobs_ahead"] == 2


def test_jobs_that_still_wait_or_were_cancelled_say_how_long_they_had_waited():
    cancelled = job(-500, end=-200, state="cancelled")
    history = history_of(
        job(-900, -800), job(-700, 50), cancelled, job(-400, dependency="afterok:1"), job(10)
    )
    jobs, waited = unstarted(history, NOW - 1_000, NOW)
    assert dict(zip(jobs.job_id, waited, strict=True)) == {"1": 700, "2": 300}


def test_a_long_sweep_that_does_not_fit_delays_its_last_job():
    history = history_of(job(-900, -900, -800, cpus=400), *[job(-10, user="eve", cpus=1)] * 1_200)
    assert figures(history, cpus=1)["start.by_limits"] == pytest.approx(2_000, rel=0.1)


def test_an_updated_history_gives_the_figures_of_one_built_afresh():
    jobs = queueing_jobs(120)
    old, whole = History(jobs[:100]), History(jobs)
    queries = whole.queries(np.arange(90, 120), target=WAIT)
    before = queue_figures(queries, old)
    updated = old.updated(np.arange(100) < 80, History(jobs[80:]))
    assert np.array_equal(queue_figures(queries, updated), queue_figures(queries, whole), equal_nan=True)
    assert not np.array_equal(before, queue_figures(queries, whole), equal_nan=True)


@pytest.mark.parametrize("eligible", [-500, None])
def test_a_job_that_is_on_hold_has_not_been_waiting(eligible):
    """But a hold of the present says nothing about an earlier moment."""
    queue = [job(-500, eligible=eligible, pending_reason=reason) for reason in ("JobHeldAdmin", "Priority")]
    history = history_of(job(-900, -800), *queue, job(-100, -90))
    assert unstarted(history, NOW - 1_000, NOW - 90)[0].job_id.tolist() == ["2"]
    assert unstarted(history, NOW - 1_000, NOW - 200)[0].job_id.tolist() == ["1", "2"]


def test_a_job_does_not_meet_those_that_come_later_in_the_same_second():
    earlier = [job(-900, -900, -100, user="eve"), job(-50, -50), job(0, user="eve")]
    alone, followed = (
        figures(history_of(*earlier, *later), job_id="2") for later in ([], [job(0, user="new")])
    )
    assert followed == pytest.approx(alone, nan_ok=True)
