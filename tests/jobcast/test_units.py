from jobcast.targets import MIB
from jobcast.units import format_bytes, format_duration, parse_moment


def test_spellings():
    assert [format_duration(s) for s in (59, 59.7, 3599, 5400, 200_000)] == [
        "59 s",
        "1 min",
        "1 h",
        "1 h 30 min",
        "2 d 8 h",
    ]
    assert [format_bytes(count) for count in (0, 1536, 300 * MIB)] == ["0 B", "1.5 KiB", "300 MiB"]
    assert parse_moment("1970-01-01T01:00:00", "Europe/Paris") == 0
