"""The charts of the usage page."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from markupsafe import Markup

from jobcast.jobs import Floats
from jobcast.main_unit import GPU, MainUnit
from jobcast.reports import charts
from jobcast.reports.charts import Colour, Rule, Series
from jobcast.reports.charts.figure import Style
from jobcast.reports.usage import words
from jobcast.reports.usage.rows import UsageRow
from jobcast.reports.usage.summary import Evalix, Usage
from jobcast.targets import CLASSES, TARGETS

MOST_BARS, _MOST_MARKS = 8, 50
_HOURS = charts.NUMBER.but(format=words.amount)
_CLASS_COLOURS: tuple[Colour, ...] = "orange", "muted", "teal", "blue"


class Ranking(NamedTuple):
    sentence: str
    chart: Markup


def time_charts(usage: Usage) -> list[Markup]:
    """What jobs held, and how long they waited."""
    if len(usage.over_time) < 2:
        return []
    units = [usage.unit, GPU] if usage.unit is not GPU and usage.total.gpu_hours else [usage.unit]
    found = [_held(usage, unit) for unit in units]
    if usage.total.wait_median_seconds is not None and not words.lacks_waits(usage.total):
        found.append(_waits(usage))
    return found


def _waits(usage: Usage) -> Markup:
    rows = [period.row for period in usage.over_time]
    medians, p90s = (
        _values(row.wait_median_seconds for row in rows),
        _values(row.wait_p90_seconds for row in rows),
    )
    style: Style = "marked" if len(rows) <= _MOST_MARKS else "line"
    series = [
        Series("half started within", medians, "blue", style),
        Series("9 in 10 within", p90s, "orange", style),
    ]
    axis = charts.DURATION.but(log=True, limits=(60, max(1.3 * float(np.nanmax(p90s)), 3_600)))
    title = f"Waits of the jobs that started each {usage.step}"
    return charts.over_time(title, _moments(usage), series, axis, timezone=usage.timezone)


def _held(usage: Usage, unit: MainUnit) -> Markup:
    periods = usage.over_time
    held, measured, idle = (
        _values(period.in_use(unit, kind) for period in periods) for kind in ("", "measured", "idle")
    )
    shares = [usage.utilisation_in(period, unit) for period in periods]
    notes = ["" if share is None else f"{words.share(share)} of all" for share in shares]
    series = [Series("allocated to jobs", np.nan_to_num(held), "blue", "band", notes=notes)]
    if usage.total.idle_share(unit) is not None:
        if (usage.total.measured_share(unit) or 0) < 0.9:
            series.append(Series("use was measured", np.nan_to_num(measured), "purple", "dotted"))
        series.append(Series("measured as busy", measured - idle, "green", "area"))
    name = "most held at once" if unit.name in usage.estimated else "capacity"
    return charts.over_time(
        f"Mean {unit.plural} in use each {usage.step}",
        _moments(usage),
        series,
        timezone=usage.timezone,
        rules=[Rule(name, capacity)] if (capacity := usage.capacity.get(unit.name)) else [],
    )


def rankings(usage: Usage) -> list[Ranking]:
    """Who left most idle, and who lost most. Where use is not measured, who held most stands in for the first."""
    unit = usage.unit
    found = [
        _ranking(usage, each, "idle", "left idle", {"idle": ("idle", "orange")})
        for each in words.idle_units(usage)
    ] or [_ranking(usage, unit, "", "held", {"": ("held", "blue")})]
    parts: dict[str, tuple[str, Colour]] = {"failed": ("failed", "red"), "timeout": ("timed out", "purple")}
    found.append(_ranking(usage, unit, "lost", "lost", parts))
    return [each for each in found if each]


def _ranking(
    usage: Usage, unit: MainUnit, kind: str, verb: str, parts: dict[str, tuple[str, Colour]]
) -> Ranking | None:
    def hours(row: UsageRow) -> float:
        return row.hours(unit, kind) or 0

    rows = sorted(filter(hours, usage.rows), key=hours, reverse=True)[:MOST_BARS]
    if not rows or len(usage.rows) < 2:
        return None
    names = [row.name or f"(no {usage.by})" for row in rows]
    series = [
        Series(name, [row.hours(unit, part) or 0 for row in rows], colour)
        for part, (name, colour) in parts.items()
    ]
    chart = charts.bars(
        f"{words.capital(unit.hours)} {verb}, by {usage.by}",
        names,
        series,
        _HOURS,
        stacked=True,
        heading=usage.by,
    )
    own, whole = rows[0], hours(usage.total)
    sentence = f"{verb} most: {words.in_hours(hours(own), unit)}"
    if part := {"idle": own.idle_share(unit), "lost": own.lost_share(unit)}.get(kind):
        sentence += f", or {words.share(part)} of their own{' measured hours' if kind == 'idle' else ''}"
    sentence += "."
    if len(usage.rows) > len(rows) > 1:
        together = words.share(sum(map(hours, rows)) / whole)
        sentence += (
            f" These {len(rows)} of {len(usage.rows):,} {usage.by}s have {together} of all that was {verb}."
        )
    # A name may be a bare number.
    leader = f"{words.capital(usage.by)} {own.name}" if own.name else f"Jobs with no {usage.by}"
    return Ranking(f"{leader} " + sentence.replace(" %", "\N{NO-BREAK SPACE}%"), chart)


def class_charts(evalix: Evalix) -> list[Markup]:
    found = []
    for name, by_class in evalix.classes.items():
        target, counts = TARGETS[name], np.array(list(by_class.values()))
        shares = counts / counts.sum(axis=1, keepdims=True)
        series = [
            Series(target.format_class(number), own, colour)
            for number, own, colour in zip(CLASSES, shares.T, _CLASS_COLOURS, strict=True)
        ]
        what = target.label.removesuffix(" class") + (" use" if target.unit == "share" else " per core")
        axis = charts.SHARE.but(limits=(0, 1))
        found.append(
            charts.bars(f"Jobs by {what}", list(by_class), series, axis, stacked=True, heading="Job class")
        )
    return found


def _moments(usage: Usage) -> list[float]:
    return [period.since for period in usage.over_time]


def _values(values: Iterable[float | None]) -> Floats:
    return np.array(list(values), dtype=np.float64)
