import pytest

from jobcast.ingest.parsing.cells import strings
from jobcast.ingest.parsing.decimals import plain_numbers
from support.inputs import read


@pytest.mark.parametrize(
    ("text", "mark", "plain"),
    [
        ("1,234,567.5", "point", "1234567.5"),
        ("1.234.567,5", "comma", "1234567.5"),
        ("-1'234", None, "-1234"),
        ("7\N{NO-BREAK SPACE}200,25", "comma", "7200.25"),
        ("12,34,567", "point", "1234567"),
        ("90.50", "comma", "90.50"),
        ("02:00:00", "comma", "02:00:00"),
    ],
)
def test_plain_numbers(text, mark, plain):
    assert plain_numbers(strings([text]), mark).to_pylist() == [plain]


def test_two_decimals_with_the_other_mark_are_not_taken_for_thousands():
    result = read("job_id;submit;cpu_seconds\n1;5;1.5\n2;5;2.5\n3;5;90,50\n")
    assert result.faults == {4: "cpu_seconds '90,50' is not a number"}
