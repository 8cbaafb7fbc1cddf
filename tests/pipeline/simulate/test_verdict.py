from dataclasses import replace

import numpy as np
import pytest

from jobcast.pipeline.simulate import verdict
from jobcast.pipeline.simulate.verdict import soft_limit_gain, soft_limit_verdict
from jobcast.reports.gains import Loser, Range, gains_section
from jobcast.settings import SiteSettings
from support.logs import POOL, scheduled, submitted
from support.queues import site_of
from support.sites import store


def gain_on(jobs, family="last2"):
    return soft_limit_gain(site_of(jobs, POOL), family, SiteSettings())


@pytest.fixture(scope="module")
def gain():
    return gain_on(scheduled(submitted()))


def test_the_verdict_is_a_range_of_waits_with_its_jobs(gain):
    assert gain.jobs == 2_000
    assert -1 < gain.mean_wait.low < gain.mean_wait.high < -0.02
    assert gain.sooner_share > gain.later_share > 0
    page = gains_section("s", gain)
    assert "Yes, for shorter waits" in page
    assert f"{gain.mean_wait}</b>the mean wait of 2,000 jobs, from " in page


def test_far_from_the_log_it_gives_no_waits_and_names_stay_text(gain):
    losers = [Loser("<i>ada", 31, Range(0.2, 0.4))]
    page = gains_section("s", replace(gain, is_near=False, mean_wait=Range(-0.02, 0.001), losers=losers))
    assert "Not for shorter waits" in page
    assert "2,000 jobs, from " not in page
    assert "&lt;i&gt;ada</code> (+20 to +40\N{NO-BREAK SPACE}% over 31 jobs)" in page


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"span_seconds": 6 * 3600}, "too short a time"),
        ({"mean_wait": Range(-0.1, 0.3)}, "shorter or longer"),
    ],
)
def test_a_few_hours_or_a_possible_loss_is_no_gain(gain, changes, words):
    assert words in gains_section("s", replace(gain, **changes))


def test_a_user_loses_only_with_enough_jobs_and_in_nearly_every_run():
    users = submitted(70)["user"].copy()
    users[:] = ["steady"] * 20 + ["unlucky once"] * 20 + ["winner"] * 20 + ["rare"] * 10
    old, new = np.full((10, 70), 1000.0), np.full((10, 70), 1500.0)
    new[:, 20:60], new[0, 20:40] = 900, 50_000
    new[3, :20] = 950
    assert verdict._losers(users, old, new) == (3, [Loser("steady", 20, Range(0.5, 0.5))])


@pytest.mark.parametrize(
    ("change", "family", "reason"),
    [
        (lambda log: log[:120], "last2", "100 finished jobs"),
        (lambda log: log.assign(requested_seconds=np.nan), "last2", "no time limits"),
        (
            lambda log: log.assign(submit=log["start"]).sort_values("submit"),
            "last2",
            "2,000 recent jobs waited 0 s",
        ),
        (lambda log: log[::10], "last2", "does not form this site's queue"),
        (lambda log: log, "request", "better than the requests"),
    ],
)
def test_where_no_gain_can_be_stated_it_says_why(change, family, reason):
    found = gain_on(change(scheduled(submitted(load=1.05))).reset_index(drop=True), family)
    assert reason in gains_section("s", found).unescape()


def test_only_a_window_is_read_and_running_jobs_hold_their_cpus(home, monkeypatch):
    log = scheduled(submitted())
    moment = log["submit"].iloc[-1]
    log = log[log["start"] <= moment].copy()
    log.loc[log["end"] > moment, ["end", "state"]] = np.nan, "running"
    store(home, "s", log)
    monkeypatch.setattr(verdict, "LOADED_JOBS", 1_500)
    found = soft_limit_verdict(home, "s", "last2")
    assert 950 < found.jobs < 1_010
    assert found.is_near


@pytest.mark.parametrize(
    ("low", "high", "words"),
    [
        (-0.23, -0.13, "13 to 23 % shorter"),
        (0.05, 0.05, "5 % longer"),
        (-0.04, 0.001, "up to 4 % shorter"),
        (-0.1, 0.3, "between 10 % shorter and 30 % longer"),
        (-0.001, 0.002, "about the same"),
    ],
)
def test_a_change_in_waits_is_told_without_signs(low, high, words):
    assert Range(low, high).in_words == words
