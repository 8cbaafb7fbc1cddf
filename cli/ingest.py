"""Commands that bring jobs in, take them out again, and say what became of each row."""

import shlex
import time
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

from jobcast.cli.common import JsonOption, SiteOption, print_json, print_table, progress_bars, say
from jobcast.errors import JobcastError
from jobcast.files import replacing
from jobcast.units import iso

if TYPE_CHECKING:
    from jobcast.store.database import Database
    from jobcast.validation.report import IngestReport

app = typer.Typer()

IngestArgument = Annotated[
    int | None, Argument(min=1, help="The ingest's number. The default is the latest.")
]
FormatOption = Annotated[str | None, Option("--format", help="The files' format, if it is not detected.")]
ColumnsOption = Annotated[str | None, Option(metavar="A,B,...", help="The columns of a file with no header.")]
TimezoneOption = Annotated[
    str | None, Option(help="The time zone of the logs, such as Europe/Paris. It is saved for the site.")
]
CapacityOption = Annotated[
    int | None, Option(metavar="CPUS", min=1, max=10**9, help="The cluster's CPU count.")
]
MapOption = Annotated[
    list[str] | None,
    Option("--map", metavar="NAME=COLUMN[:UNIT]", help="Which of your columns holds NAME. May be repeated."),
]
DateFormatOption = Annotated[
    str | None, Option(help="day-first, month-first, epoch, spreadsheet, or a pattern like %d.%m.%y %H:%M.")
]
DecimalOption = Annotated[str | None, Option(metavar="point|comma", help="The decimal mark.")]
LustreOption = Annotated[str | None, Option(metavar="PATTERN", help="Lustre's jobid_name, like %j.%u.")]

_MOST_FILES_SHOWN = 20
_COUNTS = ("read", "stored", "merged", "quarantined", "unmatched")


def _engine() -> "Database":
    from jobcast.home import Home
    from jobcast.store.database import open_database

    return open_database(Home())


@app.command()
def ingest(
    site: SiteOption,
    files: Annotated[
        list[str] | None,
        Argument(
            help="Files, folders, globs, or - for standard input. The default is new data in the site's sources."
        ),
    ] = None,
    format: FormatOption = None,
    columns: ColumnsOption = None,
    timezone: TimezoneOption = None,
    capacity: CapacityOption = None,
    mapping: MapOption = None,
    date_format: DateFormatOption = None,
    decimal: DecimalOption = None,
    lustre_job_id: LustreOption = None,
    again: Annotated[bool, Option("--again", help="Read the site's sources from the start again.")] = False,
    json: JsonOption = False,
) -> None:
    """Read and store logs, job scripts, monitoring data or the file system's traffic."""
    from jobcast.home import Home
    from jobcast.pipeline.ingest.files import Refused, ingest_files
    from jobcast.pipeline.ingest.sources import ingest_sources

    options: dict[str, Any] = {
        "format": format,
        "timezone": timezone,
        "capacity": capacity,
        "date_format": date_format,
        "decimal": decimal,
        "lustre_job_id": lustre_job_id,
        "mapping": parsed_mapping(mapping),
        "columns": parsed_columns(columns),
    }
    if not files and any(options.values()):
        raise JobcastError(
            "Name the files to ingest. The site's sources take their options from its settings."
        )
    refusal = None
    try:
        with progress_bars():
            reports = (
                ingest_files(Home(), site, files, **options) if files else ingest_sources(Home(), site, again)
            )
    except Refused as error:
        reports, refusal = error.reports, error
    totals = {name: sum(getattr(report, name) for report in reports) for name in _COUNTS}
    if json:
        print_json({"site": site, **totals, "files": [report.to_json() for report in reports]})
    else:
        show_reports(
            [report for report in reports if not (refusal and report.refused in refusal.causes)], site
        )
        if len(reports) > 1:
            say("Total: " + ", ".join(f"{totals[name]:,} {name}" for name in _COUNTS))
        elif not reports:
            say("The site's sources have nothing new.")
    if refusal:
        raise refusal


def parsed_columns(columns: str | None) -> list[str] | str | None:
    return columns and [name.strip() for name in columns.split(",")]


def parsed_mapping(pairs: list[str] | None) -> dict[str, str] | None:
    mapping = {}
    for pair in (
        pair for given in pairs or () for pair in (given.split(",") if given.count("=") > 1 else [given])
    ):
        name, equals, column = pair.partition("=")
        if not equals:
            raise JobcastError(f"--map {pair}: write it like --map submit=Submitted.")
        mapping[name.strip()] = column.strip()
    return mapping or None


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
    counts = ", ".join(f"{sum(getattr(each, count) for each in stored):,} {count}" for count in _COUNTS[:4])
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


@app.command()
def jobs(
    site: SiteOption,
    out: Annotated[
        Path | None, Option(help="A .csv, .jsonl or .parquet file. The default is standard output.")
    ] = None,
    sources: Annotated[bool, Option("--sources", help="Add where each usage figure came from.")] = False,
    json: JsonOption = False,
) -> None:
    """Export the stored job table."""
    import sys

    from jobcast.ingest.writing import write_csv, write_jobs, write_json_array
    from jobcast.store.jobs import load_jobs

    table = load_jobs(_engine(), site, sources)
    if out is None:
        (write_json_array if json else write_csv)(table, sys.stdout)
        return
    write_jobs(table, out)
    if json:
        print_json({"site": site, "jobs": len(table), "out": str(out)})
    else:
        say(f"Wrote {len(table):,} jobs to {out}")


@app.command()
def ingests(
    site: SiteOption,
    limit: Annotated[int, Option(min=1, max=10**9, help="How many ingests to list, newest first.")] = 20,
    json: JsonOption = False,
) -> None:
    """List a site's ingests. Also show the monitoring data that matches no job."""
    from jobcast.store.ingests import list_ingests
    from jobcast.store.jobs import unmatched_ids

    found, unmatched = list_ingests(_engine(), site, limit), unmatched_ids(_engine(), site)
    if json:
        listed = [{**entry.report, "at": iso(int(entry.at))} for entry in found]
        print_json({"site": site, "ingests": listed, "unmatched": unmatched})
        return
    rows = [
        [entry.id, iso(int(entry.at)), entry.file, entry.format]
        + [f"{entry.report[name]:,}" for name in _COUNTS[:4]]
        + [len(entry.report["warnings"]) or ""]
        for entry in found
    ]
    print_table(
        [">ingest", "at", "file", "format", *(f">{name}" for name in (*_COUNTS[:4], "warnings"))], rows
    )
    for source, names in unmatched.items():
        examples = ", ".join(names[:3])
        say(f"Data from {source} matches no job yet, and is kept: {len(names):,} ids, such as {examples}")


@app.command()
def undo(site: SiteOption, ingest: IngestArgument = None, json: JsonOption = False) -> None:
    """Undo one ingest, as if it had never happened."""
    from jobcast.store.ingests import undo_ingest

    undone = undo_ingest(_engine(), site, ingest)
    if json:
        print_json({"site": site, "ingest": undone.id, "file": undone.file})
    else:
        say(f"Undid ingest {undone.id}: {undone.file}")


@app.command()
def quarantine(
    site: SiteOption,
    ingest: Annotated[int | None, Argument(min=1, help="List only the rows of this ingest.")] = None,
    limit: Annotated[
        int | None,
        Option(min=1, max=10**9, help="How many rows to list. The default is 50, or all with --json."),
    ] = None,
    json: JsonOption = False,
) -> None:
    """List the bad rows, with their file, line and reason."""
    from jobcast.store.ingests import quarantined_rows

    most = limit or (None if json else 50)
    rows = quarantined_rows(_engine(), site, ingest, most and most + 1)
    if json:
        print_json(rows[:most])
    elif rows:
        shown = [
            [
                row["ingest"],
                row["file"],
                row["line"] or "",
                row["reason"],
                " ".join((row["text"] or "").split())[:60],
            ]
            for row in rows[:most]
        ]
        print_table([">ingest", "file", ">line", "reason", "start of the row"], shown)
        if len(rows) > len(shown):
            say(
                "There are more bad rows. Raise --limit to see them, or add --json for each row's whole text."
            )
    else:
        say("No rows are in quarantine.")


@app.command()
def validation(
    site: SiteOption,
    ingest: IngestArgument = None,
    out: Annotated[Path | None, Option(help="Write the result to this .html file.")] = None,
    json: JsonOption = False,
) -> None:
    """Show what was checked in an ingest, and what failed."""
    from jobcast.store.ingests import find_ingest
    from jobcast.validation.report import IngestReport
    from jobcast.validation.wording import rule_in_words

    found = find_ingest(_engine(), site, ingest)
    report = IngestReport(**found.report)
    if out:
        from jobcast.reports.shell import Shell
        from jobcast.reports.validation import validation_page
        from jobcast.store.intake import bad_rows
        from jobcast.store.sites import site_info

        shell = Shell(site, site_info(_engine(), site).timezone)
        with replacing(out) as draft:
            draft.write_text(
                validation_page(shell, found, bad_rows(_engine(), site, found.id)), encoding="utf-8"
            )
    if json:
        print_json(report.to_json())
        return
    say(report.verdict(), style="bold")
    show_reports([report], site)
    if out:
        say(f"Wrote {out}")
    else:
        tallies = report.checks.items()
        rows = [
            [rule_in_words(rule), f"{tally['checked']:,}", f"{tally['failed']:,}"] for rule, tally in tallies
        ]
        print_table(["expectation", ">checked", ">failed"], rows)
        if why := report.why_fewer_checked():
            say(why, style="dim")


@app.command()
def export_command(
    scheduler: Annotated[
        str | None, Argument(help="slurm, oar, pbs, torque, lsf, sge, flux or lustre.")
    ] = None,
    json: JsonOption = False,
) -> None:
    """Show how to export a scheduler's jobs for jobcast."""
    from jobcast.ingest.exports import EXPORTS

    if scheduler and scheduler.lower() not in EXPORTS:
        raise JobcastError(f"There is no export for {scheduler!r}. Choose from: {', '.join(EXPORTS)}.")
    chosen = {name: exports for name, exports in EXPORTS.items() if name == (scheduler or name).lower()}
    if json:
        print_json({name: [asdict(export) for export in exports] for name, exports in chosen.items()})
        return
    print("\n\n".join(f"# {name}: {one.what}\n{one.command}" for name, all in chosen.items() for one in all))


@app.command()
def lustre_dump(
    out: Annotated[Path, Option(help="The folder for the dumps.")],
    every: Annotated[float | None, Option(metavar="SECONDS", min=1, help="Repeat at this interval.")] = None,
    command: Annotated[
        str | None, Option(help="A command to run instead of lctl get_param, for example over ssh.")
    ] = None,
    json: JsonOption = False,
) -> None:
    """Save Lustre's job_stats to a file, with the current time."""
    from jobcast.pipeline.ingest.sources import take_lustre_dump

    while True:
        try:
            path = take_lustre_dump(out, shlex.split(command) if command else None)
            print_json({"dump": str(path)}) if json else say(str(path))
        except JobcastError as error:
            if every is None:
                raise
            say(f"jobcast: {error}", style="red", stderr=True)
        if every is None:
            return
        time.sleep(every - time.time() % every)
