"""Commands that do the whole job: `run`, `demo` and `report`."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from jobcast.cli import ingest
from jobcast.cli.common import JsonOption, SiteOption, print_json, progress_bars, say
from jobcast.cli.ingest_reports import sum_up_reports
from jobcast.cli.train import print_training

if TYPE_CHECKING:
    from jobcast.flows.run import RunResult
    from jobcast.home import Home

app = typer.Typer()

PRINTED_BURSTS = 3

ReportOption = Annotated[
    Path | None, typer.Option("--out", help="Where to write the report.  [default: SITE-report.html]")
]


@app.command()
def run(
    files: Annotated[list[str], typer.Argument(help="Log files, folders or globs.", metavar="FILE...")],
    site: SiteOption,
    out: ReportOption = None,
    target: Annotated[list[str] | None, typer.Option(help="Train only this target. May be repeated.")] = None,
    file_format: ingest.FormatOption = None,
    columns: ingest.ColumnsOption = None,
    timezone: ingest.TimezoneOption = None,
    capacity: ingest.CapacityOption = None,
    mapping: ingest.MapOption = None,
    date_format: ingest.DateFormatOption = None,
    decimal: ingest.DecimalOption = None,
    lustre_job_id: ingest.LustreOption = None,
    as_json: JsonOption = False,
) -> None:
    """Read logs, train, forecast and write a report."""
    from jobcast.home import Home

    _run(
        Home(),
        site,
        files,
        out,
        as_json,
        targets=target,
        format=file_format,
        columns=ingest.parsed_columns(columns),
        timezone=timezone,
        capacity=capacity,
        mapping=ingest.parsed_mapping(mapping),
        date_format=date_format,
        decimal=decimal,
        lustre_job_id=lustre_job_id,
    )


@app.command()
def demo(
    jobs: Annotated[int, typer.Option(min=200, max=100_000, help="How many jobs to generate.")] = 3_000,
    out: ReportOption = None,
    as_json: JsonOption = False,
) -> None:
    """Try jobcast on generated jobs, in a site named demo."""
    from jobcast.home import Home
    from jobcast.pipeline.demo.earlier import store_earlier_forecasts
    from jobcast.pipeline.demo.site import RETRAIN_HOURS, SITE, write_demo

    home = Home()
    with progress_bars():
        paths = [str(path) for path in write_demo(home, jobs)]
    earlier = partial(store_earlier_forecasts, home, SITE)
    _run(
        home, SITE, paths, out, as_json, before_forecast=earlier, retrain_hours=RETRAIN_HOURS, generated=True
    )


@app.command()
def report(site: SiteOption, out: ReportOption = None, as_json: JsonOption = False) -> None:
    """Write the site's report. It is one web page with the scores, the forecast and the usage."""
    from jobcast.home import Home
    from jobcast.pipeline.report import write_report

    out = out or Path(f"{site}-report.html")
    with progress_bars():
        standings = write_report(Home(), site, out)
    if as_json:
        targets = {each.target.name: {"champion": each.champion, "scores": each.scores} for each in standings}
        return print_json({"site": site, "report": str(out), "targets": targets})
    say(f"Wrote {out}")


def _run(home: "Home", site: str, paths: list[str], out: Path | None, as_json: bool, **options: Any) -> None:
    from jobcast.flows.run import run_site
    from jobcast.home import checked_site_name

    with progress_bars():
        result = run_site(home, checked_site_name(site), paths, out or Path(f"{site}-report.html"), **options)
    if as_json:
        print_json(
            {
                "site": site,
                "ingests": [each.to_json() for each in result.ingests],
                "training": result.training.to_json(),
                "forecast": result.forecast.to_json(),
                "report": str(result.report),
            }
        )
    else:
        _print_run(home, site, paths, result, options.get("generated", False))
    if result.training.failed:
        from jobcast.pipeline.training.train import TrainingError

        raise TrainingError(result.training)


def _print_run(home: "Home", site: str, paths: list[str], result: "RunResult", generated: bool) -> None:
    import os
    import shlex

    from jobcast.burst_text import describe

    say()
    if generated:
        say("This site is generated: its figures say nothing about any real cluster.", "yellow")
    sum_up_reports(result.ingests, site, paths)
    say(f"\n{site} has {result.training.jobs:,} jobs. Scores on the latest of them:", "bold")
    print_training(result.training, reasons=False)
    say("\nForecast", "bold")
    for line in result.forecast.summary():
        say(line)
    for burst in result.forecast.io.bursts[:PRINTED_BURSTS] if result.forecast.io else ():
        say()
        for line in describe(burst, result.forecast):
            say(line)
    say("\nNext", "bold")
    say(f"  Open {result.report}")
    if "JOBCAST_HOME" in os.environ:
        say(f"  export JOBCAST_HOME={shlex.quote(str(home.path))}")
    say(f"  jobcast predict job.sh --site {site}    # predicts what a job will use")
    say("  jobcast up    # starts the service, MLflow and the scheduled training")
