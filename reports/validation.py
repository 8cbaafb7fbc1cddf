"""One ingest's validation: a page of the service, and the file that `jobcast validation --out` writes."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from markupsafe import Markup

from jobcast.reports.pages import percent, render
from jobcast.reports.shell import Shell
from jobcast.store.ingests import StoredIngest
from jobcast.store.intake import BadRow
from jobcast.units import format_bytes, format_duration, format_energy
from jobcast.validation.report import IngestReport
from jobcast.validation.wording import is_comparison, reason_kind, rule_in_words

ROWS_SHOWN = 200


def validation_page(shell: Shell, ingest: StoredIngest, bad_rows: Sequence[BadRow]) -> Markup:
    return render("validation.html", shell, **validation_values(ingest, bad_rows, sees_files=True))


def validation_values(ingest: StoredIngest, bad_rows: Sequence[BadRow], sees_files: bool) -> dict[str, Any]:
    """What the template needs. Unless the viewer `sees_files`, it has no path, no note, and nothing of a row."""
    report = visible_report(ingest, sees_files)
    checks: list[dict[str, Any]] = [
        {"rule": rule_in_words(rule), **tally} for rule, tally in report.checks.items()
    ]
    checks.sort(key=lambda check: check["failed"], reverse=True)
    return {
        "report": report,
        "at": ingest.at,
        "checks": [check for check in checks if not is_comparison(check["rule"])],
        "comparisons": [check for check in checks if is_comparison(check["rule"])],
        "measures": [
            {"name": name} | _described(name, now, "now") | _described(name, report.past.get(name), "before")
            for name, now in report.profile.items()
            if now["known"] or report.past.get(name, {}).get("known")
        ],
        "reasons": by_reason(bad_rows, sees_files),
        "counted_rows": len(bad_rows),
        "bad_rows": bad_rows[:ROWS_SHOWN] if sees_files else [],
        "sees_files": sees_files,
    }


def visible_report(ingest: StoredIngest, sees_files: bool) -> IngestReport:
    """Its warnings stay, since they hold only the names of columns, and numbers."""
    report = replace(IngestReport(**ingest.report), ingest=ingest.id)
    return report if sees_files else replace(report, file="", notes=[])


def by_reason(bad_rows: Sequence[BadRow], sees_files: bool) -> list[dict[str, Any]]:
    """Each kind of reason, with its count and the first row's ingest."""
    kinds: dict[str, dict[str, Any]] = {}
    for row in bad_rows:
        kind = reason_kind(row.reason, sees_files)
        kinds.setdefault(kind, {"reason": kind, "rows": 0, "ingest": row.ingest, "at": row.at})["rows"] += 1
    return list(kinds.values())


def _described(name: str, measure: Mapping[str, Any] | None, when: str) -> dict[str, Any]:
    """The share of jobs for which it is known, and its median."""
    if measure is None:
        return {}
    formats = {"bytes": format_bytes, "seconds": format_duration, "joules": format_energy, "share": percent}
    median = measure["median"] and formats[name.rpartition("_")[2]](measure["median"])
    return {f"known_{when}": measure["known"] / measure["jobs"], f"median_{when}": median}
