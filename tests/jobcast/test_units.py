from jobcast.targets import MIB
from jobcast.units import format_bytes, format_duration, format_energy, format_power, parse_moment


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


def test_power_and_energy():
    assert [format_power(watts) for watts in (0, 450, 999.7, 25_400)] == ["0 W", "450 W", "1.0 kW", "25 kW"]
    assert format_energy(5.4e9) == "1.5 MWh"
