"""Usage and waste, as the live page and the report both show it."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from markupsafe import Markup

from jobcast.main_unit import CORE
from jobcast.reports.pages import render
from jobcast.reports.shell import Shell
from jobcast.reports.tables import Column
from jobcast.reports.usage import pictures, words
from jobcast.reports.usage.columns import Shown, shown_columns
from jobcast.reports.usage.rows import UsageRow
from jobcast.reports.usage.summary import Usage

# An export holds every row of its tables, so it takes only the largest.
EXPORTED_ROWS = 500


def usage_section(shell: Shell, usage: Usage, choices: str = "") -> Markup:
    """`choices` is the live page's form for the range and the grouping."""
    shown, evalix = shown_columns(usage), usage.evalix
    profiles = evalix.profiles if evalix and evalix.classes else {}
    groupings = {usage.by: usage.rows} | {by: rows for by, rows in usage.also.items() if len(rows) > 1}
    tables = {}
    for by, rows in groupings.items():
        columns = list(map(_column, shown))
        records = _records(rows[: EXPORTED_ROWS if shell.is_export else None], by, shown)
        if by == "user" and profiles:
            columns.append(Column("profile", "Profile"))
            for record, row in zip(records, rows, strict=False):
                record["profile"] = profiles.get(row.name)
        tables[by] = records, columns, len(rows)
    of_classes = [each for each in shown if each.key in (usage.unit.key, "share", "jobs")]
    of_classes += [
        Shown("measured", "core-hours measured", lambda row: row.measured_share(CORE), words.share),
        Shown("idle", "idle share of those", lambda row: row.idle_share(CORE), words.share),
    ]
    of_classes = [each for each in of_classes if each.value(usage.total) is not None]
    return render(
        "usage_section.html",
        shell,
        usage=usage,
        words=words,
        choices=choices,
        time_charts=pictures.time_charts(usage),
        rankings=pictures.rankings(usage),
        tables=tables,
        profile_counts=Counter(profiles.values()).most_common(),
        job_classes=_records(evalix.job_classes, "job class", of_classes) if evalix else [],
        class_columns=[Column("name", "Job class"), *map(_column, of_classes)],
        class_charts=pictures.class_charts(evalix) if evalix else [],
    )


def _records(rows: Sequence[UsageRow], by: str, shown: Sequence[Shown]) -> list[dict[str, Any]]:
    return [
        {"name": row.name or f"(no {by})", "is_named": bool(row.name)}
        | {each.key: each.value(row) for each in shown}
        for row in rows
    ]


def _column(shown: Shown) -> Column:
    def cell(record: dict[str, Any]) -> str:
        return "\N{EN DASH}" if record[shown.key] is None else shown.format(record[shown.key])

    heading = shown.heading if shown.heading == "kWh" else words.capital(shown.heading)
    return Column(shown.key, heading, show=cell, number=True)
