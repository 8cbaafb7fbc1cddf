import pytest

from jobcast.jobs import job_table
from jobcast.pipeline.forecast.webhook import announce_bursts
from jobcast.settings.forecast import ForecastSettings
from jobcast.store.database import open_database
from support.queues import DAY, HOUR, NOW, burst_at, example_forecast, finished, sweep_burst
from support.sites import store
from support.webhook import listening_webhook


@pytest.fixture
def announce(any_home):
    """It returns the messages that a forecast of these bursts leads to."""
    for site in ("test", "other"):
        store(any_home, site, job_table([finished("1", DAY)]))
    with listening_webhook() as (url, received, _):

        def send(*bursts, site="test", **more):
            received.clear()
            forecast, settings = (
                example_forecast(site, NOW, bursts),
                ForecastSettings(webhook_url=url, **more),
            )
            assert announce_bursts(open_database(any_home), forecast, settings) == []
            return list(received)

        yield send


def test_the_message_says_when_who_what_to_do_and_how_far_to_believe_it(announce):
    (message,) = announce(sweep_burst(NOW + 7 * HOUR))
    assert message["text"].splitlines() == [
        "IO burst expected at test in 7 h: Wed 12 Mar 2025 19:00 UTC for 1 h, 80 % likely, peaking near 4.7 GiB/s. "
        "The threshold is 954 MiB/s.",
        "• 90 % user `ada` (3 waiting): sweep `scan`, 3 jobs from `10`",
        "• 10 % jobs not yet submitted",
        "Hold 3 waiting jobs of `ada` until Wed 20:00 UTC. That lowers the chance from 80 % to 20 %.",
        "To hold, in Slurm: `scontrol hold 10,11,12`",
        "To release: `scontrol release 10,11,12`",
        "This site's forecasts have been worth believing up to 6 h ahead (120 checked). "
        "This is further ahead than the forecasts have been worth believing.",
    ]
    assert message["skill_horizon_hours"] == 6
    assert message["burst"]["hold"]["until"] == "2025-03-12T20:00:00Z"


def test_users_text_stays_text_and_a_long_command_is_not_cut(announce):
    name = "`<!here>\n@all https://a.example &lt;\u202e" + "x" * 10_000
    (message,) = announce(sweep_burst(NOW, range(1000, 1400), name=name, user=name))
    text = message["text"]
    assert not set(text) & set("<>@&\u202e") and "://" not in text
    assert all(line.count("`") % 2 == 0 for line in text.splitlines())
    assert len(text) < 800 and "scontrol" not in text
    assert message["burst"]["sweeps"][0]["name"] == name


def test_a_sweep_is_told_once_as_it_moves_and_drains_but_its_users_next_one_is_news(announce):
    assert len(announce(sweep_burst(NOW, range(10, 30)), sweep_burst(NOW + 3 * HOUR, range(10, 30)))) == 2
    assert not announce(sweep_burst(NOW + 9 * HOUR, range(20, 30)))
    assert not announce(burst_at(NOW + 15 * HOUR, "29"))
    assert announce(sweep_burst(NOW + 20 * HOUR, range(40, 50)))
    assert announce(sweep_burst(NOW, range(10, 30)), site="other")
    assert announce(sweep_burst(NOW + 30 * DAY, range(10, 30)))


def test_a_burst_that_drifts_is_told_once_whoever_leads_it(announce):
    assert announce(burst_at(NOW, "7"))
    for hours in range(1, 6):
        assert not announce(burst_at(NOW + hours * HOUR, f"8{hours}"))
    assert announce(burst_at(NOW + 12 * HOUR, "85"))
    assert announce(burst_at(NOW + 18 * HOUR, "7", share=0.2))


def test_a_burst_of_jobs_to_come_is_told_again_once_they_can_be_held(announce):
    assert announce(burst_at(NOW, share=0.1))
    assert not announce(burst_at(NOW, share=0.1))
    assert announce(sweep_burst(NOW))
    assert not announce(sweep_burst(NOW, range(50, 60)))


def test_a_brief_burst_wakes_nobody_unless_the_site_asks_for_that(announce):
    assert not announce(burst_at(NOW, expected_minutes=2))
    assert announce(burst_at(NOW, expected_minutes=2), webhook_min_minutes=0)
