"""Command: backtest."""

from contextlib import nullcontext
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from jobcast.cli.common import JsonOption, SiteOption, print_json, print_table, progress_bars, say
from jobcast.cli.history import ThresholdOption, served_family, whole_site
from jobcast.errors import JobcastError

app = typer.Typer()


class Only(StrEnum):
    TURNAROUND = "turnaround"
    BURSTS = "bursts"


@app.command()
def backtest(
    site: SiteOption,
    model: Annotated[
        str | None, typer.Option(help="The model to test. The default is the family of each champion.")
    ] = None,
    wait_model: Annotated[
        str | None,
        typer.Option(help="The model of waits to test. The default is the family of the wait champion."),
    ] = None,
    jobs: Annotated[
        int, typer.Option(min=1, help="How many of the latest jobs to score. Of many, a sample is scored.")
    ] = 10_000,
    forecasts: Annotated[
        int, typer.Option(min=1, max=5_000, help="The largest number of hourly IO forecasts to make.")
    ] = 200,
    threshold: ThresholdOption = None,
    out: Annotated[Path | None, typer.Option(help="Write the web page with the plots to this file.")] = None,
    minutes: Annotated[
        Path | None, typer.Option(help="Write every minute of the hourly IO forecasts to this CSV file.")
    ] = None,
    only: Annotated[
        Only | None,
        typer.Option(help="Run only this part, which takes less time."),
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Score forecasts on past jobs. This covers turnaround, IO and bursts."""
    from jobcast.files import replacing
    from jobcast.home import Home
    from jobcast.pipeline.backtest.hourly import write_minutes
    from jobcast.pipeline.backtest.run import backtest_site
    from jobcast.reports.backtest import backtest_page, backtest_tables
    from jobcast.targets import IO_TARGETS

    if minutes and only == "turnaround":
        raise JobcastError("--minutes needs the IO forecasts, which --only turnaround leaves out.")
    home = Home()
    logs, training = whole_site(home, site, threshold), home.settings.site(site).training
    out = out or home.folder("reports") / f"{site}-backtest.html"
    # The files are opened first, so that a wrong path is not found only after a long run.
    with replacing(out) as page, replacing(minutes) if minutes else nullcontext() as table, progress_bars():
        family = model or served_family(home, site)
        waits = wait_model or served_family(home, site, "wait", "queue_state")
        of_bytes = {name: model or served_family(home, site, name, family) for name in IO_TARGETS}
        result = backtest_site(
            logs, family, training, jobs, forecasts, waits, only.value if only else None, of_bytes
        )
        page.write_text(backtest_page(result, logs.generated), encoding="utf-8")
        if table:
            write_minutes(result.hourly, table)
    if as_json:
        return print_json(result.to_json() | {"generated": logs.generated, "page": str(out)})
    for each in backtest_tables(result).values():
        print_table(each.headings, each.rows)
        say("\n".join(each.notes) + "\n", style="dim")
    say(f"Wrote the plots to {out}" + (" (the jobs are generated)" if logs.generated else ""))
    say("\nVerdict", style="bold")
    for line in result.verdict():
        say(f"  {line}")
    return None
