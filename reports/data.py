"""A site's data and validation: how fresh it is, what came in lately, and what was set aside."""

from markupsafe import Markup

from jobcast.reports.pages import render
from jobcast.reports.shell import Shell
from jobcast.reports.validation import by_reason, visible_report
from jobcast.store.intake import LATEST_BAD_ROWS, LATEST_INGESTS, Intake


def is_stale(intake: Intake, now: float, stale_hours: float) -> bool:
    latest = intake.counts.latest_moment
    return latest is not None and now - latest > 3600 * stale_hours


def data_section(shell: Shell, intake: Intake, stale_hours: float, sees_files: bool = True) -> Markup:
    """Unless the viewer `sees_files`, it has no path and nothing of a row."""
    reports = [visible_report(each, sees_files) for each in intake.ingests]
    rows = [
        vars(report) | {"at": each.at, "result": report.result}
        for each, report in zip(intake.ingests, reports, strict=True)
    ]
    return render(
        "data_section.html",
        shell,
        counts=intake.counts,
        info=intake.site,
        measured=intake.measured,
        is_stale=is_stale(intake, shell.now, stale_hours),
        ingests=rows,
        has_earlier_ingests=len(rows) >= LATEST_INGESTS,
        reasons=by_reason(intake.bad_rows, sees_files),
        counted_rows=len(intake.bad_rows),
        has_earlier_rows=len(intake.bad_rows) >= LATEST_BAD_ROWS,
        sees_files=sees_files,
    )
