from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st

from jobcast.errors import InputError
from support.inputs import T0, has, read, table_csv


@pytest.mark.parametrize(
    "text",
    [
        *(
            "2023-11-14T22:13:20Z",
            "2023-11-14 23:13:20",
            "2023-11-14T17:13:20.000-05:00",
            "2023/11/14 23:13:20",
        ),
        *(
            "14/11/2023 23:13:20",
            "11/14/23 11:13:20 PM",
            "14.11.2023 23:13:20",
            "20231114T221320Z",
            "20231114231320",
        ),
        *("Tue Nov 14 23:13:20 2023", "14-Nov-2023 23:13:20", "Nov 14, 2023 10:13:20 PM UTC"),
        *("Tue Nov 14 23:13:20 CET 2023", "2023-11-14 22:13:20 UTC", "1700000000", "1700000000000", "1.7e9"),
    ],
)
def test_formats_of_one_moment(text):
    has(read(table_csv({"job_id": 1, "submit": text}), timezone="Europe/Paris").job, submit=T0)


@pytest.mark.parametrize(
    "text", ["2023-02-30T00:00:00", "2023-11-14T25:00:00", "Nov 14", "soon", "9999-01-01", "1e99"]
)
def test_what_is_no_time_is_a_fault(text):
    assert read(table_csv({"job_id": 1, "submit": text})).faults == {2: f"submit {text!r} is not a time"}


@given(
    st.integers(1_672_531_200, 1_704_067_200),
    st.sampled_from(["Europe/Dublin", "America/New_York", "Australia/Lord_Howe"]),
)
def test_a_local_time_reads_as_zoneinfo_has_it(moment, zone):
    local = datetime.fromtimestamp(moment, ZoneInfo(zone)).replace(fold=0)
    job = read(f"job_id,submit\n1,{local:%Y-%m-%d %H:%M:%S}\n", timezone=zone).job
    assert job["submit"] == local.astimezone(UTC).timestamp()


@pytest.mark.parametrize(
    ("text", "settings"),
    [
        ("Tue Nov 14 05:13:20 PM EST 2023", {}),
        ("14.11.2023 23:13:20 CET", {"timezone": "Asia/Tokyo"}),
        ("2023-11-14T14:13:20PST", {}),
        ("14.11.2023 23:13:20 MEZ", {}),
        ("Tue Nov 14 2023 23:13:20 GMT+0100", {}),
        ("2023-11-14 17:13:20 UTC-5", {}),
        ("2023-11-14 16:13:20 CST", {"timezone": "America/Chicago"}),
        ("2023-11-15 06:13:20 CST", {"timezone": "Asia/Shanghai"}),
        ("23:13:20 CET 14-11-2023", {"date_format": "%H:%M:%S %Z %d-%m-%Y"}),
    ],
)
def test_a_zones_abbreviation_gives_its_offset(text, settings):
    has(read(table_csv({"job_id": 1, "submit": text}), **settings).job, submit=T0)


def test_an_abbreviation_of_several_zones_needs_the_sites():
    with pytest.raises(InputError, match=r"line 2: several time zones are called CST.*--timezone"):
        read(table_csv({"job_id": 1, "submit": "Tue Nov 14 16:13:20 CST 2023"}))
