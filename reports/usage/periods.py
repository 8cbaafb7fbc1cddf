"""Ranges of time, and the hours, days, weeks and months on a site's own clocks that they are cut into."""

import re
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from typing import Literal
from zoneinfo import ZoneInfo

import numpy as np

from jobcast.errors import JobcastError
from jobcast.jobs import Floats, Rows
from jobcast.units import parse_moment

Step = Literal["hour", "day", "week", "month"]
STEPS: tuple[Step, ...] = ("hour", "day", "week", "month")
HOUR, DAY = 3_600.0, 86_400.0

_DATE = re.compile(r"\d{4}-?\d\d-?\d\d")
_MONTH = re.compile(r"\d{4}-\d\d")
_YEARS = range(1900, 3000)


class RangeError(JobcastError):
    """The range or the grouping that was asked for cannot be used."""


@dataclass(frozen=True)
class Periods:
    """Period `first + n` runs from `edges[n]` up to, but not including, `edges[n + 1]`."""

    edges: Floats
    first: int = 0

    @property
    def numbers(self) -> range:
        return range(self.first, self.first + len(self.edges) - 1)


def zone_of(timezone: str | None) -> tzinfo:
    return ZoneInfo(timezone) if timezone else UTC


def midnight(day: date, zone: tzinfo) -> float:
    return datetime.combine(day, time(), zone).timestamp()


def day_of(moment: float, zone: tzinfo) -> date:
    return datetime.fromtimestamp(moment, zone).date()


def is_midnight(moment: float, zone: tzinfo) -> bool:
    return moment == midnight(day_of(moment, zone), zone)


def whole_days(first: float, last: float, zone: tzinfo) -> Periods:
    """From the day of one moment to that of the other. A day has the same number in every range."""
    numbers = range(day_of(first, zone).toordinal(), day_of(last, zone).toordinal() + 2)
    return Periods(np.array([midnight(date.fromordinal(number), zone) for number in numbers]), numbers[0])


def cut(since: float, until: float, step: Step, zone: tzinfo) -> Periods:
    """Into hours, or else days. The first and the last may be parts."""
    inner = whole_days(since, until, zone).edges
    if step == "hour":
        inner = np.arange(inner[0], until, HOUR)
    return Periods(np.concatenate([[since], inner[(inner > since) & (inner < until)], [until]]))


def step_numbers(periods: Periods, step: Step, zone: tzinfo) -> Rows:
    """For each period, the number from 0 of the `step` that it lies in. Weeks begin on Monday."""
    if step in ("hour", "day"):
        return np.arange(len(periods.numbers))
    days = [day_of(edge, zone) for edge in periods.edges[:-1]]
    names = [day.toordinal() - day.weekday() if step == "week" else 12 * day.year + day.month for day in days]
    return np.unique(names, return_inverse=True)[1]


def label(moment: float, step: Step, zone: tzinfo) -> str:
    patterns = {"hour": "%Y-%m-%dT%H:%M%z", "month": "%Y-%m"}
    text = datetime.fromtimestamp(moment, zone).strftime(patterns.get(step, "%Y-%m-%d"))
    return f"{text[:-2]}:{text[-2:]}" if step == "hour" else text


def parse_range(
    since: str | None, until: str | None, timezone: str | None
) -> tuple[float | None, float | None]:
    """A date or a month stands for all of it, so the last one is included. A time is that very moment."""
    first = _bounds(since, timezone)[0] if since and since.strip() else None
    last = _bounds(until, timezone)[1] if until and until.strip() else None
    if first is not None and last is not None and last <= first:
        raise RangeError(f"The range must end after it begins, but it is from {since} to {until}.")
    return first, last


def _bounds(text: str, timezone: str | None) -> tuple[float, float]:
    text, zone = text.strip(), zone_of(timezone)
    try:
        if int(text[:4]) in _YEARS:
            if _MONTH.fullmatch(text):
                day = date.fromisoformat(f"{text}-01")
                return midnight(day, zone), midnight((day + timedelta(31)).replace(day=1), zone)
            if _DATE.fullmatch(text):
                day = date.fromisoformat(text)
                return midnight(day, zone), midnight(day + timedelta(1), zone)
            moment = parse_moment(text, timezone)
            return moment, moment
    except (ValueError, JobcastError):
        pass
    raise RangeError(
        f"{text[:40]!r} is not a date. Write a day like 2024-05-17, a month like 2024-05, "
        "or a time like 2024-05-17T14:30."
    )
