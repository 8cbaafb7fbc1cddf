"""Moments (seconds since the epoch, inside jobcast), durations and sizes as people write them."""

import math
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

from jobcast.errors import JobcastError


def iso(moment: float) -> str:
    return datetime.fromtimestamp(moment, UTC).isoformat().replace("+00:00", "Z")


def parse_moment(text: str, timezone: str | None = None) -> float:
    """Reads an ISO 8601 time; one with no offset is in `timezone`, or else UTC."""
    try:
        moment = datetime.fromisoformat(text.strip())
    except ValueError:
        raise JobcastError(f"{text!r} is not a time. Write it like 2024-05-17T14:30:00Z.") from None
    if moment.tzinfo is None:
        moment = moment.replace(tzinfo=ZoneInfo(timezone) if timezone else UTC)
    return moment.timestamp()


def format_duration(seconds: float) -> str:
    if not math.isfinite(seconds):
        return "unknown"
    if round(seconds) < 60:
        return f"{seconds:.0f} s"
    hours, minutes = divmod(round(seconds / 60), 60)
    if hours >= 48:
        days, hours = divmod(round(seconds / 3600), 24)
        return f"{days} d {hours} h" if hours else f"{days} d"
    if hours:
        return f"{hours} h {minutes} min" if minutes else f"{hours} h"
    return f"{minutes} min"


def format_chance(probability: float) -> str:
    """Nothing that is forecast is shown as certain, or as impossible."""
    return f"{min(max(100 * probability, 1), 99):.0f} %"


def format_share(share: float) -> str:
    """It is not rounded up to the whole."""
    return "over 99 %" if share >= 0.995 else f"{100 * share:.0f} %"


def format_bytes(count: float) -> str:
    if not math.isfinite(count):
        return "unknown"
    for unit in ("B", "KiB", "MiB", "GiB", "TiB", "PiB"):
        if count < 1024 or unit == "PiB":
            break
        count /= 1024
    return f"{count:.1f} {unit}" if count < 10 and unit != "B" else f"{count:,.0f} {unit}"


def format_power(watts: float) -> str:
    return _metric(watts, "W")


def format_energy(joules: float) -> str:
    """In watt-hours, as on an electricity bill."""
    return _metric(joules / 3600, "Wh")


def _metric(amount: float, unit: str) -> str:
    if not math.isfinite(amount):
        return "unknown"
    for prefix in ("", "k", "M", "G"):
        if round(amount) < 1000 or prefix == "G":
            break
        amount /= 1000
    return f"{amount:.1f} {prefix}{unit}" if 0 < amount < 9.95 else f"{amount:,.0f} {prefix}{unit}"
