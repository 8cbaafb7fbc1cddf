"""Axes whose ticks and values are written as the rest of jobcast writes them."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Any, Self
from zoneinfo import ZoneInfo

import numpy as np

from jobcast.jobs import Floats
from jobcast.units import format_bytes, format_duration

MOST_TICKS = 6

_DECIMAL = tuple(digit * 10.0**power for power in range(-6, 19) for digit in (1, 2, 5))
_BINARY = tuple(2.0**power for power in range(70))
_MINUTES = (
    1,
    2,
    5,
    10,
    30,
    60,
    120,
    180,
    360,
    720,
    *(1440 * days for days in (1, 2, 5, 10, 20, 50, 100, 500)),
)
_SECONDS = (1, 5, 10, 30, *(60 * minutes for minutes in _MINUTES))
_DECADES = tuple(10.0**power for power in range(-6, 19))


@dataclass(frozen=True)
class Axis:
    """`steps` are the round distances between ticks, and `log_ticks` the round values on a logarithmic axis.

    Given `ticks` take the place of both.
    """

    format: Callable[[float], str]
    steps: Sequence[float] = _DECIMAL
    log_ticks: Sequence[float] = _DECADES
    title: str = ""
    log: bool = False
    limits: tuple[float, float] | None = None
    ticks: Sequence[float] = ()

    def but(self, **changes: Any) -> Self:
        return replace(self, **changes)

    def text(self, value: float) -> str:
        return self.format(value) if math.isfinite(value) else "\N{EN DASH}"

    def spec(self, values: Floats) -> dict[str, Any]:
        low, high = self.limits or self._limits(values[np.isfinite(values)])
        if self.ticks:
            ticks = list(self.ticks)
        elif self.log:
            choices = ([tick for tick in own if low <= tick <= high] for own in (self.log_ticks, self.steps))
            ticks = next((inside for inside in choices if len(inside) > 1), [low, high])
            ticks = ticks[:: -(-len(ticks) // (MOST_TICKS + 1))]
        else:
            step = next((each for each in self.steps if each * MOST_TICKS > high - low), high - low)
            ticks = [step * n for n in range(math.ceil(low / step), math.floor(high / step + 1e-9) + 1)]
        return {
            "type": "log" if self.log else "linear",
            "range": [math.log10(low), math.log10(high)] if self.log else [low, high],
            "tickvals": ticks,
            "ticktext": [plain(self.format(tick)) if tick or self.ticks else "0" for tick in ticks],
            "title": {"text": plain(self.title)},
            "ticks": "",
        }

    def _limits(self, values: Floats) -> tuple[float, float]:
        if self.log:
            values = values[values > 0]
            return (float(values.min()) / 1.2, float(values.max()) * 1.2) if len(values) else (1, 10)
        low, high = 1.05 * float(values.min(initial=0)), 1.05 * float(values.max(initial=0))
        return (low, high) if high > low else (0, 1)


def _number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


NUMBER = Axis(_number)
COUNT = Axis(_number, [step for step in _DECIMAL if step >= 1])
SHARE = Axis(lambda share: f"{100 * share:.0f} %", [step for step in _DECIMAL if step >= 0.01])
DURATION = Axis(format_duration, _SECONDS, (1, 10, 60, 600, 3600, 6 * 3600, 2 * 86_400, 14 * 86_400))
BYTES = Axis(format_bytes, _BINARY, _BINARY)
BANDWIDTH = BYTES.but(format=lambda rate: f"{format_bytes(rate)}/s")


def plain(text: str) -> str:
    """Plotly reads tags and entities in every label, and `%{...}` in templates. This makes them text."""
    return text.translate({ord("&"): "&amp;", ord("<"): "&lt;", ord(">"): "&gt;", ord("{"): "&#123;"})


def wall_clock(moments: Floats, timezone: str | None) -> Floats:
    """Plotly knows no time zones. So a date axis gets milliseconds that read, as UTC, like the site's clocks."""
    zone = ZoneInfo(timezone) if timezone else UTC
    quarters, which = np.unique(moments // 900, return_inverse=True)
    offsets = [datetime.fromtimestamp(900 * quarter, zone).utcoffset() for quarter in quarters]
    seconds = np.array([offset.total_seconds() if offset else 0 for offset in offsets])
    return np.asarray(1000 * np.round(moments + seconds[which]))


def time_axis(first: float, last: float, timezone: str | None) -> dict[str, Any]:
    hour, day = 3_600_000, 86_400_000
    return {
        "type": "date",
        "range": wall_clock(np.array([first, max(last, first + 60)]), timezone).tolist(),
        "hoverformat": time_pattern(last - first),
        "tickformatstops": [
            {"dtickrange": [None, 23 * hour], "value": "%H:%M<br>%a"},
            {"dtickrange": [23 * hour, 27 * day], "value": "%-d %b"},
            {"dtickrange": [27 * day, None], "value": "%b<br>%Y"},
        ],
    }


def time_pattern(span_seconds: float) -> str:
    return "%a %d %b %H:%M" if span_seconds < 180 * 86_400 else "%d %b %Y"
