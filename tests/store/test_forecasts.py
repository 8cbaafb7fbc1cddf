import re
import time

import pytest
from sqlalchemy import func, select

from jobcast.forecast import Score
from jobcast.jobs import job_table
from jobcast.store import forecasts
from jobcast.store.announcements import record_announcement
from jobcast.store.database import open_database
from jobcast.store.schema.forecasts import announced_bursts, forecast_jobs
from jobcast.store.sites import remove_site
from support.queues import DAY, HOUR, NOW, burst_at, example_forecast, finished, sweep_burst
from support.sites import store


@pytest.fixture
def engine(any_home):
    for site in ("test", "other"):
        store(any_home, site, job_table([finished("1", DAY)]))
    return open_database(any_home)


def test_a_forecast_comes_back_whole_and_a_rerun_replaces_it(engine):
    assert forecasts.load_forecast(engine, "test") is None
    for forecast in example_forecast(), example_forecast(jobs=[], io=None), example_forecast(notes=["again"]):
        forecasts.save_forecast(engine, forecast)
        assert forecasts.load_forecast(engine, "test") == forecast
    assert forecasts.unscored(engine, "test", NOW + DAY) == [(NOW, NOW + DAY)]
    assert forecasts.load_forecast(engine, "other") is None
    assert forecasts.load_forecast(engine, "test", with_jobs=False).jobs == []
    remove_site(engine, "test")
    with engine.connect() as connection:
        assert connection.scalar(select(func.count()).select_from(forecast_jobs)) == 0


def test_the_live_forecast_is_served_until_it_is_old_or_its_successor_fails(any_home, engine):
    assert not forecasts.mark_stale(engine, "test", "down")
    forecasts.save_forecast(engine, example_forecast(moment=time.time() - 3 * HOUR, live=True))
    forecasts.save_forecast(engine, example_forecast())
    assert forecasts.latest_forecast(any_home, "test").stale_reason == "No forecast has been made for 3 h."
    forecasts.save_forecast(engine, example_forecast(moment=time.time(), live=True))
    assert not forecasts.latest_forecast(any_home, "test").stale
    assert forecasts.mark_stale(engine, "test", "down")
    assert forecasts.latest_forecast(any_home, "test").stale_reason == "down"


def test_a_forecast_shows_the_last_score_until_it_has_its_own(engine):
    for moment in NOW, NOW + HOUR:
        forecasts.save_forecast(engine, example_forecast(moment=moment))
    score = Score(moment=NOW, figures={"start_coverage": 0.5}, actual_bytes_per_second=[1.0, None])
    forecasts.save_score(engine, "test", score)
    assert forecasts.load_forecast(engine, "test").score == score
    assert forecasts.unscored(engine, "test", NOW + DAY) == []
    assert len(forecasts.unscored(engine, "test", NOW + 2 * DAY)) == 1


def test_pruning_spares_the_served_forecast_and_other_sites(engine):
    for site in ("test", "other"):
        for hours in range(3):
            forecasts.save_forecast(engine, example_forecast(site, NOW + hours * HOUR))
    assert forecasts.prune_forecasts(engine, "test", NOW + 1) == 1
    assert forecasts.prune_forecasts(engine, "test", NOW + DAY) == 1
    assert forecasts.load_forecast(engine, "test").moment == NOW + 2 * HOUR
    assert forecasts.load_forecast(engine, "other", NOW) is not None


def test_a_forgotten_user_leaves_no_trace(engine):
    for site in ("test", "other"):
        forecasts.save_forecast(engine, example_forecast(site))
    record_announcement(engine, "test", burst_at(NOW, "7"))
    assert forecasts.forget_user(engine, "test", "ada") == 1
    left = forecasts.load_forecast(engine, "test")
    assert {job.user for job in left.jobs} == {"bob"} and left.io.bursts[0].causes == []
    assert forecasts.load_forecast(engine, "other") == example_forecast("other")
    with engine.connect() as connection:
        assert connection.scalars(select(announced_bursts.c.job_id)).all() == [""]


def test_a_forgotten_user_is_no_cause_and_not_to_be_held_even_if_their_jobs_are_gone(engine):
    bursts = [sweep_burst(NOW), sweep_burst(NOW + 5 * HOUR, (20, 21), "bob", "mesh")]
    forecasts.save_forecast(engine, example_forecast(bursts=bursts, jobs=[]))
    forecasts.forget_user(engine, "test", "ada")
    left = forecasts.load_forecast(engine, "test")
    assert not re.search(r'ada|scan|"1[012]"|10,11', left.model_dump_json())
    assert left.io.bursts[1] == bursts[1]


def test_pruning_keeps_the_jobs_only_of_forecasts_that_are_served_or_await_a_score(engine, monkeypatch):
    for hour in range(4):
        forecasts.save_forecast(
            engine, example_forecast().model_copy(update={"moment": NOW + hour * HOUR, "made_at": NOW})
        )
    for hour in (0, 3):
        forecasts.save_score(engine, "test", Score(moment=NOW + hour * HOUR, figures={}))
    assert forecasts.prune_forecast_jobs(engine, "test") == len(example_forecast().jobs)
    kept = [forecasts.load_forecast(engine, "test", NOW + hour * HOUR) for hour in range(4)]
    assert [bool(forecast.jobs) for forecast in kept] == [False, True, True, True]
    monkeypatch.setattr(forecasts, "MANY_UNSCORED", 1)
    monkeypatch.setattr("time.time", lambda: NOW + 16 * DAY)
    assert forecasts.prune_forecasts(engine, "test", 0) == 1
    assert forecasts.load_forecast(engine, "test", NOW + HOUR) is None


def test_the_latest_records_before_a_moment_come_oldest_first(engine, monkeypatch):
    monkeypatch.setattr(forecasts, "MOST_RECORDS", 2)
    for hour, record in (2, b"c"), (0, b"a"), (1, b"b"), (3, None), (4, b"e"):
        forecasts.save_forecast(engine, example_forecast(moment=NOW + hour * HOUR), record)
    assert forecasts.earlier_records(engine, "test", NOW + 4 * HOUR) == [b"b", b"c"]
    assert forecasts.earlier_records(engine, "other", NOW + DAY) == []
