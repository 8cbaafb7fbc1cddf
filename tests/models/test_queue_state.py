import numpy as np
import pytest
from scipy import stats

from jobcast.features.history import History, Queries
from jobcast.jobs import job_table
from jobcast.models.baselines import LastWait
from jobcast.models.contract import RefitSchedule
from jobcast.models.queue_state.mixture import STEP, summarise
from jobcast.models.queue_state.model import QueueState, _with_tails
from jobcast.models.replay import replay
from jobcast.prediction import LEVELS
from jobcast.targets import WAIT
from support.sites import FIRST, queueing_jobs

OPTIONS = {"steps": 80, "networks": 2}


def test_it_beats_the_last_wait_and_its_p90_holds():
    history, rows, once = History(queueing_jobs(1_200)), np.arange(800, 1_200), RefitSchedule(1_200, 1_200)
    ours, theirs = (
        replay(m, history, rows, once).scores for m in (QueueState(WAIT, 0, OPTIONS), LastWait(WAIT))
    )
    assert ours["mean_accuracy"] > theirs["mean_accuracy"] + 0.1
    assert 0.8 < ours["p90_coverage"] < 0.99


def test_it_learns_from_jobs_that_have_not_started():
    """No wide job has ever started. By the started jobs alone, nothing at this site waits."""
    submit, is_wide = FIRST + 600.0 * np.arange(300), np.arange(300) % 5 == 0
    start = np.where(is_wide, np.nan, submit + 1)
    columns = {"job_id": np.arange(300).astype(str), "submit": submit, "start": start, "end": start + 60}
    states = np.where(is_wide, "pending", "completed")
    history = History(job_table(columns | {"cpus": np.where(is_wide, 64, 1), "state": states}))
    model = QueueState(WAIT, 0, OPTIONS)
    model.fit(history.examples(WAIT, np.inf, 300), history)
    wide, narrow = model.predict(history.queries(np.array([295, 296])), history).quantile(0.5)
    assert narrow < 60
    assert wide > 86_400


def test_a_job_that_has_waited_is_never_given_less():
    history, model = History(queueing_jobs(200)), QueueState(WAIT, 0, {"steps": 5})
    model.fit(history.examples(WAIT, np.inf, 200), history)
    jobs, waited = history.jobs.take(np.full(4, 199)), np.array([0, 60, 86_400, 1e9])
    found = model.predict(Queries(jobs, jobs.submit + waited, waited), history)
    assert (found.quantiles >= waited[:, None]).all()
    assert np.isfinite(found.quantiles).all()


@pytest.mark.parametrize("seed", range(5))
def test_the_answers_are_those_of_the_mixture_itself(seed):
    rng, slack = np.random.default_rng(seed), 3.0
    shares, centres, widths = rng.dirichlet([1] * 4), rng.uniform(-0.2, 6, 4), rng.uniform(0.03, 0.5, 4)
    point, quantiles = summarise(shares[None], centres[None], widths[None], 12.0, LEVELS[None], slack)
    parts = rng.choice(4, 100_000, p=shares)
    logs = np.maximum(stats.logistic.rvs(centres[parts], widths[parts], random_state=rng), 0)
    for level, quantile in zip(LEVELS, quantiles[0], strict=True):
        assert (logs < quantile - STEP).mean() - 0.01 < level < (logs <= quantile + STEP).mean() + 0.01

    def accuracy(at):
        return np.exp(-np.abs(np.log((np.expm1(logs) + slack) / (np.expm1(at) + slack)))).mean()

    assert accuracy(point[0]) > max(map(accuracy, np.linspace(0, 8, 40))) - 0.003


def test_a_job_that_has_waited_for_days_though_it_fits_is_not_expected_to_start_at_once():
    """Nothing in the log is like it, so this is the model's own doubt."""
    history, model = History(queueing_jobs(200)), QueueState(WAIT, 0, OPTIONS)
    model.fit(history.examples(WAIT, np.inf, 200), history)
    jobs, waited = history.jobs.take(np.array([199])), np.array([5 * 86_400.0])
    assert model.predict(Queries(jobs, jobs.submit + waited, waited), history).share_below(waited + 600) < 0.1


def test_only_upper_levels_move_with_the_length_of_the_wait_and_they_stay_in_order():
    short, long = _with_tails(np.tile(LEVELS, (2, 1)), np.ones((2, 1)), np.array([[0.0], [8.0]]))
    upper = LEVELS > 0.5
    assert (short[upper] < LEVELS[upper]).all()
    assert (long[upper] > LEVELS[upper]).all()
    assert (long[~upper] == LEVELS[~upper]).all()
    assert (np.diff([short, long]) > 0).all()
