import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from jobcast.errors import JobcastError
from jobcast.jobs import LATER_COLUMNS, USAGE_COLUMNS, job_table
from jobcast.pipeline.backtest import moments, turnaround
from jobcast.pipeline.backtest.run import backtest_site
from jobcast.settings.training import TrainingSettings
from jobcast.simulation.bandwidth import Minutes, logged_timeline
from support.command import jobcast_here, jobcast_json
from support.queues import DAY, HOUR, NOW, finished, site_of
from support.sites import queueing_jobs, store

CLUSTER = {"partitions": {"all": {"cpus": 512, "queues": ["*"]}}}
OPTIONS = {
    "rf": {"trees": 10},
    "mlp": {"epochs": 1},
    "precedent": {"steps": 30},
    "queue_state": {"steps": 20},
}
TRAINING = TrainingSettings(options=OPTIONS)
SAMPLE = 5


@pytest.fixture(autouse=True)
def few_turnarounds(monkeypatch):
    monkeypatch.setattr(turnaround, "MOST_WORK", 1)
    monkeypatch.setattr(turnaround, "FEWEST_FORECASTS", SAMPLE)


def backtest(
    jobs,
    cluster=CLUSTER,
    count=10_000,
    forecasts=12,
    family="last2",
    waits=None,
    lag=300,
    only=None,
    **options,
):
    site = site_of(jobs, cluster, futures=20, **options)
    return backtest_site(
        site, family, TRAINING.model_copy(update={"ingest_lag_seconds": lag}), count, forecasts, waits, only
    )


@pytest.fixture
def situations(monkeypatch):
    """What each forecast of a backtest is made from: the hourly ones, then the simulated and the logged system's."""
    seen, served = [], moments.sample_futures
    monkeypatch.setattr(moments, "sample_futures", lambda now, *rest: seen.append(now) or served(now, *rest))
    return seen


def regular_site():
    """Every six hours two users submit an hour's job that fills the machine and asks for three. One writes."""
    return [
        finished(
            f"{n}{user}", 20 * DAY - HOUR * (6 * n + turn), user=user, cpus=4, requested_seconds=3 * HOUR
        )
        | {"submit": NOW - 20 * DAY + 6 * HOUR * n + turn, "write_bytes": rate * HOUR}
        for n in range(70)
        for turn, (user, rate) in enumerate([("ada", 1e6), ("bob", 2e9)])
    ]


def test_a_site_that_always_does_the_same_is_forecast_exactly():
    made = backtest(regular_site(), None, count=55, forecasts=24, lag=0, threshold_bytes_per_second=1e9)
    found = made.to_json()
    for figures in found["turnaround"].values():
        assert figures["jobs"] == SAMPLE
        assert (figures["mean_accuracy"], figures["coverage"]) == pytest.approx((1, 1))
        assert figures["request_mean_accuracy"] == pytest.approx(1 / 3, abs=0.001)
    assert set(found["io"]) == {"at_start", "at_submission", "next_hour", "whole_horizon"}
    for case in ("at_start", "at_submission"):
        figures = found["io"][case]
        assert min(figures["sensitivity"], figures["precision"]) > 0.95
        assert figures["brier"] < 0.02 < figures["base_rate_brier"]
        assert [window["minutes"] for window in figures["windows"]][::9] == [1, 60]
    # The first forecasts are cautious, and the later ones have learned to believe the futures.
    errors = (
        np.where(made.hourly.minutes.scored, made.hourly.minutes.probability - made.hourly.bursting, 0) ** 2
    )
    assert errors[-8:].mean() < 0.02 < errors[0].mean()
    assert "beat the base rate up to 24 h" in found["verdict"][1]


def series_of(jobs, days=21):
    """The jobs' writes, and reads that belong to no job."""
    minutes = Minutes(NOW - 21 * DAY, days * 1440)
    written = logged_timeline(job_table(jobs), minutes)[1]
    series = pd.DataFrame({"read_bytes_per_second": 5e9, "write_bytes_per_second": written})
    return series.assign(minute=minutes.first + 60 * np.arange(minutes.count))


def test_a_measured_series_is_the_truth():
    found = backtest(regular_site(), None, count=60, series=series_of(regular_site()), only="bursts")
    assert found.hourly.is_measured
    assert len(found.hourly.made_at) == 12
    for case in ("at_start", "whole_horizon"):
        assert np.nanmin(found.io[case].actual) == 5e9
        assert found.io[case].figures(0.5)["mean_accuracy"] > 0.9


def test_a_series_is_enough_where_the_jobs_have_no_bytes():
    jobs = [job | {"write_bytes": None} for job in regular_site()]
    found = backtest(
        jobs, None, series=series_of(regular_site()), threshold_bytes_per_second=6e9, only="bursts"
    )
    assert set(found.io) == {"next_hour", "whole_horizon"}
    assert found.hourly.leads[-1].brier["forecast"] < found.hourly.leads[-1].brier["base_rate"]


def test_a_series_that_stopped_long_ago_leaves_the_job_log_as_the_truth():
    found = backtest(
        regular_site(), None, forecasts=3, series=series_of(regular_site(), days=3), only="bursts"
    )
    assert not found.hourly.is_measured
    assert np.nanmin(found.hourly.minutes.actual) == 0


def test_a_series_of_other_days_than_the_jobs_is_not_called_no_data():
    jobs, series = [job | {"write_bytes": None} for job in regular_site()], series_of(regular_site(), days=1)
    found = backtest(jobs, None, series=series.assign(minute=series["minute"] - 60 * DAY), only="bursts")
    assert found.hourly is None and "jobs and traffic of the same days" in found.verdict()[-1]


def test_the_measurements_of_jobs_are_read_once_for_each_forecast():
    read_at, site = [], site_of(regular_site(), futures=20)
    site = replace(site, job_io=lambda _, moment: read_at.append(moment))
    backtest_site(site, "last2", TRAINING, 1000, 8, only="bursts")
    assert len(read_at) == len(set(read_at)) > 0


def test_bytes_are_predicted_by_their_own_champion_unless_a_model_is_named(home, monkeypatch):
    store(home, "s", job_table(regular_site()))
    champions = {"runtime": "request", "write_bytes": "last2", "wait": "no_wait"}
    monkeypatch.setattr("jobcast.pipeline.training.train.champion_family", lambda *key: champions.get(key[2]))
    options = "backtest", "--site", "s", "--only", "bursts", "--forecasts", 1, "--threshold", "1e9"
    served, named = (
        json.loads(jobcast_here(*options, *more, "--json").stdout) for more in ((), ("--model", "request"))
    )
    assert (served["model"], served["io_models"]) == ("request", {"write_bytes": "last2"})
    assert named["io_models"] == {"write_bytes": "request"}
    assert served["io"]["at_start"]["brier"] < named["io"]["at_start"]["brier"]


def test_a_later_series_does_not_move_earlier_forecasts():
    series = series_of(regular_site())
    real = backtest(regular_site(), None, forecasts=8, series=series, only="bursts").hourly
    moment = real.made_at[5]
    series.loc[series["minute"] >= moment, "read_bytes_per_second"] *= 9
    other = backtest(regular_site(), None, forecasts=8, series=series, only="bursts").hourly
    for name in ("probability", "p10", "p90"):
        first, second = (getattr(each.minutes, name) for each in (real, other))
        assert np.array_equal(first[:6], second[:6])
        assert not np.array_equal(first[6:], second[6:])


@pytest.mark.parametrize(
    ("family", "waits"),
    [
        ("last2", "no_wait"),
        pytest.param("last2", "queue_state", marks=pytest.mark.stack),
        ("rf", "last_wait"),
        ("mlp", None),
        ("precedent", None),
    ],
)
def test_later_outcomes_do_not_move_earlier_forecasts(site_jobs, family, waits, situations):
    jobs, count = site_jobs[:500], 100
    real = backtest(jobs, count=count, forecasts=8, family=family, waits=waits)
    hourly = np.array([now.moment for now in situations[: -2 * SAMPLE]])
    made_at = hourly[-len(real.io["whole_horizon"].p90) :] - TRAINING.ingest_lag_seconds
    submitted = np.array([now.moment for now in situations[-SAMPLE:]]) - TRAINING.ingest_lag_seconds

    # The change begins just after a forecast's last ingest, where the smallest look ahead would show.
    moment = made_at[made_at < jobs["submit"].iloc[-count // 3]][-1] + 1
    altered, later = jobs.copy(), jobs["end"] >= moment
    altered.loc[later, list(USAGE_COLUMNS)] *= 50
    altered.loc[later, "state"] = "failed"
    # The log's last end stays, since it decides at which hours the forecasts are made.
    altered.loc[later & (jobs["end"] < jobs["end"].max() - HOUR), "end"] += HOUR
    other = backtest(altered, count=count, forecasts=8, family=family, waits=waits)

    cases = [
        (submitted, [each.turnarounds["logged"].turnarounds for each in (real, other)]),
        (made_at, [each.io["whole_horizon"].p90 for each in (real, other)]),
    ]
    for times, (first, second) in cases:
        earlier = times < moment
        assert earlier.sum() >= 2
        assert np.array_equal(first[earlier], second[earlier])
        assert not np.array_equal(first[~earlier], second[~earlier])


def test_a_turnaround_is_forecast_from_the_queue_at_the_last_ingest_and_the_new_job(situations):
    jobs, lag = queueing_jobs(200), HOUR
    backtest(jobs, {"partitions": {"main": {"cpus": 16}}}, lag=lag)
    for now in situations[-SAMPLE:]:
        ingested = site_of(jobs).at(now.moment - lag)
        assert_frame_equal(*(job_table(queue) for queue in (now.queue[:-1], ingested.queue)))
        assert set(now.past["job_id"][:-1]) == set(ingested.past["job_id"])
        assert now.queue["submit"].iloc[-1] == now.moment
        assert now.queue[list(LATER_COLUMNS)].iloc[-1].dropna().to_dict() == {"state": "pending"}
    assert max(len(now.queue) for now in situations[-SAMPLE:]) > 2


def test_the_model_of_waits_learns_a_rule_that_the_simulator_lacks():
    """The machine is idle, yet each job is kept waiting for three hours."""
    kept = [job | {"submit": job["start"] - 3 * HOUR} for job in regular_site()[::2]]
    found = {
        waits: backtest(kept, count=10, forecasts=2, waits=waits, threshold_bytes_per_second=1).to_json()
        for waits in (None, "last_wait")
    }
    assert found["last_wait"]["wait_model"] == "last_wait"
    assert found["last_wait"]["turnaround"]["logged"]["mean_accuracy"] == pytest.approx(1)
    assert found[None]["turnaround"]["logged"]["mean_accuracy"] == pytest.approx(1 / 4)
    figures = found[None]["turnaround"]["logged"]
    assert figures["unchanged_wait_accuracy"] == pytest.approx(1)
    assert figures["wait_accuracy"] == figures["request_wait_accuracy"] == pytest.approx(1 / 19)
    assert found["last_wait"]["turnaround"]["simulated"] == found[None]["turnaround"]["simulated"]


def test_a_turnaround_forecast_does_not_know_which_partition_its_job_will_get():
    """The last job finds `cpu` taken, and `big` free."""
    cluster = {"partitions": {"cpu": {"cpus": 4}, "big": {"cpus": 4}}}
    *earlier, last = (job | {"write_bytes": None} for job in regular_site())

    def waits(got):
        jobs = [job | {"queue": "cpu"} for job in earlier] + [
            last | {"queue": "cpu,big", "allocated_queue": got}
        ]
        return backtest(jobs, cluster, count=2, lag=0).turnarounds["simulated"].waits[-1].tolist()

    assert waits("cpu") == waits("big") == [0, 0, 0]


def test_too_few_jobs_or_a_model_of_the_wrong_kind():
    with pytest.raises(JobcastError, match="no model of waits"):
        backtest(regular_site(), waits="rf")
    with pytest.raises(JobcastError, match="--wait-model"):
        backtest(regular_site(), family="last_wait")
    with pytest.raises(JobcastError, match="there are 10"):
        backtest(regular_site()[:10])


def test_the_command_prints_tables_and_writes_the_plots(home, tmp_path):
    store(home, "s", job_table(regular_site()))
    options = "backtest", "--site", "s", "--model", "last2", "--forecasts", 3, "--threshold", "1e9"
    options += "--wait-model", "last_wait"
    printed = jobcast_here(*options, "--out", tmp_path / "b.html", "--minutes", tmp_path / "m.csv").stdout
    assert all(
        words in printed
        for words in ("last_wait", "users' requests", "nothing changes", "the base rate", "Brier")
    )
    assert (tmp_path / "b.html").read_text().count('<figure class="chart">') == 2 * 2 + 2 + 4 * 3
    assert "The 80 % band held" in printed.partition("Verdict")[2].splitlines()[-1]
    minutes = pd.read_csv(tmp_path / "m.csv", parse_dates=["made_at", "minute"])
    assert list(minutes) == ["made_at", "minute", "burst_probability", "p10", "p50", "p90"]
    assert (minutes["minute"] - minutes["made_at"]).dt.total_seconds().tolist() == 3 * list(range(0, DAY, 60))
    assert minutes["burst_probability"].between(0.001, 0.99).all()
    bare = job_table(regular_site())
    store(home, "bare", bare.assign(write_bytes=np.nan, submit=bare["start"]))
    found = jobcast_json(
        "backtest", "--site", "bare", "--model", "request", "--wait-model", "no_wait", "--jobs", 4
    )
    assert found["io"] == {} and found["wait_model"] is None
    assert found["turnaround"]["logged"]["jobs"] == 4
    assert found["bursts"] is None
    assert "no IO forecast" in found["verdict"][-1]
