"""A site's usage as JSON and as CSV, with the same names in both."""

from datetime import datetime
from typing import IO, Any

import pandas as pd

from jobcast.ingest.writing import write_csv
from jobcast.reports.usage import words
from jobcast.reports.usage.periods import zone_of
from jobcast.reports.usage.rows import FIGURES, UsageRow
from jobcast.reports.usage.summary import GROUPS, Period, Usage

_OF_PERIODS = ("from", "to", "in_use", "utilisation")


def usage_json(usage: Usage) -> dict[str, Any]:
    return {
        "site": usage.site.name,
        "by": usage.by,
        "user": usage.user,
        "timezone": usage.timezone or "UTC",
        "main_unit": usage.unit.key,
        "currency": usage.currency or None,
        **_of_period(usage, usage.whole),
        "capacity": usage.capacity.get(usage.unit.name),
        "capacity_is_estimate": usage.capacity_is_estimate,
        "summary": words.answer(usage),
        "notes": words.notes(usage),
        "total": _figures(usage.total),
        "rows": _records(usage),
        "step": usage.step,
        "over_time": _period_records(usage),
    }


def write_usage_csv(usage: Usage, stream: IO[str]) -> None:
    """With no row of totals, so that a column can be summed."""
    columns = [usage.by, *FIGURES, *(() if usage.by in GROUPS else _OF_PERIODS)]
    write_csv(pd.DataFrame(_records(usage), columns=columns), stream)


def _records(usage: Usage) -> list[dict[str, Any]]:
    if usage.by in GROUPS:
        return [{usage.by: row.name, **_figures(row)} for row in usage.rows]
    return _period_records(usage)


def _period_records(usage: Usage) -> list[dict[str, Any]]:
    return [
        {usage.step: period.row.name, **_figures(period.row), **_of_period(usage, period)}
        for period in usage.over_time
    ]


def _figures(row: UsageRow) -> dict[str, Any]:
    return {name: getattr(row, name) for name in FIGURES}


def _of_period(usage: Usage, period: Period) -> dict[str, Any]:
    zone = zone_of(usage.timezone)
    bounds = [
        datetime.fromtimestamp(moment, zone).isoformat() if usage.logged else None
        for moment in (period.since, period.until)
    ]
    shares = period.in_use(usage.unit), usage.utilisation_in(period)
    return dict(zip(_OF_PERIODS, (*bounds, *(each and round(each, 6) for each in shares)), strict=True))
