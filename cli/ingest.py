"""Commands that bring jobs in, take them out again, and say what became of each row."""

import shlex
import time
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

from jobcast.cli.common import JsonOption, SiteOption, print_json, print_table, progress_bars, say
from jobcast.cli.ingest_reports import COUNTS, show_reports
from jobcast.errors import JobcastError
from jobcast.files import replacing
from jobcast.units import iso

if TYPE_CHECKING:
    from jobcast.store.database import Database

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
    totals = {name: sum(getattr(report, name) for report in reports) for name in COUNTS}
    if json:
        print_json({"site": site, **totals, "files": [report.to_json() for report in reports]})
    else:
        show_reports(
            [report for report in reports if not (refusal and report.refused in refusal.causes)], site
        )
        if len(reports) > 1:
            say("Total: " + ", ".join(f"{totals[name]:,} {name}" for name in COUNTS))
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
        + [f"{entry.report[name]:,}" for name in COUNTS[:4]]
        + [len(entry.report["warnings"]) or ""]
        for entry in found
    ]
    print_table(
        [">ingest", "at", "file", "format", *(f">{name}" for name in (*COUNTS[:4], "warnings"))], rows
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
