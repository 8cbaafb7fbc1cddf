"""The moment that sbatch's `--begin` names."""

import re
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

from jobcast.job_limits import LAST_MOMENT

_UNITS = {"second": 1, "minute": 60, "hour": 3_600, "day": 86_400, "week": 604_800}
_NAMED_HOURS = {"midnight": 0, "elevenses": 11, "noon": 12, "fika": 15, "teatime": 16}
_DAYS_AHEAD = {"today": 0, "tomorrow": 1}
_FROM_NOW = re.compile(rf"now(?:\+([0-9]{{1,9}}) ?(?:({'|'.join(_UNITS)})s?)?)?")
_TIME_OF_DAY = re.compile(r"([0-9]{1,2}):([0-9]{2})(?::([0-9]{2}))? ?([ap]m)?")
_DATE = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}(t[0-9:]+)?")


def begin_moment(text: str, now: float, timezone: str | None) -> float | None:
    """None for a form that is not read. A time of day that has passed is tomorrow's."""
    text, zone = text.strip().lower(), ZoneInfo(timezone) if timezone else UTC
    today = datetime.fromtimestamp(now, zone).replace(hour=0, minute=0, second=0, microsecond=0)
    try:
        if found := _FROM_NOW.fullmatch(text):
            moment = now + int(found[1] or 0) * _UNITS[found[2] or "second"]
        elif text in _DAYS_AHEAD:
            moment = (today + timedelta(days=_DAYS_AHEAD[text])).timestamp()
        elif _DATE.fullmatch(text):
            moment = datetime.fromisoformat(text).replace(tzinfo=zone).timestamp()
        else:
            at = today.replace(hour=_NAMED_HOURS[text]) if text in _NAMED_HOURS else _on(today, text)
            moment = (at if at.timestamp() >= now else at + timedelta(days=1)).timestamp()
    except (ValueError, OverflowError):
        return None
    return moment if moment <= LAST_MOMENT else None


def _on(day: datetime, text: str) -> datetime:
    if not (found := _TIME_OF_DAY.fullmatch(text)):
        raise ValueError(text)
    hour = int(found[1]) % 12 + (12 if found[4] == "pm" else 0) if found[4] else int(found[1])
    return day.replace(hour=hour, minute=int(found[2]), second=int(found[3] or 0))
