import numpy as np
import pandas as pd
import pytest

from jobcast.errors import JobcastError
from jobcast.jobs import USAGE_COLUMNS, job_table
from jobcast.pipeline.backtest.run import backtest_site
from jobcast.pipeline.forecast.site import Site
from jobcast.settings.training import TrainingSettings
from jobcast.simulation.bandwidth import Minutes, logged_timeline
from support.command import jobcast_here, jobcast_json
from support.queues import DAY, HOUR, NOW, finished, site_of
from support.sites import store

CLUSTER = {"partitions": {"all": {"cpus": 512, "queues": ["*"]}}}
TRAINING = TrainingSettings(options={"rf": {"trees": 10}, "mlp": {"epochs": 1}, "precedent": {"steps": 30}})


def backtest(jobs, cluster=CLUSTER, count=10_000, forecasts=12, family="last2", **options):
    return backtest_site(site_of(jobs, cluster, futures=20, **options), family, TRAINING, count, forecasts)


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
    found = backtest(regular_site(), None, count=60, threshold_bytes_per_second=1e9).to_json()
    for figures in found["turnaround"].values():
        assert figures["jobs"] == 60
        assert (figures["mean_accuracy"], figures["coverage"]) == pytest.approx((1, 1))
        assert figures["request_mean_accuracy"] == pytest.approx(1 / 3, abs=0.001)
    assert set(found["io"]) == {"at_start", "at_submission", "next_hour", "whole_horizon"}
    for case in ("at_start", "at_submission", "whole_horizon"):
        figures = found["io"][case]
        assert min(figures["sensitivity"], figures["precision"]) > 0.95
        assert figures["brier"] < 0.02 < figures["base_rate_brier"]
        assert [window["minutes"] for window in figures["windows"]][::9] == [1, 60]


def test_a_measured_series_is_the_truth():
    jobs, minutes = regular_site(), Minutes(NOW - 21 * DAY, 21 * 1440)
    written = logged_timeline(job_table(jobs), minutes)[1]
    series = pd.DataFrame({"read_bytes_per_second": 5e9, "write_bytes_per_second": written})
    series["minute"] = minutes.first + 60 * np.arange(minutes.count)
    found = backtest(jobs, None, count=60, series=series)
    for case in ("at_start", "whole_horizon"):
        assert np.nanmin(found.io[case].actual) == 5e9
        assert found.io[case].figures(0.5)["mean_accuracy"] > 0.95


@pytest.mark.parametrize("family", ["last2", "rf", "mlp", "precedent"])
def test_later_outcomes_do_not_move_earlier_forecasts(site_jobs, family, monkeypatch):
    jobs, count, moments, at = site_jobs[:500], 100, [], Site.at
    monkeypatch.setattr(Site, "at", lambda site, moment: moments.append(moment) or at(site, moment))
    real = backtest(jobs, count=count, forecasts=8, family=family)
    made_at = np.array(moments[-len(real.io["whole_horizon"].p90) :])

    # The change begins just after a forecast, where the smallest look ahead would show.
    moment = made_at[made_at < jobs["submit"].iloc[-count // 3]][-1] + 1
    altered, later = jobs.copy(), jobs["end"] >= moment
    altered.loc[later, list(USAGE_COLUMNS)] *= 50
    altered.loc[later, "state"] = "failed"
    # The log's last end stays, since it decides at which hours the forecasts are made.
    altered.loc[later & (jobs["end"] < jobs["end"].max() - HOUR), "end"] += HOUR
    other = backtest(altered, count=count, forecasts=8, family=family)

    submitted = jobs["submit"][jobs["end"] > jobs["start"]].to_numpy()[-count:]
    cases = [
        (submitted, [each.turnarounds["logged"].turnarounds for each in (real, other)]),
        (made_at, [each.io["whole_horizon"].p90 for each in (real, other)]),
    ]
    for times, (first, second) in cases:
        earlier = times < moment
        assert earlier.sum() >= 2
        assert np.array_equal(first[earlier], second[earlier])
        assert not np.array_equal(first[~earlier], second[~earlier])


def test_a_turnaround_forecast_does_not_know_which_partition_its_job_will_get():
    """The last job finds `cpu` taken, and `big` free."""
    cluster = {"partitions": {"cpu": {"cpus": 4}, "big": {"cpus": 4}}}
    *earlier, last = (job | {"write_bytes": None} for job in regular_site())

    def waits(got):
        jobs = [job | {"queue": "cpu"} for job in earlier] + [
            last | {"queue": "cpu,big", "allocated_queue": got}
        ]
        return backtest(jobs, cluster, count=2).turnarounds["simulated"].waits[-1].tolist()

    assert waits("cpu") == waits("big") == [0, 0, 0]


def test_too_few_jobs():
    with pytest.raises(JobcastError, match="there are 10"):
        backtest(regular_site()[:10])


def test_the_command_prints_tables_and_writes_the_plots(home, tmp_path):
    store(home, "s", job_table(regular_site()))
    options = "backtest", "--site", "s", "--model", "last2", "--forecasts", 3, "--threshold", "1e9"
    printed = jobcast_here(*options, "--out", tmp_path / "b.html").stdout
    assert all(words in printed for words in ("users' requests", "nothing changes", "the base rate", "Brier"))
    assert (tmp_path / "b.html").read_text().count("<img") == 6
    store(home, "bare", job_table(regular_site()).assign(write_bytes=np.nan))
    found = jobcast_json("backtest", "--site", "bare", "--model", "request")
    assert found["io"] == {} and found["turnaround"]["logged"]["jobs"] == 112
