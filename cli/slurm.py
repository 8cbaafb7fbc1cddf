"""`jobcast slurm`: a site that follows a live Slurm."""

from collections import Counter
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

import typer

from jobcast.cli.common import JsonOption, SiteOption, print_json, print_table, progress_bars, say

if TYPE_CHECKING:
    from jobcast.forecast import Forecast
    from jobcast.home import Home

app = typer.Typer(
    name="slurm", help="Poll Slurm, and list or stop changes to its jobs.", no_args_is_help=True
)


@app.command()
def poll(
    site: SiteOption,
    forecast: Annotated[
        bool, typer.Option("--forecast", help="Also forecast, and record Slurm's own start estimates.")
    ] = False,
    as_json: JsonOption = False,
) -> None:
    """Read new jobs, predict the new and changed ones, and make the changes that the settings allow."""
    from jobcast.home import Home
    from jobcast.pipeline.operations.service import service_url
    from jobcast.pipeline.slurm.poll import poll_slurm
    from jobcast.pipeline.slurm.source import slurm_of

    home = Home()
    slurm_of(home, site)
    with progress_bars(), service_url(home) as url:
        found = poll_slurm(home, site, url)
        made = _forecast(home, site, url) if forecast else None
    stored = sum(each.stored for each in found.ingests)
    if as_json:
        counts = {"stored": stored, "predicted": found.predicted, "changes": found.changes}
        remarks = {"left_alone": found.left_alone, "given_back": found.given_back, "notes": found.notes}
        return print_json(counts | remarks | {"forecast": made and made.to_json()})
    changes = ", ".join(f"{count:,} {outcome}" for outcome, count in found.changes.items()) or "none"
    say(f"{stored:,} new jobs stored, and {found.predicted:,} queued jobs predicted. Changes: {changes}.")
    for reason, count in Counter(found.left_alone.values()).items():
        say(f"{count:,} left alone: {reason}.")
    for reason, count in found.given_back.items():
        say(f"{count:,} got their request back: {reason}.")
    for line in made.summary() if made else ():
        say(line)
    for note in dict.fromkeys([*found.notes, *(made.notes if made else ())]):
        say(note, style="yellow")


def _forecast(home: "Home", site: str, url: str) -> "Forecast":
    from jobcast.pipeline.forecast.make import forecast_site
    from jobcast.pipeline.slurm.starts import record_starts

    made = forecast_site(home, site, url)
    record_starts(home, made)
    return made


@app.command()
def audit(
    site: SiteOption,
    days: Annotated[float, typer.Option(min=0, help="How many past days to list.")] = 7,
    as_json: JsonOption = False,
) -> None:
    """List the changes to jobs, including failed ones and dry runs."""
    import time

    from jobcast.home import Home
    from jobcast.store.audit import load_changes
    from jobcast.store.database import open_database
    from jobcast.units import iso

    entries = load_changes(open_database(Home()), site, time.time() - 86_400 * days)
    if as_json:
        return print_json([asdict(entry) for entry in entries])
    print_table(
        ["when", "job", "action", "from", "to", "outcome"],
        [
            [iso(round(each.at)), each.job_id, each.action, each.old, each.new, each.outcome]
            for each in entries
        ],
    )


@app.command()
def off(site: SiteOption) -> None:
    """Stop changing jobs at once, whatever the settings say, and undo all soft limits. Predictions continue."""
    from jobcast.errors import JobcastError
    from jobcast.home import Home
    from jobcast.pipeline.slurm.soft.returns import switch_off

    returns = switch_off(Home(), site)
    say(f"No job of {site} will be changed until `jobcast slurm on --site {site}`.")
    if returns.given:
        say(f"{returns.given.total():,} with a soft limit got their request back.")
    if returns.failed:
        job, cause = next(iter(returns.failed.items()))
        raise JobcastError(f"{len(returns.failed):,} may still have a soft limit. Job {job}: {cause}")


@app.command()
def on(site: SiteOption) -> None:
    """Undo `off`, so that jobs are changed as the settings allow."""
    from jobcast.home import Home
    from jobcast.pipeline.slurm.memory import off_switch
    from jobcast.pipeline.slurm.source import slurm_of

    settings = slurm_of(home := Home(), site).settings
    off_switch(home, site).unlink(missing_ok=True)
    kinds = "comment", "licences", "limits", "soft_limits"
    say("; ".join(f"{kind}: {getattr(settings, kind)}" for kind in kinds))
