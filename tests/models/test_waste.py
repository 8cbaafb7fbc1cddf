"""When a warning of waste is given. Its words are tested in tests/serving/test_waste.py."""

import numpy as np
import pytest

from jobcast.features.history import History
from jobcast.jobs import job_table
from jobcast.models.waste.kinds import KINDS, TIMEOUT
from jobcast.models.waste.record import replay, track_records
from jobcast.models.waste.series import Series
from jobcast.settings.waste import WarningSettings


def wasteful_jobs(seed, count=600):
    """Some habits waste often and some seldom. Jobs overlap, so they end in another order than they came."""
    random = np.random.default_rng(seed)
    habit, submit = random.integers(12, size=count), 1_700_000_000 + 200 * np.arange(count)
    wastes = random.random((3, count)) < habit / 11
    runtime = np.where(wastes[0], 3600, random.integers(300, 3000, count))
    cpus, gpus = 2 + habit % 2, habit % 3
    return job_table(
        {"job_id": np.arange(count).astype(str), "user": [f"u{own % 4}" for own in habit]}
        | {"name": [f"{'abc'[own % 3]}{number}" for number, own in enumerate(habit)]}
        | {"cpus": cpus, "gpus": gpus, "requested_seconds": 3600, "requested_memory_bytes": 2**30}
        | {"submit": submit, "start": submit, "end": submit + runtime}
        | {"state": np.select([wastes[0], habit > 5], ["timeout", "out_of_memory"], "completed")}
        | {"cpu_seconds": np.where(wastes[1], 0.1, 0.9) * cpus * runtime}
        | {"gpu_busy_share": np.where(wastes[2], 0.02, 0.8)}
    )


@pytest.mark.parametrize("kind", KINDS.values(), ids=list(KINDS))
@pytest.mark.parametrize("seed", range(3))
def test_altering_the_future_moves_no_earlier_warning(kind, seed):
    jobs, other, rows = wasteful_jobs(seed), wasteful_jobs(seed + 100), np.arange(600)
    moment, altered = jobs["submit"][400], jobs.copy()
    later, outcomes = jobs["end"] >= moment, ["state", "cpu_seconds", "gpu_busy_share"]
    altered.loc[later, outcomes] = other.loc[later, outcomes]
    altered.loc[later, "end"] += 999
    altered.iloc[401:] = other.iloc[401:]
    before, after = (replay(kind, History(table), rows).chance for table in (jobs, altered))
    assert before[:401].max() > 0.5
    assert np.array_equal(before[:401], after[:401])
    assert not np.array_equal(before[401:], after[401:])


@pytest.mark.parametrize("kind", KINDS.values(), ids=list(KINDS))
def test_an_updated_history_warns_as_one_that_was_built_whole(kind):
    jobs, rows = wasteful_jobs(0), np.arange(500)
    old = History(jobs[:450])
    replay(kind, old, rows[:1])
    updated = old.updated(np.arange(450) >= 100, History(jobs[450:]))
    assert np.array_equal(replay(kind, updated, rows).chance, replay(kind, History(jobs[100:]), rows).chance)


def test_a_series_counts_as_a_loop_does():
    random = np.random.default_rng(0)
    groups, ends, marked = (
        random.integers(-3, 3, 200) * 2,
        random.integers(50, size=200),
        random.random(200) < 0.4,
    )
    rows = np.argsort(ends, kind="stable")
    series = Series(rows, groups, ends, marked)
    asked, moments = random.integers(-8, 8, 300), random.integers(52, size=300)
    span = series.before(asked, moments).last(7)
    for group, moment, count, latest in zip(
        asked, moments, series.marked(span), series.latest(span, 7), strict=True
    ):
        expected = [row for row in rows[::-1] if groups[row] == group and ends[row] < moment][:7]
        assert latest[latest >= 0].tolist() == expected
        assert count == marked[expected].sum()


@pytest.mark.parametrize(
    ("state", "runtime", "limit", "timed_out"),
    [
        ("completed", 3600, 3600, True),
        (None, 3700, 3600, True),
        ("completed", 3599, 3600, False),
        ("failed", 3480, 3600, True),
        ("failed", 3479, 3600, False),
        ("failed", 20, 60, False),
        ("failed", 3600, None, False),
        ("timeout", 10, None, True),
    ],
)
def test_a_log_with_no_state_for_time_outs_shows_them_by_the_runtime(state, runtime, limit, timed_out):
    job = {"job_id": "1", "submit": 0, "start": 0, "end": runtime, "state": state, "requested_seconds": limit}
    assert TIMEOUT.verdicts(History(job_table([job])))[1][0] == timed_out
    earlier = {"job_id": "0", "submit": -9, "start": -9, "end": -1, "state": "timeout"}
    assert TIMEOUT.verdicts(History(job_table([earlier, job])))[1][1] == (state == "timeout")


def test_the_record_counts_warnings_and_the_baselines_on_the_same_jobs():
    """One user's sweep always times out, and is taken in turn with a job that never does."""
    jobs = [
        {"job_id": str(number), "user": "ada", "name": "ab"[number % 2], "requested_seconds": 60}
        | {"submit": 100 * number, "start": 100 * number, "end": 100 * number + 60}
        | {"state": ("timeout", "completed")[number % 2]}
        for number in range(50)
    ]
    timeouts, memory, gpus, _ = track_records(History(job_table(jobs)), WarningSettings(kinds=["idle_gpus"]))
    assert (timeouts.jobs, timeouts.wasted, timeouts.is_on) == (40, 20, False)
    assert (timeouts.warning.warned, timeouts.warning.precision, timeouts.warning.recall) == (20, 1, 1)
    assert (timeouts.last_job.warned, timeouts.last_job.right) == (20, 0)
    assert (memory.jobs, memory.warning.precision, memory.warning.recall) == (40, None, None)
    assert (gpus.jobs, gpus.is_on) == (0, True)
    assert (
        track_records(History(job_table(jobs)), WarningSettings(), lag_seconds=10**4)[0].warning.warned == 0
    )
    assert track_records(History(job_table([])), WarningSettings())[0].jobs == 0
