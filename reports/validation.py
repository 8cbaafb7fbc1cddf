"""One ingest's validation report, as a page."""

from collections.abc import Mapping, Sequence
from typing import Any

from markupsafe import Markup

from jobcast.reports.pages import render
from jobcast.units import format_bytes, format_duration
from jobcast.validation.report import IngestReport

ROWS_SHOWN = 200


def validation_page(
    site: str, at: float, report: IngestReport, bad_rows: Sequence[Mapping[str, Any]]
) -> Markup:
    checks = sorted(report.checks.items(), key=lambda check: -check[1]["failed"])
    measures = [
        (name, _described(name, now), _described(name, report.past.get(name)))
        for name, now in report.profile.items()
        if now["known"] or report.past.get(name, {}).get("known")
    ]
    values = {"site": site, "at": int(at), "checks": checks, "measures": measures, "bad_rows": bad_rows}
    return render("validation.html", report=report, **values)


def _described(name: str, measure: Mapping[str, Any] | None) -> tuple[str, str]:
    """The share of jobs for which it is known, and its median."""
    if measure is None:
        return "", ""
    share, median = f"{100 * measure['known'] / measure['jobs']:.0f} %", measure["median"]
    if median is None:
        return share, ""
    if name.endswith("_bytes"):
        return share, format_bytes(median)
    return share, format_duration(median) if name.endswith("_seconds") else f"{100 * median:.3g} %"
