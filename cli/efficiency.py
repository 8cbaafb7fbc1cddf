"""`jobcast efficiency`: what finished jobs asked for and used, and what to ask for next time."""

import getpass
from typing import Annotated

import typer

from jobcast.cli.common import JsonOption, SiteOption, print_json, say
from jobcast.cli.serve import UrlOption
from jobcast.errors import JobcastError

app = typer.Typer()

_STYLES = {"title": "bold", "finding": "yellow", "directive": "green", "note": "dim"}


@app.command()
def efficiency(
    site: SiteOption,
    job_id: Annotated[
        str | None,
        typer.Argument(metavar="[JOB_ID]", help="A job or a whole array. Without it, a user's latest jobs."),
    ] = None,
    user: Annotated[str | None, typer.Option(help="Whose jobs to show.  [default: you]")] = None,
    last: Annotated[
        int, typer.Option(min=1, max=100, help="How many sweeps to show. A job on its own counts as one.")
    ] = 10,
    url: UrlOption = None,
    as_json: JsonOption = False,
) -> None:
    """Show what finished jobs asked for and used, and what to ask for next time."""
    from jobcast.client.jobcast_client import efficiency_lines
    from jobcast.home import Home
    from jobcast.pipeline.efficiency import efficiency_of

    if job_id is not None and not job_id.strip():
        raise JobcastError("Give the id of a job, such as 1234 or 1234_5.")
    answer = efficiency_of(Home(), site, job_id, user or (None if job_id else getpass.getuser()), last, url)
    if as_json:
        return print_json(answer)
    for kind, line in efficiency_lines(answer):
        say(line, _STYLES.get(kind))
    return None
