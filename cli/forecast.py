"""Commands: forecast, when."""

from collections import Counter
from contextlib import nullcontext
from typing import TYPE_CHECKING, Annotated

import typer

from jobcast.cli.common import JsonOption, SiteOption, print_json, print_table, progress_bars, say
from jobcast.errors import JobcastError

if TYPE_CHECKING:
    from jobcast.forecast import Range
    from jobcast.when import JobStatus, When

app = typer.Typer()

LISTED_JOBS, LISTED_TASKS = 10, 20


@app.command()
def forecast(
    site: SiteOption,
    at: Annotated[
        str | None,
        typer.Option(
            metavar="TIME", help="Forecast from this past time. By default it is in the site's time zone."
        ),
    ] = None,
    url: Annotated[
        str | None, typer.Option(help="The service's address. By default, the local one is used or started.")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Forecast the queue's start times and IO bursts."""
    from jobcast.burst_text import describe
    from jobcast.home import Home
    from jobcast.pipeline.forecast.make import forecast_site
    from jobcast.pipeline.operations.service import service_url
    from jobcast.store.database import open_database
    from jobcast.store.sites import site_info
    from jobcast.units import parse_moment

    home = Home()
    info = site_info(open_database(home), site)
    moment = None if at is None else parse_moment(at, home.settings.site(site).timezone or info.timezone)
    with progress_bars(), nullcontext(url) if url else service_url(home) as address:
        made = forecast_site(home, site, address, moment)
    if as_json:
        return print_json(made.to_json())
    for line in made.summary():
        say(line)
    for burst in made.io.bursts if made.io else ():
        say()
        for line in describe(burst, made):
            say(line)
    waiting = sorted((job for job in made.jobs if job.status == "waiting"), key=lambda job: job.next_event)
    if waiting:
        say()
        rows = (
            (
                job.job_id,
                job.user or "",
                f"{job.size(made.unit):,.0f}",
                *(_format(t, made.timezone) for t in (job.start, job.end)),
            )
            for job in waiting[:LISTED_JOBS]
        )
        size = made.size_label[0].upper() + made.size_label[1:]
        print_table(["Next to start", "User", f">{size}", "Start (80 % range)", "End (80 % range)"], rows)
    for note in made.notes:
        say(note, style="yellow")
    say(f"\nFor one job: jobcast when JOB_ID --site {site}", style="dim")
    return None


@app.command()
def when(
    job_id: Annotated[str, typer.Argument(metavar="JOB_ID", help="The id of a job or of a whole array.")],
    site: Annotated[
        str | None,
        typer.Option(help="The site's name. Needed only if there are several.", envvar="JOBCAST_SITE"),
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Show when a job should start and end, why it waits, or how it ended."""
    from jobcast.home import Home
    from jobcast.pipeline.when import when_job
    from jobcast.store.database import open_database
    from jobcast.store.sites import site_names
    from jobcast.units import format_duration

    home = Home()
    if site is None:
        names = site_names(open_database(home))
        if len(names) != 1:
            raise JobcastError(f"Give the site with --site. Known sites: {', '.join(names) or 'none yet'}.")
        site = names[0]
    if not job_id.strip():
        raise JobcastError("Give the id of a job, such as 1234 or 1234_5.")
    answer = when_job(home, site, job_id)
    if as_json:
        return print_json(answer.model_dump(mode="json"))
    for job in _worth_telling(answer.jobs):
        say(_tell(job, answer))
        if job.reason:
            say(f"  {job.reason}")
    if len(answer.jobs) > LISTED_TASKS:
        counts = Counter(job.status for job in answer.jobs)
        say(
            f"In all: {', '.join(f'{count:,} {status}' for status, count in counts.items())}. --json lists each."
        )
    if answer.live:
        read = f"The data is {format_duration(answer.age_seconds)} old."
        is_estimated = any(job.status in ("waiting", "running") for job in answer.jobs)
        say(f"{read} Ranges are 80 % ranges (p10 to p90)." if is_estimated else read, style="dim")
    for note in answer.notes:
        say(note, style="yellow")
    return None


def _format(times: "Range | None", timezone: str | None) -> str:
    from jobcast.forecast import clock

    assert times
    middle = clock(times.p50, timezone, "%a %d %b %H:%M")
    low, high = (clock(moment, timezone, "%a %d %b %H:%M") for moment in (times.p10, times.p90))
    # After a date, a bare time would be read as on that date.
    if low.startswith(day := middle[:-5]):
        low, high = low.removeprefix(day), high.removeprefix(day)
    return middle if low == high else f"{middle} ({low} to {high})"


def _worth_telling(jobs: list["JobStatus"]) -> list["JobStatus"]:
    """Of a large array, the first and the last task of each status."""
    if len(jobs) <= LISTED_TASKS:
        return jobs
    ends = {id(job) for order in (jobs, jobs[::-1]) for job in {each.status: each for each in order}.values()}
    return [job for job in jobs if id(job) in ends]


def _tell(job: "JobStatus", answer: "When") -> str:
    start, end = (times and _format(times, answer.timezone) for times in (job.start, job.end))
    due = {"waiting": job.start, "running": job.end}.get(job.status)
    if not answer.live and due and due.p50 <= answer.moment:
        return f"Job {job.job_id} was {job.status} when the data ended."
    what = {
        "waiting": f"should start {start} and end {end}",
        "running": f"has been running since {start} and should end {end}",
        "finished": f"ran from {start} to {end}" if start and end else f"ended {end}" if end else "has ended",
        "blocked": "is waiting, and no start can be given",
        "never": "can never start",
        "unknown": f"started {start}" if start else "is not known to have started",
    }
    return f"Job {job.job_id} {what[job.status]}."
