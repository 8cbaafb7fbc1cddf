"""`jobcast warnings`: how often each warning of waste would have been right at this site."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

import typer

from jobcast.cli.common import JsonOption, SiteOption, print_json, print_table, say

if TYPE_CHECKING:
    from jobcast.models.waste.record import Record, Score

app = typer.Typer()


@app.command()
def warnings(
    site: SiteOption,
    last: Annotated[
        int, typer.Option(min=1, max=10**9, metavar="JOBS", help="How many of the latest jobs to read.")
    ] = 500_000,
    least_chance: Annotated[
        float | None,
        typer.Option(min=0.1, max=0.99, help="Try this value of the setting warnings.least_chance."),
    ] = None,
    lag: Annotated[
        int, typer.Option(min=0, max=10**9, metavar="SECONDS", help="The ingest lag to assume.")
    ] = 0,
    as_json: JsonOption = False,
) -> None:
    """Say how often each warning of waste would have been right on the site's past jobs."""
    from jobcast.features.history import History
    from jobcast.home import Home
    from jobcast.jobs import COLUMNS
    from jobcast.models.waste.record import track_records
    from jobcast.settings.waste import WarningSettings
    from jobcast.store.database import open_database
    from jobcast.store.jobs import load_jobs

    home = Home()
    settings = home.settings.site(site).warnings
    if least_chance is not None:
        settings = WarningSettings(kinds=settings.kinds, least_chance=least_chance)
    columns = [name for name in COLUMNS if name != "script"]
    jobs = load_jobs(open_database(home), site, columns=columns, latest=last)
    history = History(jobs.reindex(columns=list(COLUMNS)))
    records = track_records(history, settings, lag_seconds=lag)
    if as_json:
        found = [asdict(record) for record in records]
        return print_json({"site": site, "least_chance": settings.least_chance, "warnings": found})
    _print(site, records)


def _print(site: str, records: Sequence["Record"]) -> None:
    if seen := [record for record in records if record.wasted or record.warning.warned]:
        say(f"Warnings at {site}. Each job was warned only from jobs that had ended before it.", "bold")
        print_table(
            ["waste", ">jobs with it", "rule", ">warned", ">right", ">caught"],
            [row for record in seen for row in _rows(record)],
        )
        say(
            "right: the share of warned jobs that had the waste. caught: the share of the waste that was warned of."
        )
    for record in records:
        if not record.jobs:
            say(f"No job can be judged for {record.label}: the log does not record it, or has too few jobs.")
        elif record not in seen:
            say(f"The log shows no job with this waste, and may not record it: {record.label}.")
    say(f"To switch a warning off, leave it out of warnings.kinds under [sites.{site}] in jobcast.toml.")


def _rows(record: "Record") -> list[list[str]]:
    own = "jobcast's warning" if record.is_on else "jobcast's warning (off)"
    return [
        [record.label, f"{record.wasted:,} of {record.jobs:,}", own, *_cells(record.warning)],
        ["", "", "the user's last job had it", *_cells(record.last_job)],
        ["", "", "the last job like it had it", *_cells(record.last_similar_job)],
    ]


def _cells(score: "Score") -> list[str]:
    shares = ["" if share is None else f"{100 * share:.0f} %" for share in (score.precision, score.recall)]
    return [f"{score.warned:,}", *shares]
