"""`jobcast site`: whole sites, and their users."""

from typing import Annotated

import typer

from jobcast.cli.common import JsonOption, SiteOption, print_json, progress_bars, say
from jobcast.errors import JobcastError

app = typer.Typer(name="site", help="Add or remove a site, or erase a user's jobs.", no_args_is_help=True)

YesOption = Annotated[bool, typer.Option("--yes", help="Do not ask for confirmation.")]


@app.command()
def add(
    name: Annotated[str, typer.Argument()],
    slurm: Annotated[
        bool, typer.Option("--slurm", help="Follow the Slurm cluster that this machine belongs to.")
    ] = False,
    days: Annotated[
        int | None, typer.Option(min=1, help="How many days of past jobs to read.  [default: 90]")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Add a live cluster, and read its partitions, past jobs, scripts and queue."""
    from jobcast.home import Home
    from jobcast.pipeline.slurm.poll import poll_slurm
    from jobcast.pipeline.slurm.site import add_slurm_site
    from jobcast.pipeline.slurm.source import slurm_of
    from jobcast.settings.forecast import Cluster

    if not slurm:
        raise JobcastError(
            f"Give --slurm. A site of log files needs no adding: jobcast ingest FILE --site {name}"
        )
    home, lacks = add_slurm_site(Home(), name, days)
    with progress_bars():
        ingests = poll_slurm(home, name, None).ingests
    cluster = Cluster.model_validate_json((home.folder("sites", name) / "cluster.json").read_text())
    counts = {
        kind: sum(getattr(each, kind) for each in ingests if each.format != "scripts")
        for kind in ("stored", "quarantined")
    }
    cautions = slurm_of(home, name).cautions()
    if as_json:
        told = {"lacks": lacks, "cautions": cautions}
        return print_json({"site": name, **counts, "cluster": cluster.model_dump(mode="json"), **told})
    for partition, shape in cluster.partitions.items():
        gpus = f", {shape.gpus} GPUs" if shape.gpus else ""
        say(f"{', '.join([partition, *shape.queues])}: {shape.cpus:,} CPUs{gpus}")
    say(f"{counts['stored']:,} jobs stored, {counts['quarantined']:,} rows quarantined.")
    for line in *lacks, *cautions:
        say(line, "yellow")
    say(
        "Next, `jobcast up` follows the queue, trains and forecasts. It changes no job unless the settings say so."
    )


@app.command()
def remove(
    name: Annotated[str, typer.Argument()], yes: YesOption = False, as_json: JsonOption = False
) -> None:
    """Delete a site with its jobs, models, forecasts and tokens."""
    from jobcast.home import Home
    from jobcast.pipeline.operations.upkeep import remove_site

    home = Home()
    if not yes:
        typer.confirm(f"Delete everything of {name}?", abort=True, err=True)
    remove_site(home, name)
    if as_json:
        return print_json({"removed": name})
    say(f"Removed {name}.")
    if name in home.settings.sites:
        say(
            f"Take [sites.{name}] out of {home.path / 'jobcast.toml'} too, or its sources will bring it back."
        )


@app.command()
def erase_user(
    user: Annotated[str, typer.Argument()],
    site: SiteOption,
    yes: YesOption = False,
    as_json: JsonOption = False,
) -> None:
    """Delete a user's jobs, scripts and predictions, and wipe the name from the home."""
    from jobcast.home import Home
    from jobcast.pipeline.operations import erasing

    if not yes:
        typer.confirm(f"Delete every job of {user} at {site}?", abort=True, err=True)
    erased = erasing.erase_user(Home(), site, user)
    if as_json:
        return print_json({"site": site, "erased_jobs": erased})
    say(f"Erased {erased:,} jobs.")
    if erased:
        say("Models trained before may still hold the name. To replace them:")
        say(f"  jobcast train --site {site} && jobcast prune --site {site} --days 0")
    say(
        "The name also stays in earlier backups, in the logs that you ingested, in other users' jobs that mention "
        "it, and in PostgreSQL's own files if you use that. A job that is still queued comes back at the next poll."
    )
