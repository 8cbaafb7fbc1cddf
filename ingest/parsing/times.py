"""Dates as programs and people write them, and local times through both clock changes."""

import itertools
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from dateutil import parser as dateutil_parser

from jobcast.ingest.parsing.cells import Cells
from jobcast.ingest.parsing.values import captured, floats, matches, numbers
from jobcast.ingest.parsing.zones import AmbiguousZone, with_offsets
from jobcast.ingest.source import Source
from jobcast.jobs import Floats, Mask, Rows

DATE_FORMATS = ("day-first", "month-first", "epoch", "spreadsheet")

_CLOCK = (
    r"(?:(?:T|,? +|_)(?P<hour>\d\d?)[:.](?P<minute>\d\d)(?:[:.](?P<second>\d\d)(?:[.,](?P<fraction>\d+))?)?"
    r"[ \x{202f}]?(?P<half>[AaPp]\.?[Mm]\.?)?)? ?"
    r"(?P<zone>(?:[Zz]|UTC|GMT)?(?:(?P<sign>[+-])(?P<zone_hours>\d\d?):?(?P<zone_minutes>\d\d)?)?)$"
)
_YEAR_FIRST = r"^(?P<year>\d{4})[-/.](?P<month>\d\d?)[-/.](?P<day>\d\d?)" + _CLOCK
_YEAR_LAST = r"^(?P<one>\d\d?)(?P<mark>[-/.])(?P<two>\d\d?)[-/.](?P<year>\d{4}|\d\d)" + _CLOCK
_COMPACT = (
    r"^(?P<year>(?:19|20)\d\d)(?P<month>[01]\d)(?P<day>[0-3]\d)"
    r"(?:T?(?P<hour>\d\d)(?P<minute>\d\d)(?P<second>\d\d))?(?P<zone>Z?)$"
)
_MONTH_NAME = r"(?i)(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)"
_SPREADSHEET_DAYS = (25569, 73050)  # 1970 and 2100, counted from the last days of 1899
_LATEST = 7.3e9  # pandas converts zones only so far


class Clock:
    """Reads one file's times. The date format that it infers holds for the later batches too."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self._format = source.settings.date_format

    def read(
        self, cells: Cells, names: Mapping[str, str], elapsed: Floats | None = None
    ) -> dict[str, Floats]:
        """`names` maps `submit`, `eligible`, `start` and `end` to the columns that hold them."""
        early, late = self.readings(cells, names)
        return _likeliest(early, late, np.full(len(cells), np.nan) if elapsed is None else elapsed)

    def readings(self, cells: Cells, names: Mapping[str, str]) -> tuple[dict[str, Floats], dict[str, Floats]]:
        """The earlier and the later moment that each time can mean. They differ only when clocks go back."""
        distinct = {key: self._distinct(cells, name) for key, name in names.items()}
        if self._format is None:
            self._infer_format(cells, distinct.values())
        early, late = {}, {}
        for key, (values, places) in distinct.items():
            moments, local = self._wall_clock(values)
            cells.blame(names[key], (np.isnan(moments) & np.asarray(values.is_valid()))[places], "a time")
            if self._source.timezone is None and (local & ~np.isnan(moments)).any():
                self._source.findings.note(
                    "The times in this file have no time zone, so they were read as UTC. "
                    "If they are local, undo this ingest and give --timezone."
                )
            first, second = _readings(moments, self._source.timezone if local.any() else None)
            early[key] = np.where(local, first, moments)[places]
            late[key] = np.where(local, second, moments)[places]
        return early, late

    def _distinct(self, cells: Cells, name: str) -> tuple[pa.Array, Rows]:
        values, places = cells.distinct(name)
        try:
            return with_offsets(values, self._source.timezone), places
        except AmbiguousZone as error:
            row = int(np.flatnonzero(matches(cells.raw(name), error.abbreviation))[0])
            raise self._source.error(str(error), int(cells.lines[row])) from None

    def _infer_format(self, cells: Cells, columns: Iterable[tuple[pa.Array, Rows]]) -> None:
        """Decides between readings that only the file as a whole can tell apart, or refuses to guess."""
        votes = {"day-first": 0, "month-first": 0}
        ambiguous: list[tuple[int, str]] = []
        counts: list[Floats] = []
        for values, places in columns:
            counts.append(numbers(pc.replace_substring(values, ",", ".")))
            if not matches(values, r"^\d\d?[-/.]").any():
                continue
            parts = captured(values, _YEAR_LAST)
            one, two = floats(parts["one"]), floats(parts["two"])
            votes["day-first"] += int((((one > 12) | matches(parts["mark"], r"\.")) & (two <= 12)).sum())
            votes["month-first"] += int(((two > 12) & (one <= 12)).sum())
            for row in np.flatnonzero(((one <= 12) & (two <= 12) & (one != two))[places])[:1]:
                ambiguous.append((int(cells.lines[row]), values[places[row]].as_py()))
        if min(votes.values()) * 10 < max(votes.values()):
            self._format = max(votes, key=lambda order: votes[order])
        elif ambiguous or any(votes.values()):
            line, value = min(ambiguous, default=(None, "its dates"))
            raise self._source.error(
                f"cannot tell whether the day or the month comes first in {value}. "
                "Give --date-format day-first or --date-format month-first.",
                line,
            )
        known = np.concatenate(counts)
        known = known[~np.isnan(known)]
        if len(known) and _SPREADSHEET_DAYS[0] < known.min() and known.max() < _SPREADSHEET_DAYS[1]:
            raise self._source.error(
                f"the time {known[0]:g} may be a spreadsheet's count of days, or seconds since 1970. "
                "Give --date-format spreadsheet or --date-format epoch."
            )
        if len(known) and self._format is None and known.min() < _SPREADSHEET_DAYS[0]:
            self._format = "epoch"

    def _wall_clock(self, values: pa.Array) -> tuple[Floats, Mask]:
        """Seconds since 1970, and where those are on the local clock rather than UTC."""
        moments, local = np.full(len(values), np.nan), np.zeros(len(values), dtype=bool)
        parsers = [
            self._by_pattern,
            self._year_first,
            self._compact,
            self._count,
            self._year_last,
            _with_month_name,
        ]
        if self._format in (None, *DATE_FORMATS) and _are_epochs(values):
            parsers = [self._count]
        for parser in parsers:
            left = np.flatnonzero(np.isnan(moments) & np.asarray(values.is_valid()))
            if len(left):
                moments[left], local[left] = parser(values.take(left))
        return np.where(np.abs(moments) < _LATEST, moments, np.nan), local

    def _by_pattern(self, values: pa.Array) -> tuple[Floats, Mask | bool]:
        if self._format is None or self._format in DATE_FORMATS:
            return np.full(len(values), np.nan), False
        pattern = self._format.replace("%Z", "%z")
        try:
            stamps = pd.to_datetime(values.to_pandas(), format=pattern, errors="coerce", utc=True)
        except (ValueError, re.error) as error:
            raise self._source.error(f"the date format {self._format!r} is not valid: {error}") from None
        return _seconds(pd.DatetimeIndex(stamps)), "%z" not in pattern

    def _year_first(self, values: pa.Array) -> tuple[Floats, Mask]:
        try:
            stamps = values.cast(pa.timestamp("s"))
        except pa.ArrowInvalid:
            return _assembled(captured(values, _YEAR_FIRST))
        return stamps.cast(pa.int64()).to_numpy().astype(np.float64), np.ones(len(values), dtype=bool)

    def _compact(self, values: pa.Array) -> tuple[Floats, Mask | bool]:
        if self._format == "epoch":
            return np.full(len(values), np.nan), False
        return _assembled(captured(values, _COMPACT))

    def _count(self, values: pa.Array) -> tuple[Floats, bool]:
        counts = numbers(pc.replace_substring(values, ",", "."))
        if self._format == "spreadsheet":
            return np.round((counts - _SPREADSHEET_DAYS[0]) * 86400), True
        for _ in ("milliseconds", "microseconds", "nanoseconds"):
            counts = np.where(counts > 1e11, counts / 1000, counts)
        return counts, False

    def _year_last(self, values: pa.Array) -> tuple[Floats, Mask]:
        parts = captured(values, _YEAR_LAST)
        day, month = ("two", "one") if self._format == "month-first" else ("one", "two")
        return _assembled(parts | {"day": parts[day], "month": parts[month]})


def _are_epochs(values: pa.Array) -> bool:
    """Whether all are ten digits, as no date is written."""
    epochs = pc.and_(pc.ascii_is_decimal(values), pc.equal(pc.binary_length(values), 10))
    return not epochs.false_count


def _assembled(parts: Mapping[str, pa.Array]) -> tuple[Floats, Mask]:
    nothing = pa.repeat("", len(parts["year"]))

    def part(name: str) -> Floats:
        return np.nan_to_num(floats(parts.get(name, nothing)))

    year, month, day, hour = part("year"), part("month"), part("day"), part("hour")
    year = np.where(year < 70, year + 2000, np.where(year < 100, year + 1900, year))
    half = parts.get("half", nothing)
    hour = np.where(matches(half, "^[Pp]"), hour % 12 + 12, np.where(matches(half, "^[Aa]"), hour % 12, hour))
    months = ((year - 1970) * 12 + month - 1).astype("int64").astype("datetime64[M]")
    dates = months.astype("datetime64[D]") + (day - 1).astype("int64")
    real = (month >= 1) & (month <= 12) & (dates.astype("datetime64[M]") == months)
    real &= (hour < 24) & (part("minute") < 60) & (part("second") < 61)
    places = pc.utf8_length(parts.get("fraction", nothing)).fill_null(0).to_numpy()
    clock = hour * 3600 + part("minute") * 60 + part("second") + part("fraction") / 10.0 ** places.clip(0, 99)
    ahead = part("zone_hours") * 3600 + part("zone_minutes") * 60
    ahead *= np.where(matches(parts.get("sign", nothing), "-"), -1, 1)
    return np.where(real, dates.astype("int64") * 86400 + clock - ahead, np.nan), ~matches(parts["zone"], ".")


def _with_month_name(values: pa.Array) -> tuple[Floats, Mask]:
    """Dates with a month's name. dateutil fills in what is missing, so two defaults must agree."""
    moments, local = np.full(len(values), np.nan), np.zeros(len(values), dtype=bool)
    defaults = [pd.Timestamp(day).to_pydatetime() for day in ("2001-01-01", "2002-03-03")]
    for row in np.flatnonzero(matches(values, _MONTH_NAME)):
        text = values[row].as_py()[:80]
        with suppress(ValueError, OverflowError):
            one, other = (
                dateutil_parser.parse(text, default=day, tzinfos=_stated_offset) for day in defaults
            )
            if one == other:
                moments[row], local[row] = pd.Timestamp(one).timestamp(), one.tzinfo is None
    return moments, local


def _stated_offset(name: str | None, offset: int | None) -> int | None:
    """For an abbreviation that is not known, the site's zone is used."""
    return offset


def _seconds(stamps: pd.DatetimeIndex) -> Floats:
    return np.asarray((stamps - pd.Timestamp(0, tz=stamps.tz)) / pd.Timedelta(seconds=1), dtype=np.float64)


def _stamps(seconds: Floats) -> pd.DatetimeIndex:
    whole = np.floor(np.where(np.abs(seconds) < _LATEST, seconds, 0.0))
    return pd.DatetimeIndex(whole.astype("int64").astype("datetime64[s]"))


def _readings(wall: Floats, timezone: str | None) -> tuple[Floats, Floats]:
    """The earlier and the later moment that each local time can mean: they differ when clocks go back."""
    if timezone is None:
        return wall, wall
    stamps, hour = _stamps(wall), pd.Timedelta(hours=1)
    fraction = wall - _seconds(stamps)
    one, other = (
        fraction + _seconds(stamps.tz_localize(timezone, np.full(len(wall), summer), hour))
        for summer in (True, False)
    )
    return np.minimum(one, other), np.maximum(one, other)


def local_moment(wall: float, timezone: str | None) -> float:
    return float(_readings(np.array([wall], dtype=np.float64), timezone)[0][0])


def first_reading(moments: Floats, timezone: str | None) -> Floats:
    """Moments in the repeated hour moved to its first pass, so that two readings of one local time agree."""
    if timezone is None:
        return moments
    stamps = _stamps(moments)
    ahead = _seconds(stamps.tz_localize("UTC").tz_convert(timezone).tz_localize(None)) - _seconds(stamps)
    early, late = _readings(moments + ahead, timezone)
    return np.where(early < late, early, moments)


def _likeliest(early: dict[str, Floats], late: dict[str, Floats], elapsed: Floats) -> dict[str, Floats]:
    """In the repeated hour: the readings that are in order, fit the elapsed time, and then span least."""
    rows = np.flatnonzero(np.any([early[key] < late[key] for key in early], axis=0))
    if not len(rows):
        return early
    unknown = np.full(len(rows), np.nan)
    choices = list(itertools.product(*([early[key][rows], late[key][rows]] for key in early)))
    costs = []
    for choice in choices:
        times = dict(zip(early, choice, strict=True))
        submit, eligible, start, end = (times.get(k, unknown) for k in ("submit", "eligible", "start", "end"))
        disorder = np.sum([start < submit, end < start, end < submit, eligible < submit, start < eligible], 0)
        misfit = np.nan_to_num(np.abs(end - start - elapsed[rows]))
        span = np.nansum(np.abs([start - submit, end - start, end - submit, eligible - submit]), axis=0)
        costs.append(disorder * 1e12 + misfit * 1e3 + span)
    best = np.argmin(costs, axis=0)
    for place, key in enumerate(early):
        early[key][rows] = np.array([choice[place] for choice in choices])[best, np.arange(len(rows))]
    return early
