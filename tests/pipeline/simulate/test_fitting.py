import numpy as np
import pytest

from jobcast.pipeline.simulate.compare import compare_schedules
from jobcast.pipeline.simulate.gains import perturbed_waits
from jobcast.pipeline.simulate.nearness import Nearness
from jobcast.pipeline.simulate.outages import SLICES, Outages
from jobcast.settings.training import TrainingSettings
from jobcast.simulation.workload import POLICIES
from support.logs import POOL, scheduled, submitted, workload_of
from support.queues import DAY, HOUR, site_of

CAPPED = POOL | {"limits": [{"jobs": 3}]}


def compared(jobs, cluster=POOL, fit=True):
    return compare_schedules(
        site_of(jobs, cluster), ["sjbf"], ["actual"], TrainingSettings(), fit=fit, runs=4
    )


def half_down(jobs, days=(10, 16)):
    start, end = (np.full(SLICES // 2, jobs["submit"][0] + day * DAY) for day in days)
    return Outages(24, 0, np.zeros(SLICES // 2, int), np.arange(SLICES // 2), start, end)


def with_true_runtimes(workload):
    workload.jobs["estimate"] = workload.jobs["runtime"]
    return workload


def test_nothing_is_fitted_to_a_log_that_the_description_explains():
    baseline = compared(scheduled(submitted())).baseline
    assert baseline.fit.parts() == []
    assert baseline.nearness.verdict == "near"
    assert baseline.nearness.accuracy == 1


@pytest.mark.parametrize("seed", range(3))
def test_a_hidden_cap_is_found_and_with_it_the_true_gain(seed):
    log = scheduled(submitted(load=0.4, seed=seed), CAPPED)
    fitted, true = compared(log), compared(log, CAPPED, fit=False)
    assert fitted.baseline.unfitted.accuracy < 0.95
    assert fitted.baseline.nearness.verdict == "near"
    assert "a cap of 3 jobs per user" in fitted.baseline.fit.parts()
    gains = [found.schedules[0].gain.mean_wait_seconds.change.mean for found in (fitted, true)]
    assert gains[0] == pytest.approx(gains[1], abs=0.03)


def test_a_hidden_outage_is_found_and_does_not_hide_the_gain():
    jobs = submitted()
    log = scheduled(jobs, change=half_down(jobs).added_to)
    found = compared(log)
    outages = found.baseline.fit.outages
    days = (outages.start.min() - jobs["submit"][0]) / DAY, (outages.end.max() - jobs["submit"][0]) / DAY
    assert days == pytest.approx((10, 16), abs=1)
    assert found.baseline.nearness.distance < found.baseline.unfitted.distance / 2
    truth = [
        perturbed_waits(half_down(jobs).added_to(workload), POLICIES[policy], 4)[:, : len(jobs)].mean()
        for policy, workload in (("sjbf", with_true_runtimes(workload_of(jobs))), ("easy", workload_of(jobs)))
    ]
    change = found.schedules[0].gain.mean_wait_seconds.change.mean
    assert change == pytest.approx(truth[0] / truth[1] - 1, abs=0.04)


def test_hidden_fair_share_is_found():
    log = scheduled(
        submitted(load=0.85), POOL | {"priority": {"fair_share_weight": 1000, "age_weight": 1000}}
    )
    assert compared(log).baseline.fit.weights.fair_share_days == 7


def test_idle_cpus_are_no_outage_while_no_job_waits_or_the_gpus_are_full():
    quiet = scheduled(submitted(load=0.01, count=100))
    assert Outages.fit(workload_of(quiet), quiet["start"].to_numpy(), 24).share == 0
    cluster = {"partitions": {"all": {"cpus": 40, "gpus": 2, "queues": ["*"]}}}
    log = scheduled(submitted(count=500).assign(gpus=1.0, cpus=1.0), cluster)
    assert (log["start"] - log["submit"]).max() > 2 * DAY
    assert Outages.fit(workload_of(log, cluster), log["start"].to_numpy(), 24).share == 0


def test_gpus_that_the_description_lacks_are_fitted():
    jobs = submitted(load=0.15).assign(gpus=1.0)
    log = scheduled(jobs, {"partitions": {"all": {"cpus": 40, "gpus": 2, "queues": ["*"]}}})
    baseline = compared(log).baseline
    assert baseline.fit.parts() == ["2 GPUs"]
    assert baseline.nearness.accuracy == 1


def test_a_log_of_only_some_jobs_is_called_so():
    log = scheduled(submitted(count=6_000, load=1.05))
    found = compared(log[::8].reset_index(drop=True))
    assert found.to_json()["relative_only"] is True
    assert "only some of the machine's jobs" in found.baseline.sentences()[-1]


def test_a_log_with_no_waits_checks_nothing_and_is_not_fitted():
    baseline = compared(submitted()).baseline
    assert baseline.nearness.verdict == "unknown"
    assert baseline.fit.parts() == []
    assert "cannot be checked" in baseline.sentences()[0]


def test_the_right_mean_with_the_wrong_jobs_waiting_is_not_near():
    logged = np.random.default_rng(0).exponential(5 * HOUR, 1_000)
    assert Nearness.of(1.2 * logged, logged).verdict == "near"
    assert Nearness.of(logged[::-1], logged).verdict == "far"
    assert Nearness.of(logged / 15, logged).hardly_queues
