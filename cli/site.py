"""`jobcast site`: whole sites, and their users."""

from typing import Annotated

import typer

from jobcast.cli.common import JsonOption, SiteOption, print_json, say

app = typer.Typer(name="site", help="Add or remove a site, or erase a user's jobs.", no_args_is_help=True)

YesOption = Annotated[bool, typer.Option("--yes", help="Do not ask first.")]


@app.command()
def remove(
    name: Annotated[str, typer.Argument()], yes: YesOption = False, as_json: JsonOption = False
) -> None:
    """Delete a site with its jobs, models, forecasts and tokens."""
    from jobcast.home import Home
    from jobcast.pipeline.upkeep import remove_site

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
    """Delete a user's jobs, scripts and predictions."""
    from jobcast.home import Home
    from jobcast.pipeline import upkeep

    if not yes:
        typer.confirm(f"Delete every job of {user} at {site}?", abort=True, err=True)
    erased = upkeep.erase_user(Home(), site, user)
    if as_json:
        return print_json({"site": site, "erased_jobs": erased})
    say(f"Erased {erased:,} jobs.")
    if erased:
        say("Models trained before may still hold the name. To replace them:")
        say(f"  jobcast train --site {site} && jobcast prune --site {site} --days 0")
