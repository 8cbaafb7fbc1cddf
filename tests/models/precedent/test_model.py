import numpy as np
import pytest
from scipy.stats import laplace

from jobcast.features.history import History, Queries
from jobcast.jobs import Submissions, as_it_stood, job_table
from jobcast.models.baselines import LastTwo
from jobcast.models.families import load_model
from jobcast.models.precedent.mixture import summarise
from jobcast.models.precedent.model import Precedent, _of_finished_blocks
from jobcast.models.precedent.network import WIDTH_OF, WIDTHS
from jobcast.models.replay import replay
from jobcast.models.scores import score
from jobcast.scores import relative_accuracy
from jobcast.targets import RUNTIME, TARGETS

JOBS, TAUGHT = 3000, 2000
LATER = np.arange(TAUGHT, JOBS)


@pytest.fixture(scope="module")
def table():
    """Each user's two programs have their own runtime, and a fifth of all runs crash. Times often tie."""
    random = np.random.default_rng(0)
    user, program = random.integers(12, size=JOBS), random.integers(2, size=JOBS)
    usual = np.exp(random.uniform(5, 8, (12, 2)))[user, program]
    runtime = np.where(random.random(JOBS) < 0.2, 10, usual * random.lognormal(0, 0.1, JOBS)).round(-1)
    submit = np.cumsum(random.choice([0, 10, 600], JOBS))
    start = submit + random.choice([0, 10, 900], JOBS)
    jobs = {"job_id": np.arange(JOBS).astype(str), "submit": submit, "start": start, "end": start + runtime}
    jobs |= {"user": user.astype(str), "name": np.array(["mesh", "solve"])[program], "state": "completed"}
    jobs["script"] = [f"srun ./{name} --case {number % 9}" for number, name in enumerate(jobs["name"])]
    jobs |= {"cpus": 1, "requested_seconds": 7200, "cpu_seconds": runtime * (0.1 + 0.8 * program)}
    table = job_table(jobs)
    table.loc[::41, ["start", "state"]] = np.nan, "cancelled"
    table.loc[::97, ["start", "end"]] = np.nan
    return table


@pytest.fixture(scope="module")
def history(table):
    return History(table)


def fitted(target, history, before=np.inf):
    model = Precedent(target)
    model.fit(history.examples(target, before, 10_000), history)
    return model


@pytest.fixture(scope="module")
def model(history):
    return fitted(RUNTIME, history, history.jobs.submit[TAUGHT])


def ask(at, elapsed=0.0, **job):
    return Queries(
        Submissions.of_records([{"submit": at} | job]), np.array([at], float), np.array([elapsed], float)
    )


def answer(model, queries, history, job=0):
    told = model.predict(queries, history, explain=True).take(slice(job, job + 1))
    reasons = history.jobs.job_id[told.precedents[0]].tolist()
    return told.estimate.tolist(), told.quantiles.tolist(), told.weights.tolist(), reasons


def test_it_keeps_modes_apart_and_its_quantiles_hold(model, history):
    rows = LATER[np.isfinite(history.amounts(RUNTIME)[LATER])]
    actual, prediction = history.amounts(RUNTIME)[rows], model.predict(history.queries(rows), history)
    scores = score(RUNTIME, actual, prediction)
    assert (
        scores["mean_accuracy"]
        > 0.69
        > replay(LastTwo(RUNTIME), history, rows).scores["mean_accuracy"] + 0.15
    )
    assert scores["p90_coverage"] == pytest.approx(0.9, abs=0.04)
    assert (actual <= prediction.quantile(0.95)).mean() == pytest.approx(0.95, abs=0.03)
    assert prediction.quantiles.max() <= 7200


def test_classes_follow_the_program(history):
    target = TARGETS["cpu_class"]
    rows = LATER[np.isfinite(history.amounts(target)[LATER])]
    prediction = fitted(target, history, history.jobs.submit[TAUGHT]).predict(history.queries(rows), history)
    assert score(target, target.truth(history.amounts(target)[rows]), prediction)["accuracy"] > 0.98
    assert prediction.probabilities.sum(axis=1) == pytest.approx(1)


@pytest.mark.parametrize("later_seconds", [-300, 0, 10, 910])
def test_an_answer_depends_neither_on_the_future_nor_on_the_batch(model, table, history, later_seconds):
    jobs = history.jobs.take(LATER[::50])
    batch = Queries(jobs, jobs.submit + later_seconds, np.full(len(jobs), max(later_seconds - 900.0, 0)))
    for job, moment in enumerate(batch.as_of):
        then = History(as_it_stood(table, moment))
        assert answer(model, batch.take(np.array([job])), then) == answer(model, batch, history, job)


def test_an_answer_at_submission_is_the_same_before_the_job_is_stored(model, table, history):
    for row in LATER[::100]:
        queries = history.queries(np.array([row]))
        assert answer(model, queries, History(table[:row])) == answer(model, queries, history)


def test_a_saved_model_reads_a_history_whose_rows_have_moved(model, table, history, tmp_path):
    model.save(tmp_path)
    older = job_table(
        [{"job_id": "old", "user": "gone", "name": "x", "submit": -1e6, "start": -1e6, "end": -9e5}]
    )
    moved = History(job_table([*older.to_dict("records"), *table.to_dict("records")]))
    queries = history.queries(LATER[-1:])
    assert answer(load_model(tmp_path), queries, moved) == answer(model, queries, history)


def test_a_job_that_outlived_a_crash_is_expected_to_run_on(model, history):
    job = {
        "user": "3",
        "name": "solve",
        "script": "srun ./solve --case 1",
        "cpus": 1,
        "requested_seconds": 7200,
    }
    fresh, running, overdue = (model.predict(ask(1e6, age, **job), history) for age in (0, 60, 9000))
    assert fresh.quantile(0.05) < 20
    assert running.quantiles.min() >= 60
    assert running.quantile(0.5) == pytest.approx(fresh.estimate, rel=0.15)
    assert 9000 <= overdue.quantiles.min() < overdue.quantile(0.5) < 40_000


def test_reasons_are_the_weightiest_similar_jobs_and_a_newcomer_has_little_evidence(model, history):
    told = model.predict(history.queries(LATER), history, explain=True)
    assert (history.jobs.user[told.precedents[:, 0]] == history.jobs.user[LATER]).mean() > 0.95
    assert (np.diff(told.weights) <= 0).all()
    assert told.weights.sum(axis=1).max() <= 1
    assert not told.little_evidence.any()
    assert model.predict(ask(1e6, user="new"), history).little_evidence.all()
    alone = model.predict(ask(1e6), History(job_table([])), explain=True)
    assert (alone.precedents.tolist(), alone.weights.sum()) == ([[-1] * 5], 0)


@pytest.mark.parametrize("name", ["runtime", "write_bytes"])
@pytest.mark.parametrize("count", [2, 64])
def test_with_nothing_to_learn_from_it_trusts_identical_jobs(name, count):
    kinds = [("idle", 5, 0), ("dump", 300, 4e8)]
    jobs = [
        {"job_id": str(number), "submit": 0, "start": 1, "end": 1 + seconds, "write_bytes": written}
        | {"name": kind, "script": f"#!/bin/sh\n./{kind} --all", "requested_seconds": 600}
        for number, (kind, seconds, written) in enumerate(kinds * (count // 2))
    ]
    history, target = History(job_table(jobs)), TARGETS[name]
    asked = Queries(history.jobs.take(np.arange(2)), np.full(2, 1000.0), np.zeros(2))
    estimate = fitted(target, history).predict(asked, history).estimate
    assert estimate == pytest.approx(history.amounts(target)[:2], rel=1e-5, abs=0)


def test_only_a_forecast_is_told_that_a_job_is_stopped_a_little_after_its_limit():
    jobs = [
        {"job_id": str(at), "submit": at, "start": at, "end": at + 630, "requested_seconds": 600}
        for at in range(0, 60_000, 1000)
    ]
    history = History(job_table(jobs).assign(state="timeout"))
    model, queries = fitted(RUNTIME, history), ask(1e5, requested_seconds=600)
    assert model.predict(queries, history, past_limit=True).quantile(0.9) == pytest.approx(630, abs=1)
    served = model.predict(queries, history)
    assert served.quantiles.max() == 600
    for actual, coverage in (630.0, 1), (6000.0, 0):
        scores = score(RUNTIME, np.array([actual]), served)
        assert scores["p90_coverage"] == 0
        assert scores["p90_coverage_within_limit"] == coverage


def test_a_sweep_is_not_learned_from_until_it_is_over():
    singles = [{"user": "ada", "submit": 4e3 * at, "start": 4e3 * at, "end": 4e3 * at + 9} for at in range(5)]
    sweep = [{"user": "bob", "submit": 0, "start": 0, "end": end} for end in (5, 6, 9e4)]
    history = History(job_table([job | {"job_id": str(at)} for at, job in enumerate(singles + sweep)]))
    for before, learned in (5e4, 5), (1e5, 8):
        assert len(_of_finished_blocks(history.examples(RUNTIME, before, 99), history)[0]) == learned


def test_the_grid_agrees_with_the_mixture_in_closed_form():
    random = np.random.default_rng(0)
    shares = random.dirichlet(np.full(len(WIDTH_OF), 0.05), 20).astype(np.float32)
    centres = random.uniform(3, 9, shares.shape).astype(np.float32)
    levels, marks = np.array([0.1, 0.5, 0.95]), np.full((20, 1), 6.0)
    points, quantiles, below = summarise(shares, centres, np.zeros(20), levels, marks)
    for job in range(20):
        parts = laplace(centres[job, :, None], WIDTHS[WIDTH_OF, None])
        assert (shares[job] @ parts.cdf(quantiles[job] - 0.02) < levels + 0.002).all()
        assert (shares[job] @ parts.cdf(quantiles[job] + 0.02) > levels - 0.002).all()
        low, high = shares[job] @ parts.cdf([5.98, 6.02])
        assert low - 0.002 < below[job, 0] < high + 0.002
        draws = np.exp(parts.ppf((np.arange(100) + 0.5) / 100))
        tried = np.exp([points[job], *np.linspace(3, 9, 60)])
        expected = [shares[job] @ relative_accuracy(draws, point).mean(axis=1) for point in tried]
        assert expected[0] > max(expected) - 0.01
