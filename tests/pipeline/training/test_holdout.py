"""The holdout, on generated sites where the share of long jobs, and of jobs that advice would kill, is known."""

import numpy as np
import pytest

from jobcast.features.history import History
from jobcast.jobs import as_it_stood, job_table
from jobcast.models.replay import scored_rows
from jobcast.pipeline.training.contest import enter, plan_contests
from jobcast.pipeline.training.holdout import choose_holdout
from jobcast.pipeline.training.runs import advice_scores
from jobcast.settings.training import TrainingSettings
from jobcast.targets import RUNTIME, WAIT
from support.sites import FIRST, by_user, steady_jobs

DAY = 86_400
LONG_SHARE = 0.03
# A tenth of a site with 14,000 jobs a day, and a tenth of the default settings.
JOBS_A_DAY = 1_400
SCALED = TrainingSettings(holdout_jobs=1_000, retrain_every_jobs=250, targets=["runtime"], models=["last2"])


def busy_site(days=28, long_days=2, jobs_a_day=JOBS_A_DAY, wait_seconds=0):
    """Every job asks for 30 days and runs for 10 minutes, but for an even scatter of long ones."""
    number = np.arange(int(days * jobs_a_day))
    submit = FIRST + number * DAY / jobs_a_day
    is_long = np.isin(number % 100, (0, 33, 66))
    start = submit + wait_seconds * is_long
    columns = {"job_id": number.astype(str), "user": (number % 7).astype(str), "requested_seconds": 30 * DAY}
    end = start + np.where(is_long, long_days * DAY, 600)
    return job_table(
        columns | {"submit": submit, "start": start, "end": end, "cpus": 1, "state": "completed"}
    )


def live(jobs):
    return as_it_stood(jobs, jobs["submit"].max())


def accounting_only(jobs):
    return live(jobs).dropna(subset="end")


def holdout_of(history, settings=SCALED):
    return choose_holdout(history, RUNTIME, scored_rows(history, RUNTIME), settings)


def long_share(history, rows):
    return (history.amounts(RUNTIME)[rows] > 600).mean()


@pytest.mark.parametrize(
    "seen", [live, accounting_only, lambda jobs: jobs], ids=["live", "accounting", "drained"]
)
@pytest.mark.parametrize(
    "site",
    [{}, {"long_days": 7}, {"long_days": 14}, {"wait_seconds": 2 * DAY}, {"days": 3, "long_days": 1}],
    ids=str,
)
def test_long_jobs_have_their_true_share(seen, site):
    history = History(seen(busy_site(**site)))
    holdouts = [holdout_of(history, SCALED.model_copy(update={"seed": seed})) for seed in range(8)]
    shares = [long_share(history, holdout.rows) for holdout in holdouts]
    assert np.mean(shares) == pytest.approx(LONG_SHARE, rel=0.15)
    assert max(len(holdout.rows) for holdout in holdouts) <= SCALED.holdout_jobs
    assert holdouts[0].warning is None


@pytest.mark.parametrize(
    "seen", [live, accounting_only, lambda jobs: jobs], ids=["live", "accounting", "drained"]
)
@pytest.mark.parametrize(("wait_days", "long_days"), [(12, 0.01), (5, 5)])
def test_long_waits_have_their_true_share(seen, wait_days, long_days):
    """Of the jobs submitted lately, only those with short waits have started."""
    history = History(seen(busy_site(long_days=long_days, wait_seconds=wait_days * DAY)))
    scored, each_seed = scored_rows(history, WAIT), (SCALED.model_copy(update={"seed": n}) for n in range(8))
    holdouts = [choose_holdout(history, WAIT, scored, settings) for settings in each_seed]
    shares = [(history.amounts(WAIT)[holdout.rows] > 0).mean() for holdout in holdouts]
    assert np.mean(shares) == pytest.approx(LONG_SHARE, rel=0.15)
    assert holdouts[0].warning is None


@pytest.mark.parametrize("are_held", [False, True])
def test_a_log_that_is_too_short_for_its_long_waits_says_so_unless_those_jobs_are_held(are_held):
    jobs = live(busy_site(days=3, long_days=0.01, wait_seconds=7 * DAY))
    history = History(jobs.assign(eligible=jobs["submit"].mask(jobs["start"].isna() & are_held)))
    warning = choose_holdout(history, WAIT, scored_rows(history, WAIT), SCALED).warning
    assert warning is None if are_held else "some wait and run for" in warning


def test_the_gate_finds_the_share_that_advice_would_kill_with_few_and_fresh_fits():
    """A long job is too rare to raise the 95 % quantile, so the advice kills each one."""
    history = History(live(busy_site()))
    (contest,), _ = plan_contests(history, SCALED, {})
    replay = enter(contest, "last2", history).replay
    killed = advice_scores(replay, history, risk=0.05)["advice_killed_share"]
    assert killed == pytest.approx(long_share(history, contest.rows), rel=0.1)
    assert killed == pytest.approx(LONG_SHARE, rel=0.35)
    assert np.ptp(history.jobs.submit[contest.rows]) > 6 * DAY
    assert contest.rows[-1] > len(history) - contest.every
    assert contest.refit_schedule("rf").every == SCALED.retrain_every_jobs
    assert 12 <= len(replay.fit_seconds) <= 6 * SCALED.max_fits
    assert contest.refit_schedule("precedent").every * SCALED.max_fits > np.ptp(contest.rows)


def test_the_same_seed_draws_the_same_jobs():
    history = History(live(busy_site()))
    assert np.array_equal(holdout_of(history).rows, holdout_of(history).rows)


def test_a_small_or_slow_site_holds_out_its_latest_fifth():
    history = History(steady_jobs(0, 400, by_user))
    assert holdout_of(history, TrainingSettings()).rows.tolist() == list(range(320, 400))
    at_once = History(history.table.assign(submit=float(FIRST)))
    assert holdout_of(at_once, TrainingSettings()).rows.tolist() == list(range(320, 400))


@pytest.mark.parametrize("long_days", [2.5, 7], ids=["some have ended", "all still run"])
def test_a_log_that_is_too_short_for_its_long_jobs_says_so(long_days):
    history = History(live(busy_site(days=3, long_days=long_days)))
    assert "too few long jobs" in holdout_of(history).warning


def test_a_job_whose_end_was_never_recorded_is_not_a_long_job():
    jobs = live(busy_site(days=3, long_days=7)).assign(requested_seconds=3600.0)
    assert holdout_of(History(jobs)).warning is None


def test_a_few_jobs_that_are_too_long_for_the_log_do_not_hide_the_other_long_ones():
    jobs = busy_site(long_days=5)
    jobs.loc[::200, "end"] += 15 * DAY
    history = History(live(jobs))
    holdouts = [holdout_of(history, SCALED.model_copy(update={"seed": seed})) for seed in range(8)]
    assert np.mean([long_share(history, holdout.rows) for holdout in holdouts]) > 0.7 * LONG_SHARE
    assert "too few long jobs" in holdouts[0].warning
