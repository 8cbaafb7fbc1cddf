import pytest
from hypothesis import given
from hypothesis import strategies as st

from jobcast.serving.plan.begin import begin_moment
from support.queues import DAY, HOUR, NOW


@pytest.mark.parametrize(
    ("text", "after"),
    [
        ("now", 0),
        ("now+90", 90),
        ("NOW+2hours", 2 * HOUR),
        ("now+1week", 7 * DAY),
        ("16:00", 3 * HOUR),
        ("4:30:00PM", 3.5 * HOUR),
        ("12:00am", 11 * HOUR),
        ("09:00", 20 * HOUR),
        ("teatime", 3 * HOUR),
        ("tomorrow", 11 * HOUR),
        ("2025-03-13T13:00", DAY),
        ("2025-03-12", -13 * HOUR),
    ],
)
def test_a_begin_time_is_on_the_sites_clocks(text, after):
    assert begin_moment(text, NOW, "Europe/Paris") == NOW + after


@pytest.mark.parametrize("text", ["", "25:00", "2025-13-01", "0313", "now+999999999weeks", "soon"])
def test_other_forms_are_unknown(text):
    assert begin_moment(text, NOW, None) is None


@given(st.from_regex(r"(now\+)?[0-9]{1,4}([-:T][0-9]{1,2}){0,5}(pm|days)?", fullmatch=True))
def test_no_text_is_an_error(text):
    moment = begin_moment(text, NOW, "Pacific/Kiritimati")
    assert moment is None or moment < 4e10
