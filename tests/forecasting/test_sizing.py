"""Simulations and forecasts in the site's main unit."""

import json

import pytest

from jobcast.forecasting.sizing import counted_unit
from jobcast.jobs import job_table
from jobcast.main_unit import CORE, GPU, NODE
from jobcast.pipeline.forecast.make import assembled
from jobcast.pipeline.forecast.site import Site
from jobcast.serving.champions import Champions
from jobcast.serving.when.poll import known_cluster
from jobcast.settings.forecast import Cluster
from jobcast.store.database import open_database
from jobcast.store.forecasts import load_forecast, save_forecast
from support.command import jobcast_here
from support.queues import DAY, HOUR, NOW, finished, futures_of, running, waiting
from support.sites import configured, store


def forecast_of(home, jobs):
    store(home, "s", job_table(jobs))
    site = Site.load(home, "s")
    now, futures = futures_of(site)
    save_forecast(open_database(home), assembled(site, now, futures, None, None, False, {}))
    forecast = load_forecast(open_database(home), "s")
    return forecast, {job.job_id: job for job in forecast.jobs}


def simulated(home, *flags):
    return jobcast_here(
        "simulate", "--site", "s", "--policy", "easy", "--absolute", "--runs", 2, *flags, home=home
    )


@pytest.mark.parametrize("cpus", [1, None])
def test_a_job_waits_for_gpus_where_they_are_the_main_unit(home, cpus):
    jobs = [
        finished("1", DAY, cpus=cpus and 64, gpus=8),
        running("2", cpus, gpus=6),
        waiting("3", cpus, gpus=4),
    ]
    forecast, by_id = forecast_of(home, jobs)
    assert (forecast.unit, forecast.capacity, by_id["3"].size(forecast.unit)) == ("gpu", 8, 4)
    assert by_id["3"].start.p50 == NOW + HOUR
    assert "1 running on 6 of 8 GPUs, 1 waiting" in forecast.summary()[0]
    site = Site.load(home, "s")
    assert "capacity_gpus" in site.size_note(site.cluster(site.jobs))
    assert known_cluster(home, "s", Champions(home).state("s")) == (site.cluster(site.jobs), "nothing")


def test_stated_gpus_are_counted_whatever_the_unit(home):
    home = configured(home, "[sites.s]\ncapacity_gpus = 2")
    forecast, by_id = forecast_of(
        home, [finished("1", DAY, 9, cpus=64), running("2", gpus=2), waiting("3", gpus=1)]
    )
    assert (forecast.capacity_text, by_id["3"].start.p50) == ("64 CPUs", NOW + HOUR)


def test_nodes_are_never_called_cpus(home):
    home = configured(home, "[sites.s]\ncapacity_nodes = 4")
    jobs = [finished(str(n), DAY, cpus=None, nodes=3) for n in range(2)]
    forecast, by_id = forecast_of(home, [*jobs, running("8", None, nodes=3), waiting("9", None, nodes=5)])
    assert "on 3 of 4 nodes" in forecast.summary()[0]
    assert by_id["9"].reason == "It needs more than its partition's 4 nodes."
    said = simulated(home, "--nodes", "+2", "--cpus", "8", "--user-cap", "nodes=3").stdout
    assert all(words in said for words in ("on 4 nodes", "6 nodes (+2)", "8 nodes (+4)", "3 nodes per user"))
    assert "CPU" not in said


def test_utilisation_and_the_widest_jobs_are_by_gpus(home):
    # The job with most CPUs is not the one with most GPUs.
    sizes = [(32, 1), (1, 8), *[(1, 1)] * 7]
    jobs = [finished(str(n), DAY, cpus=cpus, gpus=gpus) for n, (cpus, gpus) in enumerate(sizes)]
    store(home := configured(home, "[sites.s]\ncapacity_gpus = 8\ncapacity_cpus = 64"), "s", job_table(jobs))
    found = json.loads(simulated(home, "--json").stdout)
    (run,) = found["schedules"]
    assert (found["unit"], found["capacity"], found["capacity_cpus"]) == ("gpu", 8, 64)
    assert (run["gpu_utilisation"], run["utilisation"]) == (1, pytest.approx(40 / 128))
    assert run["gain"]["widest_mean_wait_seconds"]["value"]["mean"] == HOUR
    assert "9 jobs on 8 GPUs" in simulated(home).stdout
    refused = jobcast_here("simulate", "--site", "s", "--nodes", "+1", home=home, ok=False)
    assert "only in nodes" in refused.stderr


def test_a_unit_that_the_description_does_not_count_gives_way_to_cpus():
    plain = Cluster(partitions={"a": {"cpus": 8}})
    whole = Cluster(partitions={"a": {"cpus": 8, "whole_node_cpus": 4, "gpus": 2}})
    assert [counted_unit(plain, unit) for unit in (GPU, NODE)] == [CORE, CORE]
    assert [counted_unit(whole, unit) for unit in (GPU, NODE)] == [GPU, NODE]
