import html
import re

import pytest

from jobcast.forecast import NO_IO, Band, Score
from jobcast.reports.io import MOST_POINTS, io_section
from jobcast.reports.shell import Shell
from support.queues import DAY, HOUR, NOW, burst_at, example_forecast, sweep_burst


def page_of(forecast, now=NOW, **options):
    return io_section(Shell("test", page="io", now=now), forecast, **options)


def answer_of(forecast, now=NOW):
    answer = re.search('(?s)<p class="answer".*?</p>', page_of(forecast, now))[0]
    return " ".join(html.unescape(re.sub("<.*?>", "", answer)).split())


@pytest.mark.parametrize(
    ("hours", "words"),
    [
        (0, "The next burst of IO should come at Wed 13:00, in 1 h. It is 80 % likely. This site's"),
        (1.5, "A burst of IO is 80 % likely now, from Wed 13:00 to Wed 14:00"),
        (3, "at Wed 20:00, in 5 h."),
        (3, "up to 6 h ahead (120 checked). This is further ahead than"),
        (10, "No further burst of IO is likely before Thu 12:00."),
        (25, "The last forecast has run out"),
    ],
)
def test_a_live_page_opens_with_the_first_burst_that_is_not_over(hours, words):
    forecast = example_forecast(bursts=[burst_at(NOW + HOUR), burst_at(NOW + 8 * HOUR)], live=True)
    assert words in answer_of(forecast, NOW + hours * HOUR)


def test_a_past_forecast_is_told_from_its_own_moment():
    answer = answer_of(example_forecast(), NOW + 30 * DAY)
    assert answer.startswith("As seen from Wed 12 Mar 2025 12:00 UTC: The next burst")
    assert "in 1 h." in answer


def test_a_site_with_no_io_data_is_told_what_to_ingest():
    forecast = example_forecast(io=None)
    assert answer_of(forecast) == NO_IO
    assert "jobcast ingest FILE --site test" in page_of(forecast)


def test_only_who_sees_all_users_is_told_whether_a_hold_would_help():
    assert "scontrol hold 10,11,12" in page_of(example_forecast(bursts=[sweep_burst(NOW + HOUR)]))
    # A reduced forecast has no hold, which must not be read as "no hold would help".
    assert "No small set" in page_of(example_forecast())
    assert "No small set" not in page_of(example_forecast(), sees_all_users=False)


def test_a_week_is_drawn_with_few_points_and_keeps_a_peak_of_one_minute():
    minutes, forecast = 7 * 1440, example_forecast(horizon_hours=168)
    band = Band(p10=[0] * minutes, p50=[2e8] * minutes, p90=[4e8] * minutes)
    forecast.io.read = forecast.io.write = forecast.io.total = band
    forecast.io.burst_probability = [0.1] * minutes
    actual = [None] * 5_000 + [77 * 2**30] + [1e8] * (minutes - 5_001)
    forecast.score = Score(moment=NOW, figures={}, actual_bytes_per_second=actual)
    page = page_of(forecast)
    assert f"of its {MOST_POINTS} points" in page
    assert "the highest of 14 minutes" in page
    assert '"77 GiB/s"' in page
