"""Abbreviations of time zones, as `date` and SLURM_TIME_FORMAT's `%Z` print them."""

import re
from datetime import datetime
from functools import cache
from zoneinfo import ZoneInfo

import pyarrow as pa
import pyarrow.compute as pc

from jobcast.ingest.parsing.values import captured, matches

_OFFSETS = {
    "+0000": "UTC GMT WET",
    "+0100": "CET MET MEZ WEST BST WAT",
    "+0200": "CEST MEST MESZ EET SAST CAT",
    "+0300": "EEST MSK EAT IDT",
    "+0500": "PKT",
    "+0700": "WIB ICT",
    "+0800": "AWST HKT SGT",
    "+0900": "JST KST",
    "+0930": "ACST",
    "+1000": "AEST",
    "+1030": "ACDT",
    "+1100": "AEDT",
    "+1200": "NZST",
    "+1300": "NZDT",
    "-0230": "NDT",
    "-0300": "ADT BRT",
    "-0330": "NST",
    "-0400": "EDT",
    "-0500": "EST CDT",
    "-0600": "MDT",
    "-0700": "MST PDT",
    "-0800": "PST AKDT",
    "-0900": "AKST",
    "-1000": "HST",
}
_OFFSET_OF = {name: offset for offset, names in _OFFSETS.items() for name in names.split()}
_AMBIGUOUS = {
    "CST": "America/Chicago or Asia/Shanghai",
    "IST": "Asia/Kolkata or Europe/Dublin",
    "AST": "America/Halifax or Asia/Riyadh",
}
_AFTER_CLOCK = r"(?P<clock>:\d\d(?:[.,]\d+)?(?:[ \x{202f}]?[AaPp][Mm])?) ?"


class AmbiguousZone(ValueError):
    def __init__(self, abbreviation: str) -> None:
        super().__init__(
            f"several time zones are called {abbreviation}. "
            f"Give the site's with --timezone, such as {_AMBIGUOUS[abbreviation]}."
        )
        self.abbreviation = abbreviation


def with_offsets(times: pa.Array, timezone: str | None) -> pa.Array:
    """`09:00 CEST` becomes `09:00 +0200`. The site's own zone has the first say on what a name means."""
    if not matches(times, "[A-Z]{3}").any():
        return times
    # dateutil would take GMT+2 to be west of Greenwich, as POSIX does.
    times = pc.replace_substring_regex(times, rf"{_AFTER_CLOCK}(?:GMT|UTC)([+-]\d)", r"\1 \2")
    found = captured(times, _AFTER_CLOCK + r"(?P<name>[A-Z]{3,5})(?: |$)")["name"]
    for name in pc.unique(found.drop_null()).to_pylist():
        if offset := _names_in(timezone).get(name) or _OFFSET_OF.get(name):
            pattern = rf"{_AFTER_CLOCK}{re.escape(name)}( |$)"
            times = pc.replace_substring_regex(times, pattern, rf"\1 {offset}\2")
        elif name in _AMBIGUOUS and timezone in (None, "UTC"):
            raise AmbiguousZone(name)
    return times


@cache
def _names_in(timezone: str | None) -> dict[str | None, str]:
    if timezone is None:
        return {}
    seasons = [datetime(datetime.now().year, month, 1, tzinfo=ZoneInfo(timezone)) for month in (1, 7)]
    return {moment.tzname(): f"{moment:%z}" for moment in seasons}
