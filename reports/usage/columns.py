"""The columns that a table of usage shows to a person: those of which the log says something."""

from collections.abc import Callable
from dataclasses import dataclass

from jobcast.main_unit import CORE, GPU, NODE
from jobcast.reports.usage import words
from jobcast.reports.usage.rows import UsageRow, ratio
from jobcast.reports.usage.summary import Usage
from jobcast.units import format_duration


@dataclass(frozen=True)
class Shown:
    key: str
    heading: str
    value: Callable[[UsageRow], float | None]
    format: Callable[[float], str] = words.amount

    def text(self, row: UsageRow, unknown: str = "") -> str:
        return unknown if (value := self.value(row)) is None else self.format(value)


def shown_columns(usage: Usage) -> list[Shown]:
    """The main unit comes first."""
    unit, total = usage.unit, usage.total

    def figure(key: str, heading: str, format: Callable[[float], str] = words.amount) -> Shown:
        return Shown(key, heading, lambda row: getattr(row, key, None), format)

    others = [each for each in (GPU, CORE) if each is not unit and total.hours(each)]
    columns = [
        figure(unit.key, unit.hours),
        Shown("share", "share", lambda row: ratio(row.hours(unit), total.hours(unit)), words.share),
        figure("jobs", "jobs"),
        *(figure(each.key, each.hours) for each in others if unit is not NODE or each is GPU),
        *(figure(f"idle_{each.key}", f"idle {each.hours}") for each in words.idle_units(usage)),
        figure(f"lost_{unit.key}", f"lost {unit.hours}"),
        *(
            []
            if words.lacks_waits(total)
            else [figure("wait_median_seconds", "median wait", format_duration)]
        ),
        figure("energy_kwh", "kWh"),
        figure("cost", f"cost in {usage.currency}" if usage.currency else "cost", "{:,.2f}".format),
    ]
    return [column for column in columns if column.value(total) is not None]
