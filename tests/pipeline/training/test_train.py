"""Training, the gate and the registry together, on the real MLflow."""

import shutil
import time

import pytest

from jobcast.errors import JobcastError
from jobcast.features.history import History
from jobcast.models.registry.versions import CHAMPION, Registry, past_alias
from jobcast.pipeline.operations import upkeep
from jobcast.pipeline.operations.health import check_health
from jobcast.pipeline.training import manual
from jobcast.pipeline.training.contest import plan_contests
from jobcast.pipeline.training.train import ensure_past_models, train_site
from jobcast.settings.training import TrainingSettings
from jobcast.store.database import open_database
from jobcast.store.served import load_served, save_served
from jobcast.store.sites import site_names
from support.sites import FIRST, QUICK, by_size, by_user, configured, steady_jobs, store


@pytest.fixture
def trained(new_home):
    """A site whose champion is last2."""
    home = new_home()
    store(home, "s", steady_jobs(0, 400, by_user))
    assert decision(home).family == "last2"
    return home


def decision(home):
    return train_site(home, "s").decisions[0]


def test_each_contender_is_a_run_with_parameters_scores_and_a_plot(trained):
    tracking = Registry(trained, "s").tracking
    runs = [tracking.client.get_run(run.id) for run in tracking.latest_contest("runtime")]
    assert sorted(run.info.run_name for run in runs) == ["runtime/last2", "runtime/request", "runtime/rf"]
    assert len({run.data.params["data_fingerprint"] for run in runs}) == 1
    for run in runs:
        assert run.data.metrics["jobs"] == 80
        assert "last2 (100.0 %) is the best" in run.data.tags["decision"]
        assert "against_actual.png" in [file.path for file in tracking.client.list_artifacts(run.info.run_id)]
    assert tracking.client.get_model_version_by_alias("s.runtime", CHAMPION).tags["family"] == "last2"


def test_training_again_on_the_same_jobs_changes_nothing(trained):
    again = decision(trained)
    assert (again.promoted, again.version, len(Registry(trained, "s").versions("runtime"))) == (False, 1, 1)


def test_a_better_family_is_promoted_and_a_rollback_holds_until_released(trained):
    store(trained, "s", steady_jobs(400, 1_000, by_size))
    assert (decision(trained).family, Registry(trained, "s").lineage("runtime")) == ("rf", (1, 2))
    assert manual.roll_back(trained, "s", "runtime").number == 1
    held = decision(trained)
    assert (held.promoted, held.family, "chosen by hand" in held.reason) == (False, "last2", True)
    with pytest.raises(JobcastError, match="no earlier champion"):
        manual.roll_back(trained, "s", "runtime")
    manual.release(trained, "s", "runtime")
    assert decision(trained).family == "rf"


def test_a_fresh_fit_that_is_worse_than_the_champion_is_refused(new_home):
    home = new_home()
    store(home, "s", steady_jobs(0, 400, by_size))
    assert decision(home).family == "rf"
    store(home, "s", steady_jobs(400, 200, by_size))
    refused = decision(configured(home, QUICK + "fit_jobs = 1\n"))
    assert (refused.promoted, refused.version, "worse than the champion" in refused.reason) == (
        False,
        1,
        True,
    )
    assert decision(configured(home, QUICK)).promoted


def test_an_alias_moved_in_mlflow_is_a_manual_choice(trained):
    assert manual.promote_family(trained, "s", "runtime", "rf").number == 2
    manual.release(trained, "s", "runtime")
    registry = Registry(trained, "s")
    assert not registry.is_held("runtime")
    registry.tracking.client.set_registered_model_alias("s.runtime", CHAMPION, "1")
    assert [(each.version.number, each.held) for each in manual.list_models(trained, "s")] == [
        (2, False),
        (1, True),
    ]
    assert manual.roll_back(trained, "s", "runtime").number == 2


def test_a_damaged_version_is_never_promoted_and_a_damaged_champion_is_replaced(trained):
    version = Registry(trained, "s").champion("runtime")
    shutil.rmtree(trained.path / "mlflow" / "artifacts" / "s" / version.run_id / "artifacts" / "model")
    with pytest.raises(JobcastError, match="fails a test request"):
        manual.promote_version(trained, "s", "runtime", 1)
    assert decision(trained).version == 2


def test_models_of_a_past_moment_know_nothing_later_and_leave_the_champion(trained):
    moment, registry = FIRST + 300 * 1200 + 7, Registry(trained, "s")
    ensure_past_models(trained, "s", moment, ["runtime"])
    store(trained, "s", steady_jobs(400, 100, by_size))
    ensure_past_models(trained, "s", moment, ["runtime"])
    assert registry.aliases() == {"runtime": {CHAMPION: 1, past_alias(moment): 2}}
    assert registry.version("runtime", 2).known_until <= moment


def test_a_site_is_told_what_its_data_lacks(site_jobs, new_home):
    contests, left_out = plan_contests(History(steady_jobs(0, 100, by_user)), TrainingSettings(), {})
    assert [(each.target, each.families) for each in contests] == [
        ("runtime", ("request", "last2", "rf", "precedent"))
    ]
    assert ("job scripts" in left_out["cnn2d"], "read_bytes" in left_out["read_class"]) == (True, True)
    contests, left_out = plan_contests(History(site_jobs), TrainingSettings(budget="full"), {})
    assert (len(contests), len(contests[-1].families), left_out) == (11, 8, {})
    store(home := new_home(), "s", steady_jobs(0, 20, by_user))
    with pytest.raises(JobcastError, match="too little to learn from"):
        train_site(home, "s")


def serve_for(home, jobs, estimate, delay=1):
    answer = {"model": "last2", "version": 1, "estimate": estimate, "p10": 0, "p90": estimate}
    served = [({"job_id": job.job_id, "runtime": answer}, job.submit + delay) for job in jobs.itertuples()]
    save_served(open_database(home), "s", served)


def test_served_predictions_are_scored_and_a_fall_makes_training_due(trained, monkeypatch):
    assert check_health(trained, "s").retrain is None
    jobs = steady_jobs(400, 300, lambda _: 200)
    store(trained, "s", jobs)
    serve_for(trained, jobs[:250], 100)
    serve_for(trained, jobs[:250], 200)  # Only the first answer counts,
    serve_for(trained, jobs[250:], 200, delay=900)  # and none given after the job had ended.
    monkeypatch.setattr(time, "time", lambda: jobs["end"].max())
    health = check_health(trained, "s")
    assert health.live == {"runtime": pytest.approx({"jobs": 250, "mean_accuracy": 0.5, "p90_coverage": 0})}
    assert "down from 100 %" in health.retrain


def test_training_is_due_after_enough_jobs_or_time(trained):
    store(trained, "s", steady_jobs(400, 30, by_user))
    assert check_health(trained, "s").retrain is None
    assert "30 more jobs" in check_health(configured(trained, QUICK + "retrain_every_jobs = 30"), "s").retrain
    assert "last trained" in check_health(configured(trained, QUICK + "retrain_hours = 1e-9"), "s").retrain


def test_pruning_keeps_the_champion_and_erasing_and_removing_leave_nothing(trained):
    serve_for(trained, steady_jobs(0, 10, by_user), 1)
    assert upkeep.erase_user(trained, "s", "u1") == 80
    assert len(load_served(open_database(trained), "s")) == 8
    assert decision(trained).version == 2
    assert upkeep.prune(trained, "s") == {"versions": 0, "runs": 0, "predictions": 8, "forecasts": 0}
    assert upkeep.prune(trained, "s", days=0) == {"versions": 1, "runs": 3, "predictions": 0, "forecasts": 0}
    registry = Registry(trained, "s")
    assert registry.load(registry.champion("runtime")).name == "last2"
    upkeep.remove_site(trained, "s")
    assert (site_names(open_database(trained)), registry.aliases(), registry.tracking.runs()) == ([], {}, [])
    assert not list((trained.path / "mlflow" / "artifacts" / "s").iterdir())
