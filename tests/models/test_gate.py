import numpy as np
import pytest

from jobcast.features.history import History
from jobcast.jobs import job_table
from jobcast.models.gate import Gate
from jobcast.models.replay import Replay
from jobcast.prediction import LEVELS, Prediction
from jobcast.targets import TARGETS

JOBS = 1_000


def history_with(sweep):
    """Each job is on a day of its own, but for the first `sweep`, which are one user's on one day."""
    days = np.maximum(np.arange(JOBS) - sweep + 1, 0)
    return History(job_table({"job_id": np.arange(JOBS).astype(str), "submit": 86_400.0 * days, "user": "u"}))


def gate(accuracies, sweep=0, target="runtime", actual=None):
    actual = np.full(JOBS, 100.0) if actual is None else actual
    replays = {
        family: replay_of(family, target, actual, accuracy)
        for family, accuracy in ({"request": 0.1, "last2": 0.5} | accuracies).items()
    }
    return Gate(replays, history_with(sweep), "mean_accuracy")


def replay_of(family, target, actual, accuracy):
    estimate = actual * accuracy
    prediction = Prediction(estimate, np.repeat(estimate[:, None], len(LEVELS), axis=1))
    return Replay(family, TARGETS[target], np.arange(JOBS), actual, prediction, [0])


def test_the_first_champion_is_the_best_even_if_that_is_a_baseline():
    assert gate({"rf": 0.4}).choose(None).family == "last2"
    assert gate({"rf": 0.51}).choose(None).family == "rf"
    assert gate({"rf": 0.5}).choose(None).family == "last2"


def test_a_steady_gain_is_promoted_and_a_noisy_one_is_not():
    noise = np.tile([0.4, -0.4], JOBS // 2)
    assert gate({"rf": 0.505}).choose("last2").family == "rf"
    verdict = gate({"rf": 0.505 + noise}).choose("last2")
    assert verdict.family == "last2"
    assert "by more than noise" in verdict.reason


@pytest.mark.parametrize(("sweep", "chosen"), [(0, "rf"), (900, "last2"), (JOBS, "last2")])
def test_a_sweep_is_one_vote(sweep, chosen):
    assert gate({"rf": np.where(np.arange(JOBS) < 900, 0.9, 0.45)}, sweep).choose("last2").family == chosen


def test_a_challenger_must_beat_the_baselines_too():
    barely = 0.505 + np.tile([0.4, -0.4], JOBS // 2)
    assert gate({"rf": 0.2, "precedent": barely}).choose("rf").family == "last2"


@pytest.mark.parametrize("incumbent", [None, "last2"])
def test_an_io_model_that_misses_the_big_jobs_is_refused(incumbent):
    big = np.arange(JOBS) % 100 == 0
    contest = gate({"rf": np.where(big, 0.01, 0.9)}, target="read_bytes", actual=np.where(big, 1e12, 1e3))
    verdict = contest.choose(incumbent)
    assert verdict.family == "last2"
    assert "weighted by bytes" in verdict.reason


def test_a_fresh_fit_need_only_be_no_worse():
    contest, actual = gate({"rf": 0.7}), np.full(JOBS, 100.0)
    assert contest.choose("rf").family == "rf"
    assert contest.falls_short("rf", replay_of("rf", "runtime", actual, 0.7)) is None
    assert "worse than the champion" in contest.falls_short("rf", replay_of("rf", "runtime", actual, 0.8))


def test_the_decision_says_how_a_tie_was_broken():
    first = gate({"rf": 0.5}).choose(None)
    assert "ties with rf, and in a tie the first in this order wins: request, last2, rf" in first.reason
    later = gate({"rf": 0.5}).choose("rf")
    assert later.family == "rf"
    assert "ties with last2, and in a tie the champion's family stays" in later.reason
    assert "ties with precedent" in gate({"rf": 0.7, "precedent": 0.7}).choose("last2").reason
    assert "leads last2 by 0.01 points" in gate({"rf": 0.5001}).choose(None).reason
    assert "tie" not in gate({"rf": 0.6}).choose(None).reason


NOISE = np.tile([0.1, -0.1], JOBS // 2)


@pytest.mark.parametrize(
    ("incumbent", "no_wait", "queue_state", "sweep", "chosen"),
    [
        (None, 0.5, 0.801, 0, "queue_state"),
        (None, 0.5, 0.801 + NOISE, 0, "last_wait"),
        (None, 0.801 + NOISE, 0.5, 0, "last_wait"),
        (None, 0.801, 0.5, 0, "no_wait"),
        (None, 0.5, 0.801 + NOISE, JOBS, "queue_state"),
        ("queue_state", 0.5, 0.801 + NOISE, 0, "queue_state"),
        ("queue_state", 0.5, 0.799 + NOISE, 0, "last_wait"),
        ("no_wait", 0.799 + NOISE, 0.5, 0, "last_wait"),
        ("no_wait", 0.799 + NOISE, 0.9, 0, "queue_state"),
    ],
)
def test_a_wait_champion_starts_clearly_ahead_of_last_wait_and_never_trails_it(
    incumbent, no_wait, queue_state, sweep, chosen
):
    accuracies = {"no_wait": no_wait, "last_wait": 0.8, "queue_state": queue_state}
    replays = {name: replay_of(name, "wait", np.full(JOBS, 1e9), own) for name, own in accuracies.items()}
    assert Gate(replays, history_with(sweep), "mean_accuracy").choose(incumbent).family == chosen


def test_a_baseline_is_not_said_to_beat_the_baselines():
    assert "and the baselines" in gate({"rf": 0.7}).choose("last2").reason
    assert gate({}).choose("request").reason == "last2 (50.0 %) beats request (10.0 %) by more than noise"
