"""Training, the gate and the registry together, on the real MLflow."""

import shutil

import mlflow
import pytest

from jobcast.errors import JobcastError
from jobcast.features.history import History
from jobcast.jobs import COLUMNS
from jobcast.models.families import families_of
from jobcast.models.registry.tracking import NOTE
from jobcast.models.registry.versions import CHAMPION, Registry, past_alias
from jobcast.pipeline.training import manual
from jobcast.pipeline.training.contest import plan_contests
from jobcast.pipeline.training.data import fingerprint, past_sample
from jobcast.pipeline.training.leftovers import correct_past_outcomes
from jobcast.pipeline.training.train import ensure_past_models, train_site
from jobcast.settings.training import TrainingSettings
from jobcast.targets import RUNTIME, TARGETS, WAIT
from support.sites import FIRST, QUICK, by_size, by_user, configured, steady_jobs, store


def decision(home):
    return train_site(home, "s").decisions[0]


def test_each_challenger_is_a_run_with_parameters_scores_and_a_plot(trained):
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
    assert not again.promoted
    assert again.version == 1
    assert len(Registry(trained, "s").versions("runtime")) == 1


def test_a_better_family_is_promoted_and_a_rollback_holds_until_released(trained):
    store(trained, "s", steady_jobs(400, 1_000, by_size))
    assert (decision(trained).family, Registry(trained, "s").lineage("runtime")) == ("rf", (1, 2))
    assert manual.roll_back(trained, "s", "runtime").number == 1
    held = decision(trained)
    assert not held.promoted
    assert held.family == "last2"
    assert "chosen by hand" in held.reason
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
    assert not refused.promoted
    assert refused.version == 1
    assert "worse than the champion" in refused.reason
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
    assert registry.aliases() == {"runtime": {CHAMPION: 1}}
    assert [version.number for version in registry.versions("runtime")] == [1]
    assert registry.past.aliases() == {"runtime": {past_alias(moment): 1}}
    version = registry.as_of(moment)["runtime"][0]
    assert version.known_until <= moment
    assert registry.load(version).fitted
    outcomes = {run.tags["outcome"] for run in registry.tracking.runs(purpose="past")}
    assert outcomes == {"used for a past moment", "not used"}


def test_a_site_is_told_what_its_data_lacks(site_jobs, new_home):
    contests, left_out = plan_contests(History(steady_jobs(0, 100, by_user)), TrainingSettings(), {})
    assert [(each.target, each.families) for each in contests] == [
        ("runtime", ("request", "last2", "rf", "precedent"))
    ]
    assert "job scripts" in left_out["cnn2d"]
    assert "read_bytes" in left_out["read_class"]
    assert "needs a log with real waits" in left_out["wait"]
    contests, left_out = plan_contests(History(site_jobs), TrainingSettings(budget="full"), {})
    assert [each.target for each in contests] == [name for name in TARGETS if name not in left_out]
    families = {each.target: each.families for each in contests}
    assert families["write_class"] == tuple(families_of(RUNTIME))
    assert families["wait"] == tuple(families_of(WAIT))
    assert list(left_out) == ["gpu", "gpu_mem_max", "power"]
    assert "with gpu_busy_share and gpus, and there are 0" in left_out["gpu"]
    assert "with energy_joules" in left_out["power"]
    peaks = History(site_jobs.assign(gpus=1.0, gpu_peak_share=0.5))
    assert "only a peak" in plan_contests(peaks, TrainingSettings(targets=["gpu"]), {})[1]["gpu"]
    store(home := new_home(), "s", steady_jobs(0, 20, by_user))
    with pytest.raises(JobcastError, match="too little data to train"):
        train_site(home, "s")


def test_mlflow_describes_everything_with_units_and_real_durations(trained):
    registry = Registry(trained, "s")
    client, runs = registry.tracking.client, registry.tracking.latest_contest("runtime")
    assert "`mean_accuracy` | share, 0 to 1" in client.get_experiment_by_name("jobcast-s").tags[NOTE]
    assert "runtime (seconds)" in client.get_registered_model("s.runtime").description
    version = client.get_model_version("s.runtime", "1")
    assert "runtime (seconds)" in version.description
    assert registry.champion("runtime").reason == runs[0].tags["decision"]
    for run in runs:
        assert [name for name in run.scores if f"| `{name}` |" not in run.tags[NOTE]] == []
        assert "`mean_absolute_error` | seconds" in run.tags[NOTE]
        assert run.scores["holdout_span_seconds"] == 79 * 1200
        assert run.scores["holdout_longest_seconds"] == 500
        info = client.get_run(run.id).info
        assert info.status == "FINISHED"
        assert (info.end_time - info.start_time + 1) / 1000 >= run.scores["fit_seconds"] * run.scores["fits"]
    model = mlflow.pyfunc.load_model(version.source)
    assert model.metadata.signature.inputs.input_names() == list(COLUMNS)
    answer = model.predict(model.input_example)
    mlflow.models.validate_schema(answer, model.metadata.signature.outputs)
    assert list(answer) == model.metadata.signature.outputs.input_names()


def test_a_past_model_of_an_earlier_release_is_still_used_and_loses_its_wrong_tag(trained):
    moment, registry = FIRST + 300 * 1200 + 7, Registry(trained, "s")
    run_id = registry.tracking.log("run", {"purpose": "past", "outcome": "promoted"}, {}, {}, {})
    model, data = registry.load(registry.champion("runtime")), fingerprint(past_sample(trained, "s", moment))
    registry.set_alias(registry.register(model, run_id, moment, data, ""), past_alias(moment))
    ensure_past_models(trained, "s", moment, ["runtime"])
    assert registry.as_of(moment)["runtime"][0].run_id == run_id
    correct_past_outcomes(registry)
    assert registry.tracking.run(run_id).tags["outcome"] == "used for a past moment"
