"""Command: backtest."""

from pathlib import Path
from typing import Annotated

import typer

from jobcast.cli.common import JsonOption, SiteOption, print_json, print_table, progress_bars, say
from jobcast.cli.forecast import ThresholdOption, _served_model, _site

app = typer.Typer()


@app.command()
def backtest(
    site: SiteOption,
    model: Annotated[
        str | None, typer.Option(help="The model to test. The default is the family of the runtime champion.")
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
    as_json: JsonOption = False,
) -> None:
    """Score forecasts on past jobs. This covers turnaround, IO and bursts."""
    from jobcast.files import replacing
    from jobcast.forecast import NO_IO
    from jobcast.home import Home
    from jobcast.pipeline.backtest.run import backtest_site
    from jobcast.reports.backtest import backtest_page, backtest_tables

    home = Home()
    logs, training = _site(home, site, threshold), home.settings.site(site).training
    out = out or home.folder("reports") / f"{site}-backtest.html"
    with replacing(out) as page, progress_bars():
        waits = wait_model or _served_model(home, site, "wait", "queue_state")
        result = backtest_site(logs, model or _served_model(home, site), training, jobs, forecasts, waits)
        page.write_text(backtest_page(result, logs.generated), encoding="utf-8")
    if as_json:
        return print_json(result.to_json() | {"generated": logs.generated, "page": str(out)})
    for table in backtest_tables(result).values():
        print_table(table.headings, table.rows)
        say()
    if not result.io:
        say(NO_IO)
    say(f"Wrote the plots to {out}" + (" (the jobs are generated)" if logs.generated else ""))
    return None
