"""A forecast through the service's routes, in this process, so that its model of waits can be made to fail."""

import time

import numpy as np
import pytest
from fastapi.testclient import TestClient

from jobcast.client.jobcast_client import Client, ServiceError
from jobcast.features.history import History
from jobcast.forecasting.futures import sample_futures
from jobcast.jobs import TIME_COLUMNS, job_table
from jobcast.models.baselines import LastTwo, LastWait
from jobcast.models.registry.versions import Stamp
from jobcast.pipeline.forecast import make, questions
from jobcast.pipeline.forecast.make import forecast_site
from jobcast.serving.answers import Served
from jobcast.serving.champions import Champions, SiteState
from jobcast.serving.recorder import Recorder
from jobcast.serving.routes import build_app
from jobcast.targets import RUNTIME, WAIT
from support.queues import HOUR, NOW, finished, waiting
from support.sites import store


@pytest.fixture
def forecast(home, monkeypatch):
    """Of an idle site, whose jobs have all waited three hours. `on_waits` is called with each question of waits."""

    def forecast(queued, on_waits, written=None):
        past = [finished(str(n), (2 + n) * HOUR, write_bytes=written) for n in range(60)]
        jobs = [job | {"submit": job["start"] - 3 * HOUR} for job in past]
        jobs = job_table([*jobs, *(waiting(f"w{n}") for n in range(queued))])
        jobs = jobs.assign(**{name: jobs[name] + time.time() // 1 - NOW for name in TIME_COLUMNS})
        store(home, "s", jobs)
        champions, wait = Champions(home), LastWait(WAIT)
        models = {model.target.name: Served(model, Stamp(1, 0)) for model in (LastTwo(RUNTIME), wait)}
        champions.states["s"] = SiteState(None, History(jobs), models)
        service = TestClient(build_app(champions, Recorder(home)), raise_server_exceptions=False)

        def call(_, path, body):
            if (response := service.post(path, json=body)).is_error:
                raise ServiceError(response.text, response.status_code)
            return response.json()

        predict = wait.predict
        monkeypatch.setattr(wait, "predict", lambda asked, *rest: on_waits(asked) or predict(asked, *rest))
        monkeypatch.setattr(Client, "_call", call)
        return forecast_site(home, "s", "http://127.0.0.1:1")

    return forecast


def test_a_sound_model_of_waits_gives_the_start(forecast):
    made = forecast(1, lambda _: None)
    assert made.models["wait"] == "last_wait (version 1)"
    assert made.jobs[0].start.p50 - made.moment > 2 * HOUR


def test_a_model_of_waits_that_fails_is_asked_no_more_and_the_starts_are_simulated(forecast):
    failures = []

    def fail_on_real_jobs(queries):
        if queries.jobs.job_id[0]:
            failures.append(queries)
            raise ValueError("no good")

    made = forecast(8, fail_on_real_jobs)
    assert list(made.models) == ["runtime"] and len(failures) == 1
    assert made.jobs[0].start.p50 == made.moment
    assert any("the model of waits failed" in note for note in made.notes)


def test_a_slow_model_of_waits_is_not_waited_for(forecast, monkeypatch):
    monkeypatch.setattr(questions, "MOST_SECONDS_FOR_WAITS", 0.05)
    made = forecast(2, lambda _: time.sleep(0.06))
    assert list(made.models) == ["runtime"] and made.counts["waiting"] == 2
    assert any("took too long" in note for note in made.notes)


def test_with_no_model_of_bytes_the_queue_moves_what_the_latest_jobs_did(forecast, monkeypatch):
    drawn = []
    monkeypatch.setattr(
        make, "sample_futures", lambda *given: drawn.append(sample_futures(*given)) or drawn[0]
    )
    made = forecast(1, lambda _: None, written=1e12)
    assert np.median(drawn[0].bytes) == pytest.approx(1e12, rel=0.1)
    assert any("No IO model is trained" in note for note in made.notes)


def test_an_empty_queue_needs_no_model_of_waits(forecast):
    assert forecast(0, lambda _: 1 / 0).jobs == []
