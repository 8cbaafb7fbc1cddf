"""What holds for every family of waits, beyond the contract: nothing later than a question shows in its answer."""

from functools import cache

import numpy as np
import pandas as pd
import pytest

from jobcast.features.history import History, Queries
from jobcast.jobs import as_it_stood, job_table
from jobcast.models.baselines import LastWait
from jobcast.models.contract import RefitSchedule
from jobcast.models.families import families_of, family_named
from jobcast.models.replay import replay
from jobcast.targets import WAIT
from support.sites import FIRST, QUICK_OPTIONS, queueing_jobs

JOBS, HOUR = 420, 3_600


@cache
def log():
    return queueing_jobs(JOBS)


@cache
def moment():
    """Just after the late submission at which the most jobs wait. No event of the log is at it."""
    return max(
        log()["submit"][340:400] + 0.5, key=lambda at: sum((log()["eligible"] < at) & (at < log()["start"]))
    )


def later_starts(jobs):
    waits = jobs["start"] > moment()
    jobs.loc[waits, ["start", "end"]] += 5 * HOUR
    jobs.loc[waits, ["allocated_cpus", "allocated_queue"]] = 4_096, "elsewhere"


def later_ends(jobs):
    unfinished = jobs["end"] > moment()
    jobs.loc[unfinished, "end"] += 50 * HOUR
    jobs.loc[unfinished, ["limit_seconds", "suspended_seconds", "state"]] = 99 * HOUR, HOUR, "timeout"


def later_eligible_times(jobs):
    jobs.loc[jobs["eligible"] > moment(), ["eligible", "start", "end"]] += 3 * HOUR


def later_priorities(jobs):
    """A log has a job's last priority and reason, which it got while it waited."""
    waits = jobs["start"] > moment()
    jobs.loc[waits, "priority"] = 1e6 - jobs["priority"][waits]
    jobs.loc[waits, "pending_reason"] = "JobHeldUser"


def later_cancellations(jobs):
    waits = jobs["start"] > moment()
    jobs.loc[waits, ["start", "end", "allocated_cpus", "state"]] = np.nan, moment() + 1, np.nan, "cancelled"


def later_jobs(jobs):
    new = jobs["submit"] > moment()
    jobs.loc[new, ["user", "account", "queue"]] = "stranger"
    jobs.loc[new, ["cpus", "allocated_cpus", "gpus", "requested_memory_bytes"]] = 1e4, 1e4, 8, 1e15


def altered(change):
    jobs = log().copy()
    change(jobs)
    assert not jobs.equals(log())
    return jobs


@cache
def other_futures():
    """Each differs from the log only after the moment."""
    changes = (
        later_starts,
        later_ends,
        later_eligible_times,
        later_priorities,
        later_cancellations,
        later_jobs,
    )
    futures = {change.__name__: altered(change) for change in changes}
    return futures | {"as_it_stood": as_it_stood(log(), moment())}


def earlier_answers(family, jobs, lag_seconds=0):
    """For the jobs that became eligible before the moment: replayed, and then asked again at it if they still wait.

    The last fit is at the moment itself, when the jobs that wait are known only to have waited that long.
    """
    model, history = family_named(family)(WAIT, 7, QUICK_OPTIONS.get(family)), History(jobs)
    rows = 300 + np.flatnonzero(log()["eligible"][300:] < moment())
    replayed = replay(model, history, rows, RefitSchedule(JOBS, 300), lag_seconds).prediction
    model.fit(history.examples(WAIT, moment() - lag_seconds, 300, lag_seconds), history)
    waiting = history.queries(rows[log()["start"].to_numpy()[rows] > moment()], target=WAIT).jobs
    as_of = np.full(len(waiting), moment() - lag_seconds)
    again = model.predict(Queries(waiting, as_of, moment() - waiting.submit), history)
    assert len(again) >= 3
    return np.vstack([np.column_stack([each.estimate, each.quantiles]) for each in (replayed, again)])


@pytest.mark.parametrize("family", families_of(WAIT))
def test_what_happens_after_a_moment_moves_no_earlier_wait_prediction(family):
    real, futures = earlier_answers(family, log()), other_futures()
    moved = [
        name for name, jobs in futures.items() if not np.array_equal(earlier_answers(family, jobs), real)
    ]
    assert moved == []


@pytest.mark.parametrize("family", families_of(WAIT))
def test_later_starts_do_move_the_predictions_of_a_model_that_looks_ahead(family):
    """Shows that the test above can fail. A negative lag lets the model see a day into the future."""
    real, other = (earlier_answers(family, jobs, -24 * HOUR) for jobs in (log(), altered(later_starts)))
    assert not np.array_equal(real, other)


def test_last_wait_is_that_of_the_users_last_job_to_start_counted_from_when_it_became_eligible():
    times = [(0, np.nan, 500, 9_000), (10, 100, 300, 310), (400, np.nan, 700, 710), (450, 600, 800, 810)]
    jobs = pd.DataFrame(FIRST + np.array(times), columns=["submit", "eligible", "start", "end"])
    history = History(job_table(jobs.assign(job_id=list("abcd"), user="ada")))
    found = replay(LastWait(WAIT), history, np.arange(4))
    assert found.actual.tolist() == [500, 200, 300, 200]
    assert found.prediction.estimate.tolist() == [0, 0, 200, 500]
    assert replay(LastWait(WAIT), history, np.arange(4), None, 150).prediction.estimate.tolist() == [
        0,
        0,
        0,
        200,
    ]


def test_the_p90_of_last_wait_holds_for_short_and_for_long_predictions():
    """Spells of ten jobs start at once, or wait for hours. One spread for both would promise weeks, or nothing."""
    random, number = np.random.default_rng(0), np.arange(3_000)
    waits = np.where(number // 10 % 2, random.lognormal(np.log(2 * HOUR), 0.3, len(number)), 0)
    waits[number % 20 == 9] = random.uniform(0, 59, len(number) // 20)
    submit = FIRST + 24 * HOUR * number
    jobs = {
        "job_id": number.astype(str),
        "submit": submit,
        "start": submit + waits,
        "end": submit + waits + 1,
    }
    found = replay(LastWait(WAIT), History(job_table(jobs)))
    p90, long = found.prediction.quantile(0.9), found.prediction.estimate > HOUR
    for part in long, ~long:
        assert (found.actual <= p90)[part].mean() == pytest.approx(0.9, abs=0.03)
    assert p90[long].max() < 12 * HOUR
