"""What is particular to the baselines, the forest, the SVM and the networks."""

from dataclasses import replace

import numpy as np
import pytest
from sklearn.ensemble import RandomForestRegressor

from jobcast.features.fields import FieldEncoder
from jobcast.features.history import History
from jobcast.features.scripts import EMBEDDINGS
from jobcast.ingest import read_jobs
from jobcast.jobs import job_table
from jobcast.models.baselines import LastTwo, Request
from jobcast.models.contract import RefitSchedule
from jobcast.models.families import NETWORKS, family_named, obstacle
from jobcast.models.forest import Forest
from jobcast.models.replay import replay, scored_rows
from jobcast.models.svm.level import bounded_rows
from jobcast.models.svm.model import Svm
from jobcast.targets import RUNTIME, TARGETS
from support.sites import by_size, steady_jobs

CPU = TARGETS["cpu_class"]


def test_last2_is_the_mean_of_the_users_last_two_that_had_ended():
    rows = [
        ("a", 0, 100, None),  # No history and no request.
        ("a", 10, 30, 50),  # No history yet: the request.
        ("a", 30, 400, None),  # The job that ends at this very second is not yet known.
        ("a", 101, 102, None),
        ("a", 500, 501, 40),  # Capped at the request.
        (None, 600, 607, None),
        (None, 700, 701, None),  # Jobs with no user are one user's.
    ]
    jobs = [
        {
            "job_id": str(n),
            "user": user,
            "submit": start,
            "start": start,
            "end": end,
            "requested_seconds": asked,
        }
        for n, (user, start, end, asked) in enumerate(rows)
    ]
    found = replay(LastTwo(RUNTIME), History(job_table(jobs)), np.arange(len(rows)))
    assert found.prediction.estimate.tolist() == [600, 50, 600, 60, 40, 600, 7]


def test_jobs_that_were_submitted_together_give_last2_a_spread_around_their_runtimes():
    jobs = steady_jobs(0, 40, lambda job: 4 + int(job["job_id"]) % 3).assign(user="ada")
    history, model = History(jobs.assign(submit=jobs["submit"].min())), LastTwo(RUNTIME)
    model.fit(history.examples(RUNTIME, np.inf, 100), history)
    queries = replace(history.queries(np.array([0])), as_of=np.array([2e9]))
    answer = model.predict(queries, history).columns()
    assert 3 < answer["p10"] < answer["p50"] < answer["p90"] < 8


@pytest.mark.parametrize(
    ("trace", "last2", "request_"),
    [
        ("gaia", 63.9, 19.0),
        ("sdsc96", 63.3, None),
        ("kth", 54.6, 48.6),
        ("hpc2n", 56.2, 47.4),
        ("ricc", 51.3, 10.3),
    ],
)
def test_the_baselines_replay_to_the_reference_figures(shared, trace, last2, request_):
    history = History(read_jobs(shared / "traces" / f"{trace}.swf.gz"))
    for family, expected in (LastTwo, last2), (Request, request_):
        if expected:
            assert 100 * replay(family(RUNTIME), history).scores["mean_accuracy"] == pytest.approx(
                expected, abs=0.1
            )


def test_the_replay_scores_all_but_the_first_fifth_and_refits_at_its_rhythm():
    jobs = steady_jobs(0, 510, by_size)
    jobs.loc[:9, "end"] = jobs["start"]
    history = History(jobs)
    assert scored_rows(history, RUNTIME).tolist() == list(range(110, 510))
    found = replay(Forest(RUNTIME), history)
    assert len(found.fit_seconds) == 4
    assert found.scores["mean_accuracy"] > 0.99


def test_lag_hides_the_latest_outcomes():
    history = History(steady_jobs(0, 100, lambda job: 10 + int(job["job_id"])))
    fresh, late = (
        replay(LastTwo(RUNTIME), history, lag_seconds=lag).prediction.estimate for lag in (0, 6000)
    )
    assert (fresh - late == 5).all()


def test_the_forests_arrays_answer_as_scikit_learn_does(site_jobs):
    history, model = History(site_jobs), Forest(RUNTIME, 3, {"logarithms": False})
    examples, queries = history.examples(RUNTIME, np.inf, 300), history.queries(np.arange(600))
    model.fit(examples, history)
    encoder = FieldEncoder.fit(examples.queries.jobs)
    forest = RandomForestRegressor(50, random_state=3).fit(
        encoder.encode(examples.queries.jobs), examples.amounts
    )
    assert model.predict(queries, history).estimate == pytest.approx(
        forest.predict(encoder.encode(queries.jobs))
    )


def cpu_history(shares):
    jobs = steady_jobs(0, len(shares), lambda _: 100).assign(cpus=1.0, user=[user for user, _ in shares])
    return History(job_table(jobs.assign(cpu_seconds=[100 * share for _, share in shares])))


def test_the_recent_svm_answers_what_it_has_seen_and_the_long_one_the_rest():
    history = cpu_history([("changed", 0.1), ("gone", 0.6)] * 150 + [("changed", 0.9), ("new", 0.3)] * 30)
    answers = {}
    for recent_jobs in 0, 60:
        model = Svm(CPU, 0, {"recent_jobs": recent_jobs})
        model.fit(history.examples(CPU, np.inf, 1000), history)
        answers[recent_jobs] = model.predict(history.queries(np.array([0, 1])), history).estimate.tolist()
    assert answers == {0: [1, 3], 60: [4, 3]}


def test_the_grid_search_leaves_a_hopeless_kernel():
    history = cpu_history([("a", 0.1), ("b", 0.9), ("c", 0.1), ("d", 0.6)] * 20)
    model = Svm(CPU, 0, {"grid_search": True, "gamma": 1e-9})
    assert replay(model, history, np.arange(60, 80)).scores["accuracy"] == 1


def test_repeats_are_thinned_to_a_bound_and_keep_their_shares():
    rows = bounded_rows([("common", 1)] * 50_000 + [("common", 2)] * 10_000 + [("rare", 3)], 500)
    counts = [rows.count(pair) for pair in (("common", 1), ("common", 2), ("rare", 3))]
    assert sum(counts) <= 500
    assert (counts[0] / counts[1], counts[2]) == (pytest.approx(5, rel=0.05), 1)
    assert len(bounded_rows([(n, 1) for n in range(9_000)], 500)) <= 500


@pytest.mark.parametrize(
    ("family", "embedding"),
    [("cnn2d", name) for name in EMBEDDINGS] + [(name, "word2vec") for name in NETWORKS[1:]],
)
def test_a_network_learns_what_only_the_script_tells(family, embedding):
    jobs = steady_jobs(0, 100, by_size)
    scripts = [
        f"#!/bin/sh\n{'module load x' * int(cpus // 2)}\nrun --size {'9' * int(cpus)}"
        for cpus in jobs["cpus"]
    ]
    history = History(job_table(jobs.assign(script=scripts, cpus=np.nan)))
    model = family_named(family)(RUNTIME, 0, {"embedding": embedding, "epochs": 25})
    assert replay(model, history, np.arange(60, 100), RefitSchedule(100, 500)).scores["mean_accuracy"] > 0.95


def test_a_site_without_scripts_is_told_so():
    assert "job scripts" in obstacle("cnn2d", RUNTIME, History(steady_jobs(0, 100, by_size)))
