import pytest

from jobcast.main_unit import GPU
from jobcast.reports.usage.words import in_hours


@pytest.mark.parametrize(
    ("number", "text"),
    [(1, "1 GPU-hour"), (1.02, "1 GPU-hour"), (1.5, "1.5 GPU-hours"), (0.01, "<0.1 GPU-hours")],
)
def test_one_hour_is_singular(number, text):
    assert in_hours(number, GPU) == text
