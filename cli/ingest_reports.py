"""Tells a person what became of the files that were read."""

from pathlib import Path
from typing import TYPE_CHECKING

from jobcast.cli.common import say

if TYPE_CHECKING:
    from jobcast.validation.report import IngestReport

_MOST_FILES_SHOWN = 20
COUNTS = ("read", "stored", "merged", "quarantined", "unmatched")


def _without_counts(note: str) -> str:
    return note.lstrip("0123456789,")


def show_reports(reports: "list[IngestReport]", site: str) -> None:
    """Of many files, only those with a note or a problem are shown. Each note is shown once."""
    noted: set[str] = set()
    for report in reports:
        notes = [note for note in report.notes if _without_counts(note) not in noted]
        noted.update(map(_without_counts, notes))
        needs_a_look = notes or report.quarantined or report.warnings or report.refused
        if len(reports) > _MOST_FILES_SHOWN and not needs_a_look:
            continue
        say(f"{'Skipped' if report.refused else f'Ingest {report.ingest}:'} {report.summary()}")
        for note in notes:
            say(f"  {note}")
        for warning in report.warnings:
            say(f"  Warning: {warning}", style="yellow")
        if report.warnings:
            say(f"  To undo this ingest: jobcast undo {report.ingest} --site {site}")
        if report.quarantined:
            say(f"  To see the bad rows: jobcast quarantine {report.ingest} --site {site}")


def sum_up_reports(reports: "list[IngestReport]", site: str, patterns: list[str]) -> None:
    """Like `show_reports`, but the files of one folder or glob share a line."""
    from jobcast.ingest.paths import matching, shown

    rest = list(reports)
    for pattern in patterns:
        places = {Path(shown(path)) for path in matching(pattern)}
        own = [each for each in rest if places.intersection([Path(each.file), *Path(each.file).parents])]
        if len(own) > 1:
            _show_sum(shown(Path(pattern)), own, site)
            summed = set(map(id, own))
            rest = [each for each in rest if id(each) not in summed]
    show_reports(rest, site)


def _show_sum(name: str, reports: "list[IngestReport]", site: str) -> None:
    stored, skipped = ([each for each in reports if bool(each.refused) == wanted] for wanted in (False, True))
    formats = ", ".join(dict.fromkeys(each.format or "" for each in stored))
    counts = ", ".join(f"{sum(getattr(each, count) for each in stored):,} {count}" for count in COUNTS[:4])
    line = f"{name}: {len(stored):,} file{'' if len(stored) == 1 else 's'}"
    line += f" ({formats}): {counts}" if stored else " with job data"
    if skipped:
        line += f"; {len(skipped):,} skipped for lack of job data, such as {Path(skipped[0].file).name}"
    say(line)
    for note in {_without_counts(note): note for each in reversed(stored) for note in each.notes}.values():
        say(f"  {note}")
    if warned := [each for each in stored if each.warnings]:
        first, more = warned[0], f" {len(warned) - 1:,} more files have warnings." if warned[1:] else ""
        say(f"  Warning: {first.file}: {first.warnings[0]}{more}", style="yellow")
        say(f"  To list the ingests, of which any can be undone: jobcast ingests --site {site}")
    if any(each.quarantined for each in stored):
        say(f"  To see the bad rows: jobcast quarantine --site {site}")
