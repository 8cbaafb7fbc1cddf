"""GPU use and power, from training to what a person reads."""

import time

import numpy as np
import pandas as pd
import pytest

from jobcast.client import jobcast_client
from jobcast.features.history import History
from jobcast.jobs import job_table
from jobcast.models.families import family_named
from jobcast.pipeline.operations.health import check_health
from jobcast.pipeline.training.train import train_site
from jobcast.serving.answers import answer
from jobcast.serving.champions import Champions
from jobcast.serving.schemas import JobPrediction, PredictRequest
from jobcast.store.database import open_database
from jobcast.store.served import save_served
from jobcast.targets import GIB, TARGETS
from support.command import jobcast_here
from support.sites import FIRST, QUICK_OPTIONS, store

SCRIPT = "#!/bin/sh\n#SBATCH -J train -n 8 --gres=gpu:a100:8\n"


def site_jobs():
    """ada keeps her GPUs nearly full and bob leaves his idle. cy has none, but the log gives her jobs a zero."""
    rng, jobs = np.random.default_rng(0), []
    for number in range(240):
        user, gpus, busy, watts = [("ada", 8, 1.0, 3000), ("bob", 1, 0.05, 400), ("cy", 0, 0, 300)][
            number % 3
        ]
        submit = FIRST + 3600 * number
        jobs.append(
            {
                "job_id": str(number),
                "user": user,
                "name": "train",
                "cpus": 8,
                "gpus": gpus,
                "state": "completed",
            }
            | {"submit": submit, "start": submit, "end": submit + 1000, "energy_joules": 1000 * watts}
            | {"gpu_busy_share": min(busy * rng.lognormal(0, 0.1), 1), "gpu_mem_max_bytes": 40 * GIB * busy}
        )
    return job_table(jobs)


@pytest.fixture(scope="module")
def home(new_home):
    home = new_home('[defaults.training]\ntargets = ["gpu", "gpu_mem_max", "power"]\nmodels = ["last2"]')
    store(home, "s", site_jobs())
    train_site(home, "s")
    return home


def ask(home, jobs, **options):
    state, request = Champions(home).state("s"), PredictRequest(site="s", jobs=jobs, **options)
    return answer(home, request, state.models, state.history, state.info)


def test_only_jobs_that_ask_for_gpus_get_their_targets(home):
    cy, ada, unsaid, bob = ask(
        home,
        [{"user": "cy", "gpus": 0}, {"user": "ada", "gpus": 8}, {"user": "ada"}, {"user": "bob", "gpus": 1}],
    )
    assert bob["gpu"]["estimate"] < 0.1 < 0.8 < ada["gpu"]["estimate"] <= ada["gpu"]["p90"] <= 1
    assert ada["gpu_mem_max"]["estimate"] == 40 * GIB
    assert [job["power"]["estimate"] for job in (cy, ada, bob)] == [300, 3000, 400]
    assert not {"gpu", "gpu_mem_max"} & {*cy, *unsaid}
    assert "gpu" not in ask(home, [{"user": "cy"}])[0]


def test_a_job_that_will_share_a_node_is_not_told_the_power_of_a_whole_one(home):
    state, whole = Champions(home).state("s"), site_jobs().assign(queue="cpu", nodes=1.0)
    shared = whole.assign(cpus=2.0, energy_joules=np.nan)
    before_meters = whole.assign(energy_joules=np.nan, start=FIRST - 2.0, end=FIRST - 1.0, submit=FIRST - 2.0)
    parts = [whole, shared, shared.assign(queue="gpu", cpus=8.0), *[before_meters] * 4]
    history = History(job_table(pd.concat(parts).assign(job_id=lambda jobs: [*map(str, range(len(jobs)))])))
    asked = [
        ("cpu", 8, 1),
        ("cpu", 16, 2),
        (None, 8, 1),
        ("cpu", 1, 1),
        ("cpu", 7, 1),
        ("cpu", 8, 4),
        ("gpu", 8, 1),
    ]
    jobs = [{"user": "cy", "queue": queue, "cpus": cpus, "nodes": nodes} for queue, cpus, nodes in asked]
    found = answer(home, PredictRequest(site="s", jobs=jobs), state.models, history, state.info)
    assert ["power" in job for job in found] == [True] * 3 + [False] * 4


@pytest.mark.parametrize("family", ["request", "last2", "rf", "precedent"])
def test_a_share_of_gpus_stays_within_one(family):
    history, target = History(site_jobs()), TARGETS["gpu"]
    examples = history.examples(target, np.inf, 1000)
    assert set(examples.queries.jobs.user) == {"ada", "bob"}
    model = family_named(family)(target, 0, QUICK_OPTIONS.get(family))
    model.fit(examples, history)
    quantiles = model.predict(examples.queries.take(slice(-20, None)), history).quantiles
    assert quantiles.min() >= 0
    assert quantiles.max() == 1


def test_predict_speaks_of_the_gpus(home, tmp_path):
    (script := tmp_path / "job.sh").write_text(SCRIPT)
    printed = jobcast_here("predict", script, "--site", "s", "--user", "ada", home=home).stdout
    for expected in "train, by ada, on 8 a100 GPUs and 8 CPUs", "GPU use", "40 GiB", "3.0 kW":
        assert expected in printed


def test_the_light_client_does_too(home):
    class InProcess(jobcast_client.Client):
        def predict(self, site, jobs, **options):
            return ask(home, jobs, **options)

    found, lines = jobcast_client._predict(InProcess(), "s", {"user": "ada", "script": SCRIPT})
    assert JobPrediction.model_validate(found).gpu_request.type == "a100"
    assert lines[0] == "On 8 a100 GPUs:"
    assert {"GPU use", "peak memory of a GPU", "mean power"} <= {line.partition(":")[0] for line in lines}


def test_served_predictions_of_gpus_are_scored_when_their_jobs_end(home):
    now = time.time()
    store(home, "live", site_jobs()[:1].assign(submit=now - 100, start=now - 50, end=now, gpu_busy_share=0.8))
    note = {"job_id": "0", "gpu": {"model": "last2", "version": 1, "estimate": 0.4, "p10": 0.1, "p90": 0.9}}
    save_served(open_database(home), "live", [(note, now - 90)])
    assert check_health(home, "live").live["gpu"]["mean_accuracy"] == pytest.approx(0.5)
