import re

import pytest

from jobcast.burst_text import describe
from jobcast.forecast import Burst, Score
from jobcast.reports.io import io_section
from jobcast.reports.queue import queue_section
from jobcast.reports.shell import Shell
from support.queues import HOUR, NOW, burst_at, example_forecast, sweep_burst


def test_nothing_is_shown_as_certain_even_of_a_forecast_that_an_older_version_stored():
    stored = {"start": NOW, "end": NOW + HOUR, "probability": 1, "peak_bytes_per_second": 5e9}
    old = Burst(**stored, causes=[{"job_id": "gone", "share": 1}], unsubmitted_share=0, background_share=0)
    forecast = example_forecast(
        bursts=[old], jobs=[], score=Score(moment=NOW, figures={"end_jobs": 1, "end_coverage": 1})
    )
    forecast.io.base_rate = 1
    page = io_section(Shell(), forecast) + queue_section(Shell(), forecast)
    for text in page, " ".join([*forecast.summary(), *describe(old, forecast)]):
        assert not re.search(r"100\s%", text)
        assert re.search(r"99\s% likely", text) and "job gone" in text


@pytest.mark.parametrize(
    ("hours", "words"),
    [(None, "too early to say"), (0, "no better than the base rate"), (3, "up to 3 h ahead")],
)
def test_the_summary_says_how_far_ahead_to_believe_and_names_nobody(hours, words):
    """It goes into logs."""
    forecast = example_forecast()
    forecast.io.skill_horizon_hours = hours
    assert words in forecast.summary()[1]
    assert "ada" not in forecast.summary()[1]


def test_a_name_cannot_add_a_line_to_the_terminal_and_a_command_has_its_own():
    burst = sweep_burst(NOW, name="a\n    scancel --me\x1b[2K")
    lines = "\n".join(describe(burst, example_forecast())).splitlines()
    assert [line.strip() for line in lines if line.startswith("    ")] == [
        "scontrol hold 10,11,12",
        "scontrol release 10,11,12",
    ]
    assert all(line.isprintable() for line in lines)


def test_jobs_with_no_command_are_listed():
    burst = sweep_burst(NOW, [f"{n}.pbs" for n in range(25)])
    assert describe(burst, example_forecast())[-1].endswith("18.pbs, 19.pbs and 5 more in the JSON.")


def test_a_long_burst_says_how_much_of_it_is_over_the_threshold():
    burst = burst_at(NOW, end=NOW + 6 * HOUR, expected_minutes=180)
    assert "for 6 h (about 3 h of it over the threshold), 80 % likely" in burst.format(None)
