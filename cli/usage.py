"""`jobcast usage` and `jobcast users`: who held what, and what came of it."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from jobcast.cli.common import JsonOption, SiteOption, console, print_json, print_table, say

if TYPE_CHECKING:
    from jobcast.reports.usage.summary import Usage

app = typer.Typer()

_PRINTED_PERIODS = 14


@app.command()
def usage(
    site: SiteOption,
    by: Annotated[
        str, typer.Option(help="A row for each user, account or queue, or each hour, day, week or month.")
    ] = "user",
    since: Annotated[
        str | None,
        typer.Option(
            "--from",
            metavar="DATE",
            help="The first day, such as 2024-05-01, in the site's time zone. A month or a time works too. "
            "The default is the log's beginning.",
        ),
    ] = None,
    until: Annotated[
        str | None,
        typer.Option(
            "--to",
            metavar="DATE",
            help="The last day or month, which is included. A time ends the range exactly there. "
            "The default is the log's end.",
        ),
    ] = None,
    user: Annotated[str | None, typer.Option(help="Count only this user's jobs.")] = None,
    top: Annotated[int, typer.Option(min=0, help="How many rows to print. 0 prints all.")] = 30,
    out: Annotated[Path | None, typer.Option(help="Write every row and figure to this CSV file.")] = None,
    as_json: JsonOption = False,
) -> None:
    """Sum up hours, waste, waits, energy and cost, by user, account, queue or time."""
    from jobcast.files import replacing
    from jobcast.home import Home
    from jobcast.reports.usage.export import usage_json, write_usage_csv
    from jobcast.reports.usage.periods import parse_range
    from jobcast.reports.usage.summary import site_timezone, site_usage
    from jobcast.store.database import open_database
    from jobcast.store.sites import site_info

    home = Home()
    bounds = parse_range(since, until, site_timezone(home, site_info(open_database(home), site)))
    if as_json:
        found = site_usage(home, site, by, *bounds, user)
    else:
        found = site_usage(home, site, by, *bounds, user, most_periods=_PRINTED_PERIODS)
    if out:
        with replacing(out) as draft, draft.open("w", encoding="utf-8", newline="") as file:
            write_usage_csv(found, file)
    if as_json:
        return print_json(usage_json(found))
    _print_usage(found, top, with_tables=not out)
    if out:
        say(f"Wrote {len(found.rows):,} row{'' if len(found.rows) == 1 else 's'} to {out}.")


def _print_usage(usage: "Usage", top: int, with_tables: bool) -> None:
    from jobcast.reports.usage import words
    from jobcast.reports.usage.summary import GROUPS

    say(words.heading(usage), "bold")
    for sentence in filter(
        None, (words.use_sentence(usage), words.waste_sentence(usage), words.wait_sentence(usage))
    ):
        say(sentence)
    if with_tables and usage.rows:
        if usage.by in GROUPS:
            _print_groups(usage, top)
        if usage.by not in GROUPS or len(usage.over_time) > 1:
            _print_periods(usage)
        say()
    for note in words.notes(usage):
        say(note, "yellow")


def _print_groups(usage: "Usage", top: int) -> None:
    from jobcast.reports.usage.columns import shown_columns

    columns, rows = shown_columns(usage), usage.rows[: top or None]
    named = [(row.name or f"(no {usage.by})", row) for row in rows]
    if len(usage.rows) > 1:
        named.append((f"all {len(usage.rows):,}", usage.total))
    say()
    cells = {f">{column.heading}": [column.text(row) for _, row in named] for column in columns}
    _print_fitted({usage.by: [name for name, _ in named]} | cells, usage)
    if len(rows) < len(usage.rows):
        say(f"These are the largest {len(rows):,}. For all, add --top 0 or --out FILE.csv.")


def _print_periods(usage: "Usage") -> None:
    from jobcast.reports.usage import words
    from jobcast.reports.usage.columns import shown_columns
    from jobcast.units import format_duration

    def shown(value: float | None, format: Callable[[float], str]) -> str:
        return "" if value is None else format(value)

    periods, columns = usage.over_time, [each for each in shown_columns(usage) if each.key != "share"]
    if usage.by != usage.step:
        columns = [each for each in columns if each.key in (usage.unit.key, "jobs", "wait_median_seconds")]
    cells: dict[str, list[str]] = {usage.step: [period.row.name or "" for period in periods]}
    if usage.utilisation is not None:
        cells[">utilisation"] = [shown(usage.utilisation_in(period), words.share) for period in periods]
    for column in columns:
        cells[f">{column.heading}"] = [column.text(period.row) for period in periods]
        if column.key == "wait_median_seconds":
            cells[">9 in 10 within"] = [shown(each.row.wait_p90_seconds, format_duration) for each in periods]
    say()
    _print_fitted(cells, usage)


def _print_fitted(cells: dict[str, list[str]], usage: "Usage") -> None:
    """By heading. In a narrow terminal the headings break and the least needed columns go, so no number does."""
    terminal, headings = console(), {heading: heading for heading in cells}

    def is_too_wide() -> bool:
        lines = [[*shown.lstrip(">").split("\n"), *cells[heading]] for heading, shown in headings.items()]
        return terminal.is_terminal and sum(max(map(len, own)) + 3 for own in lines) - 3 > terminal.width

    if is_too_wide():
        headings = {heading: heading.replace(" ", "\n", 1) for heading in cells}
    other = "GPU-hours" if usage.unit.name == "core" else "core-hours"
    for spare in "share", "kWh", "9 in 10 within", other, "jobs", "median wait", f"idle {other}":
        if is_too_wide():
            headings.pop(f">{spare}", None)
    print_table(list(headings.values()), zip(*(cells[heading] for heading in headings), strict=True))
    if len(headings) < len(cells):
        say("A wider terminal shows more columns.")


@app.command()
def users(site: SiteOption, as_json: JsonOption = False) -> None:
    """List each user's hours and profile. Those who left most idle come first, and then the largest."""
    from dataclasses import asdict

    from jobcast.home import Home
    from jobcast.main_unit import CORE, GPU
    from jobcast.pipeline.usage import usage_history
    from jobcast.reports.consumption import user_profiles
    from jobcast.reports.usage.words import amount
    from jobcast.store.recent_work import site_unit

    home = Home()
    history, unit = usage_history(home, site), site_unit(home, site)
    profiles = [asdict(own) for own in user_profiles(history, unit)]
    if as_json:
        return print_json({"site": site, "main_unit": unit.key, "users": profiles})
    headings = {}
    for each in dict.fromkeys((unit, GPU, CORE)):
        kinds = {"allocated": each.hours, "used": "used", "idle": "unused"}
        for kind, heading in kinds.items():
            if any(
                own[f"allocated_{each.key}"] and own.get(f"{kind}_{each.key}") is not None for own in profiles
            ):
                headings[f"{kind}_{each.key}"] = f">{heading}"
    print_table(
        ["user", "profile", ">jobs", *headings.values()],
        [
            [own["user"] or "(no user)", own["profile"], f"{own['jobs']:,}"]
            + ["" if own[key] is None else amount(own[key]) for key in headings]
            for own in profiles
        ],
    )
    if "allocated_gpu_hours" in headings and "used_gpu_hours" not in headings:
        say("The used GPU-hours are unknown, because no job has gpu_busy_share.")
    if "used_core_hours" not in headings:
        say(
            "The used core-hours are unknown, because no job has cpu_seconds. "
            "Ingest accounting records with usage, or Colmet files."
        )
