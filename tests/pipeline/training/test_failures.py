"""A target that fails, a training that is killed, and a person who acts meanwhile, on the real MLflow."""

import threading
import time

import pytest

from jobcast.models.baselines import LastTwo
from jobcast.models.registry.ledger import KILLED, Ledger, failures
from jobcast.models.registry.locks import turn
from jobcast.models.registry.tracking import MODEL
from jobcast.models.registry.versions import Registry
from jobcast.pipeline.operations.health import check_health
from jobcast.pipeline.training import judging, manual
from jobcast.pipeline.training.leftovers import ELSEWHERE_SECONDS, owner_tags
from jobcast.pipeline.training.train import TrainingError, train_site
from jobcast.serving.champions import Champions
from jobcast.serving.metrics.models import site_metrics
from jobcast.targets import RUNTIME
from support.sites import by_user, configured, steady_jobs, store

BASELINES_ONLY = '[defaults.training]\ntargets = ["runtime", "cpu"]\nmodels = ["last2"]\n'


@pytest.fixture
def two_targets(new_home):
    store(home := new_home(BASELINES_ONLY), "s", steady_jobs(0, 100, by_user).assign(cpu_seconds=50.0))
    return home


def fail_runtime(monkeypatch, error):
    real = LastTwo._fit

    def fit(self, *arguments):
        if self.target is RUNTIME:
            raise error
        real(self, *arguments)

    monkeypatch.setattr(LastTwo, "_fit", fit)


def red_in_metrics(home):
    champions = Champions(home)
    champions.state("s")
    (family,) = [each for each in site_metrics(champions) if each.name == "jobcast_training_failed"]
    return [sample.labels["target"] for sample in family.samples if sample.value]


def statuses(tracking):
    return {run.id: tracking.client.get_run(run.id).info.status for run in tracking.runs()}


@pytest.mark.stack
def test_a_failed_target_stays_red_and_is_the_only_one_due(two_targets, monkeypatch):
    home = two_targets
    with monkeypatch.context() as broken:
        fail_runtime(broken, MemoryError())
        with pytest.raises(TrainingError, match=r"runtime failed: MemoryError \(in last2") as raised:
            train_site(home, "s")
    assert [(each.target, each.promoted) for each in raised.value.result.decisions] == [("cpu", True)]
    assert red_in_metrics(home) == ["runtime"]
    health = check_health(home, "s")
    assert health.retrain
    assert health.retrain_targets == ["runtime"]
    assert "The training of runtime failed: MemoryError" in " ".join(health.warnings)
    assert sorted(statuses(Registry(home, "s").tracking).values()) == ["FAILED", "FINISHED", "FINISHED"]
    # A retry of one target must not put off the next training of the others.
    store(home, "s", steady_jobs(100, 30, by_user).assign(cpu_seconds=50.0))
    train_site(home, "s", targets=health.retrain_targets)
    assert red_in_metrics(home) == []
    assert check_health(home, "s").retrain is None
    health = check_health(configured(home, BASELINES_ONLY + "retrain_every_jobs = 30"), "s")
    assert "30 more jobs" in health.retrain
    assert health.retrain_targets is None


@pytest.mark.stack
def test_a_target_that_ends_the_process_is_trained_last_the_next_time(two_targets, monkeypatch):
    fail_runtime(monkeypatch, KeyboardInterrupt())
    for champions in [], ["cpu"]:
        with pytest.raises(KeyboardInterrupt):
            train_site(two_targets, "s")
        assert failures(two_targets, "s") == {"runtime": KILLED}
        assert list(Registry(two_targets, "s").aliases()) == champions


def test_targets_that_keep_failing_take_turns():
    ledger = Ledger()
    for first in "a", "b", "c", "a":
        assert ledger.owe(["a", "b", "c"], instead_of=[])[0] == first
        ledger.begin(first)
        ledger.note_kills()


def test_only_the_runs_of_a_dead_process_are_ended(trained):
    tracking = Registry(trained, "s").tracking

    def open_run(purpose, age=0, **tags):
        return tracking.log("run", {"purpose": purpose} | tags, {}, {}, {}, time.time() - age)

    own = owner_tags(trained)
    alive = [
        open_run("contest", **own),
        open_run("contest", 3600, training="t", home="elsewhere"),
        open_run("a person's own", 2 * ELSEWHERE_SECONDS),
    ]
    dead = [
        half_logged := open_run("by hand", target="cpu", **own),
        open_run("comparison", **own),
        open_run("comparison", 2 * ELSEWHERE_SECONDS, training="t", home="elsewhere"),
        open_run("comparison", 3600, training="of an earlier release"),
    ]
    tracking.client.log_text(half_logged, "half", f"{MODEL}/MLmodel")
    tracking.client.create_registered_model("s.cpu", {"site": "s", "target": "cpu"})
    with turn(trained, "s", "train"):
        check_health(trained, "s")
    found = statuses(tracking)
    assert {found[run] for run in alive} == {"RUNNING"}
    assert {found[run] for run in dead} == {"KILLED"}
    assert not tracking.client.list_artifacts(half_logged)
    assert list(Registry(trained, "s").aliases()) == ["runtime"]
    check_health(trained, "s")
    assert statuses(tracking)[alive[0]] == "KILLED"


@pytest.mark.stack
def test_a_version_that_was_left_behind_goes_at_the_next_training(two_targets, monkeypatch):
    def stop(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as broken, pytest.raises(KeyboardInterrupt):
        broken.setattr(judging, "tested_model", stop)
        train_site(two_targets, "s", targets=["runtime"])
    registry = Registry(two_targets, "s")
    assert [version.abandoned for version in registry.versions("runtime")] == [True]
    assert set(statuses(registry.tracking).values()) == {"KILLED"}
    store(two_targets, "s", steady_jobs(100, 5, by_user))
    train_site(two_targets, "s", targets=["runtime"])
    assert [version.number for version in registry.versions("runtime")] == [2]


@pytest.mark.stack
def test_a_person_swaps_the_champion_during_a_training_which_then_leaves_it(trained, monkeypatch):
    home = configured(trained, BASELINES_ONLY)
    store(home, "s", steady_jobs(400, 20, by_user))
    real = judging.Judge._verdict

    def by_hand():
        manual.promote_family(home, "s", "runtime", "request")
        manual.roll_back(home, "s", "runtime")
        manual.promote_version(home, "s", "runtime", 2)
        manual.release(home, "s", "runtime")

    def verdict(*arguments):
        person = threading.Thread(target=by_hand, daemon=True)
        person.start()
        person.join(120)
        assert not person.is_alive()
        return real(*arguments)

    monkeypatch.setattr(judging.Judge, "_verdict", verdict)
    (decision,) = train_site(home, "s").decisions
    assert decision.family == "request"
    assert "the champion changed during the training" in decision.reason


def test_a_champion_promoted_by_hand_counts_as_trained(two_targets):
    assert check_health(two_targets, "s").retrain == "it has never been trained"
    manual.promote_family(two_targets, "s", "runtime", "last2")
    assert check_health(two_targets, "s").retrain is None
