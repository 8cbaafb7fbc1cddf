"""The checks that every model family must pass."""

import json
import subprocess
import sys
from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest

from jobcast.errors import JobcastError
from jobcast.features.history import History, Queries
from jobcast.ingest.writing import write_jobs
from jobcast.jobs import USAGE_COLUMNS, Submissions, as_it_stood
from jobcast.models.contract import RefitSchedule
from jobcast.models.families import NETWORKS, families_of, family_named, load_model
from jobcast.models.registry.versions import Registry
from jobcast.models.replay import replay
from jobcast.pipeline.demo.generate import generate_site
from jobcast.targets import RUNTIME, TARGETS, WAIT
from support.sites import QUICK_OPTIONS

OF_RUNTIME = [family for family in families_of(RUNTIME) if family != "svm"]
CASES = [(family, "runtime") for family in OF_RUNTIME]
CASES += [(family, "mem_avg_class") for family in families_of(RUNTIME) if family not in ("cnn1d", "mlp")]
CASES += [(family, "wait") for family in families_of(WAIT)]
CASES += [(family, "write_bytes") for family in ("last2", "rf", "cnn2d", "precedent")]
LATER = np.arange(300, 400)

every_case = pytest.mark.parametrize(("family", "target"), CASES)


@cache
def history():
    return History(generate_site(seed=2, jobs=400))


def new(family, target):
    return family_named(family)(
        TARGETS[target], 7, {"epochs": 3} if family in NETWORKS else QUICK_OPTIONS.get(family)
    )


def newly_fitted(family, target, count=200):
    model = new(family, target)
    model.fit(history().examples(model.target, history().jobs.submit[LATER[0]], count), history())
    return model


fitted = cache(newly_fitted)


def numbers(prediction):
    spread = prediction.quantiles if prediction.probabilities is None else prediction.probabilities
    return np.column_stack([prediction.estimate, spread])


def later(model, rows=LATER):
    return model.predict(history().queries(rows, target=model.target), history())


def later_numbers(model):
    return numbers(later(model))


def assert_sound(model, prediction, count):
    assert len(prediction) == count
    assert np.isfinite(numbers(prediction)).all()
    assert (numbers(prediction) >= 0).all()
    if model.target.is_class:
        assert set(prediction.estimate) <= {1, 2, 3, 4}
        assert prediction.probabilities.sum(axis=1) == pytest.approx(np.ones(count))
    else:
        assert (np.diff(prediction.quantiles, axis=1) >= 0).all()
        assert (prediction.quantile(0.1) <= prediction.estimate).all()
        assert (prediction.estimate <= prediction.quantile(0.9)).all()
    assert prediction.little_evidence.shape == (count,)


@every_case
def test_answers_are_sound_and_repeat_with_the_seed(family, target):
    model = fitted(family, target)
    assert_sound(model, later(model), len(LATER))
    assert (later_numbers(model) == later_numbers(newly_fitted(family, target))).all()


@every_case
def test_saved_without_a_pickle_it_answers_the_same(family, target, tmp_path):
    fitted(family, target).save(tmp_path)
    assert later_numbers(load_model(tmp_path)) == pytest.approx(
        later_numbers(fitted(family, target)), rel=1e-9
    )
    for path in tmp_path.iterdir():
        assert path.suffix in (".json", ".npz", ".libsvm")
        if path.suffix == ".npz":
            assert all(array.dtype != object for array in np.load(path, allow_pickle=False).values())


@every_case
def test_an_answer_does_not_depend_on_the_rest_of_its_batch(family, target):
    model = fitted(family, target)
    alone = [numbers(later(model, LATER[i : i + 1]))[0] for i in (0, 41, 99)]
    assert np.array(alone) == pytest.approx(later_numbers(model)[[0, 41, 99]], rel=1e-9)


@every_case
def test_strangers_nothing_and_extremes(family, target):
    model, now = fitted(family, target), history().jobs.submit[-1]
    odd = {"script": "\t\u00e9\U0001f680\r\n" * 500, "name": "x" * 5000, "cpus": 1e18, "requested_seconds": 0}
    jobs = Submissions.of_records([{"submit": now} | job for job in ({}, {"user": "new", "cpus": 0}, odd)])
    queries = Queries(jobs, jobs.submit, np.zeros(3))
    assert_sound(model, model.predict(queries, history(), explain=True), 3)
    assert_sound(model, model.predict(queries, History(history().table[:0])), 3)
    assert_sound(model, model.predict(queries.take(slice(0)), history()), 0)


@every_case
@pytest.mark.parametrize("count", [0, 1])
def test_too_little_to_learn_from(family, target, count, tmp_path):
    newly_fitted(family, target, count).save(tmp_path)
    model = load_model(tmp_path)
    assert_sound(model, later(model), len(LATER))


@every_case
def test_a_newcomer_and_a_new_site_have_little_evidence(family, target):
    model, table = fitted(family, target), history().table
    known = table.take(history().finished(model.target)[0])
    regular = known["user"].mode()[0]
    jobs = Submissions.of_records([{"submit": 2e9, "user": user} for user in (regular, "new")])
    queries = Queries(jobs, jobs.submit, np.zeros(2))
    assert model.predict(queries, history()).little_evidence.tolist() == [False, True]
    assert model.predict(queries, History(known[:49].assign(user=regular))).little_evidence.all()
    assert new(family, target).predict(queries, history()).little_evidence.all()
    others, own = known[known["user"] != regular], known[known["user"] == regular]
    for count, little in (2, True), (3, False):
        assert model.predict(queries, History(pd.concat([others, own[:count]]))).little_evidence[0] == little


@pytest.mark.parametrize("family", OF_RUNTIME)
@pytest.mark.parametrize("elapsed_share", [0, 0.5, 1])
def test_a_runtime_is_within_the_jobs_limit(family, elapsed_share):
    model, jobs = fitted(family, "runtime"), history().jobs.take(LATER)
    limits = np.geomspace(1, 1e6, len(LATER))
    queries = Queries(replace(jobs, requested_seconds=limits), jobs.submit, elapsed_share * limits)
    prediction = model.predict(queries, history())
    assert_sound(model, prediction, len(LATER))
    assert (numbers(prediction) <= limits[:, None]).all()
    assert (numbers(prediction) >= queries.elapsed_seconds[:, None]).all()


@pytest.mark.parametrize("family", OF_RUNTIME)
def test_a_running_job_lasts_at_least_as_long_as_it_has_run(family):
    model, queries = fitted(family, "runtime"), history().queries(LATER)
    elapsed = np.geomspace(1, 1e6, len(LATER))
    prediction = model.predict(replace(queries, elapsed_seconds=elapsed), history())
    assert_sound(model, prediction, len(LATER))
    assert (numbers(prediction) >= elapsed[:, None]).all()


@pytest.mark.parametrize("family", families_of(WAIT))
@pytest.mark.parametrize("limit_seconds", [1.0, 1e9])
def test_a_waiting_job_waits_at_least_as_long_as_it_has_whatever_its_time_limit(family, limit_seconds):
    model, jobs = fitted(family, "wait"), history().queries(LATER, target=WAIT).jobs
    jobs = replace(jobs, requested_seconds=np.full(len(LATER), limit_seconds))
    waited = np.geomspace(1, 1e8, len(LATER))
    prediction = model.predict(Queries(jobs, jobs.submit + waited, waited), history())
    assert_sound(model, prediction, len(LATER))
    assert (numbers(prediction) >= waited[:, None]).all()
    assert (prediction.quantile(0.9) > waited).all()


def earlier_predictions(family, target, table, lag_seconds=0):
    """Of the jobs that were submitted up to `moment()`, from a replay that goes on to the table's end."""
    rows = np.arange(200, len(table))
    found = replay(new(family, target), History(table), rows, RefitSchedule(100, 200), lag_seconds)
    return numbers(found.prediction)[table["submit"][rows].to_numpy() <= moment()]


def moment():
    return history().jobs.submit[310]


def with_other_later_outcomes():
    altered = history().table.copy()
    unfinished = altered["end"] >= moment()
    altered.loc[altered["start"] > moment(), "start"] += 900
    altered.loc[unfinished, "end"] += 20_000
    altered.loc[unfinished, list(USAGE_COLUMNS)] *= 37
    altered.loc[unfinished, "state"] = "failed"
    altered.loc[altered["submit"] > moment(), "script"] = "quite ~another~ script"
    return altered


@pytest.mark.parametrize(("family", "target"), [case for case in CASES if case[1] != "wait"])
def test_later_outcomes_do_not_move_earlier_predictions(family, target):
    """Waits depend on more of the log, and have a test of their own in test_waits.py."""
    real = earlier_predictions(family, target, history().table)
    for table in with_other_later_outcomes(), as_it_stood(history().table, moment()):
        assert np.array_equal(earlier_predictions(family, target, table), real)


@pytest.mark.parametrize(
    ("family", "target"), [case for case in CASES if case[0] in ("last2", "rf", "precedent")]
)
def test_the_same_later_outcomes_do_move_a_replay_that_looks_ahead(family, target):
    """Shows that the test above can fail. A negative lag lets the model see a month into the future."""
    real, altered = (
        earlier_predictions(family, target, table, lag_seconds=-30 * 86_400)
        for table in (history().table, with_other_later_outcomes())
    )
    assert real.shape == altered.shape
    assert not np.array_equal(real, altered)


@pytest.mark.stack
def test_loaded_from_the_registry_in_a_new_process_each_answers_the_same(new_home, tmp_path):
    home = new_home()
    registry = Registry(home, "s")
    versions = [
        registry.register(fitted(*case), registry.tracking.log("run", {}, {}, {}, {}), 0, "", "")
        for case in CASES
    ]
    write_jobs(history().table, tmp_path / "jobs.csv")
    code = """if True:
        import json, sys, mlflow, pandas
        from jobcast.home import Home
        from jobcast.models.registry.tracking import backend_url
        mlflow.set_tracking_uri(backend_url(Home(sys.argv[1])))
        jobs = pandas.read_csv(sys.argv[2], dtype={"job_id": str})
        answers = [mlflow.pyfunc.load_model(address).predict(jobs) for address in sys.argv[3:]]
        print(json.dumps([answer[["predicted", "p90"]][300:].values.tolist() for answer in answers]))
    """
    addresses = [f"models:/s.{version.target}/{version.number}" for version in versions]
    command = [sys.executable, "-c", code, home.path, tmp_path / "jobs.csv", *addresses]
    for case, answer in zip(CASES, json.loads(subprocess.check_output(command, cwd=tmp_path)), strict=True):
        own = later(fitted(*case)).columns()
        assert np.array(answer) == pytest.approx(np.column_stack([own["predicted"], own["p90"]])), case
    assert not [path for path in home.path.rglob("*") if path.suffix in (".pkl", ".pickle", ".pt", ".joblib")]


@pytest.mark.parametrize(
    ("family", "options", "cause"),
    [
        ("rf", {"tress": 5}, "no option 'tress'"),
        ("rf", {"trees": "many"}, "takes a value like 50"),
        ("svm", {"kernel": "linear"}, "no kernel"),
        ("cnn2d", {"embedding": "bert"}, "no embedding"),
    ],
)
def test_a_wrong_option_is_named(family, options, cause):
    with pytest.raises(JobcastError, match=cause):
        family_named(family)(TARGETS["cpu_class"], 0, options)
