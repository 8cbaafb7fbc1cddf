"""Commands for the operator: `status`, `doctor`, `prune`, `backup`, `restore` and `tokens`."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from jobcast.cli.common import JsonOption, SiteOption, print_json, print_table, say

app = typer.Typer()
tokens = typer.Typer(
    name="tokens", help="Create, list and revoke the service's tokens.", no_args_is_help=True
)


@app.command()
def status(as_json: JsonOption = False) -> None:
    """Show the state of the servers and of every site."""
    from jobcast.home import Home
    from jobcast.pipeline.operations.status import servers, site_statuses
    from jobcast.units import format_duration

    home = Home()
    running, sites = servers(home), site_statuses(home)
    if as_json:
        return print_json(
            {"home": str(home.path), "servers": running, "sites": [asdict(site) for site in sites]}
        )
    say(f"Home: {home.path}")
    for name, url in running.items():
        say(f"{name.capitalize()}: {url or 'not running'}")
    if not sites:
        return say("There is no site yet. Add one with: jobcast run FILE --site NAME")

    def age(seconds: float | None) -> str:
        return "none" if seconds is None else f"{format_duration(max(seconds, 0))} old"

    def accuracy(scores: dict[str, dict[str, float]], target: str = "runtime") -> str:
        return f"{100 * scores[target]['mean_accuracy']:.1f} %" if target in scores else ""

    print_table(
        ["site", ">jobs", "newest data", "runtime model", ">holdout accuracy", ">live accuracy", "forecast"],
        [
            [
                f"{site.name} (generated)" if site.generated else site.name,
                f"{site.health.jobs:,}",
                age(site.data_age_seconds),
                site.health.champions.get("runtime", "fallback"),
                accuracy(site.health.held_out),
                accuracy(site.health.live),
                age(site.forecast_age_seconds),
            ]
            for site in sites
        ],
    )
    for site in sites:
        if champion := site.health.champions.get("wait"):
            held_out, live = accuracy(site.health.held_out, "wait"), accuracy(site.health.live, "wait")
            line = f"{site.name}: waits come from {champion}, with a holdout accuracy of {held_out}"
            say(f"{line}, and {live} live on the jobs that were seen waiting" if live else line)
        for name, scores in site.health.starts.items():
            error = format_duration(scores["median_absolute_error"])
            say(
                f"{site.name}: start times from {name} have a median error of {error}, "
                f"and a wait accuracy of {100 * scores['mean_accuracy']:.1f} % ({scores['jobs']:,.0f} jobs)"
            )
        for warning in site.warnings:
            say(f"{site.name}: {warning}", "yellow")


@app.command()
def doctor(
    relink: Annotated[
        bool, typer.Option("--relink", help="First point the models of a moved or copied home at this home.")
    ] = False,
    as_json: JsonOption = False,
) -> None:
    """Check the installation and settings. The exit status is 1 if a check fails."""
    from jobcast.home import Home
    from jobcast.pipeline.operations import artifacts
    from jobcast.pipeline.operations.doctor import examine

    if relink:
        artifacts.relink(Home())
    checks = list(examine())
    if as_json:
        print_json([asdict(check) for check in checks])
    for check in () if as_json else checks:
        if check.fault:
            say(f"FAULT {check.name}: {check.fault}", "red")
        else:
            say(f"ok    {check.name}: {check.note}" if check.note else f"ok    {check.name}")
    if any(check.fault for check in checks):
        raise typer.Exit(1)


@app.command()
def prune(
    site: SiteOption,
    days: Annotated[
        float | None, typer.Option(min=0, help="How many days to keep.  [default: the site's retention_days]")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Delete old ingests, runs, models, predictions and forecasts. Jobs and champions are kept."""
    from jobcast.home import Home
    from jobcast.pipeline.operations import upkeep

    counts = upkeep.prune(Home(), site, days)
    if as_json:
        return print_json(counts)
    deleted = [f"{count:,} {kind.replace('_', ' ')}" for kind, count in counts.items() if count]
    say(f"Deleted {', '.join(deleted) or 'nothing'}.")


@app.command()
def backup(
    archive: Annotated[Path, typer.Argument(help="The .tar.gz file to write.")], as_json: JsonOption = False
) -> None:
    """Save the databases, models and settings in one archive. This is safe while jobcast runs."""
    from jobcast.home import Home
    from jobcast.pipeline.operations.backup import back_up
    from jobcast.store.database import open_database
    from jobcast.store.sites import site_names

    home = Home()
    back_up(home, archive)
    sites = site_names(open_database(home))
    if not sites:
        # Another user, or a shell without JOBCAST_HOME, gets a new home, and would trust a backup of nothing.
        say(
            f"Warning: the backup holds no jobs, because {home.path} has no site. Check JOBCAST_HOME.",
            "yellow",
            stderr=True,
        )
    if as_json:
        return print_json({"archive": str(archive), "sites": sites})
    say(f"Wrote {archive}. Sites: {', '.join(sites) or 'none'}.")
    say("It holds job scripts and your settings, so keep it private.")


@app.command()
def restore(
    archive: Annotated[Path, typer.Argument(help="The file that `backup` wrote.")],
    as_json: JsonOption = False,
) -> None:
    """Restore a backup into a new, empty JOBCAST_HOME. If it is stopped, run it again."""
    from jobcast.home import Home
    from jobcast.pipeline.operations import backup

    sites = backup.restore(Home(), archive)
    if as_json:
        return print_json({"sites": sites})
    say(f"Restored: {', '.join(sites) or 'no site'}.")


@tokens.command()
def create(
    site: SiteOption,
    scope: Annotated[
        str,
        typer.Option(
            help="predict allows only numbers. read also allows every user's names. "
            "portal lets a web portal name the signed-in user."
        ),
    ] = "predict",
    user: Annotated[
        str | None, typer.Option(help="Bind the token to this user. It then sees their jobs and no others.")
    ] = None,
    label: Annotated[str, typer.Option(help="A note on who uses the token.")] = "",
    as_json: JsonOption = False,
) -> None:
    """Create a token and print it. You see it only once, because only its hash is stored."""
    from jobcast.home import Home
    from jobcast.store.database import open_database
    from jobcast.store.of_user import ended_around
    from jobcast.store.tokens import create_token, scope_for

    home = Home()
    engine = open_database(home)
    token = create_token(engine, site, scope, label, user)
    if user and ended_around(engine, site, user, 1, ["job_id"]).empty:
        doubt = f"The log of {site} has no finished job of {user!r}. Unless the user is new, check the name."
        say(doubt, "yellow", stderr=True)
    if as_json:
        return print_json({"site": site, "scope": scope_for(scope, user), "user": user, "token": token})
    say(token)
    say(
        f"A running service accepts it within {home.settings.service.refresh_seconds:g} s.",
        "dim",
        stderr=True,
    )


@tokens.command("list")
def list_(site: SiteOption, as_json: JsonOption = False) -> None:
    """List a site's tokens and their ids."""
    from jobcast.home import Home
    from jobcast.store.database import open_database
    from jobcast.store.tokens import list_tokens
    from jobcast.units import iso

    found = list_tokens(open_database(Home()), site)
    if as_json:
        return print_json([asdict(token) for token in found])
    print_table(
        ["id", "scope", "user", "created", "label"],
        [[t.id, t.scope, t.user or "", iso(round(t.created)), t.label] for t in found],
    )


@tokens.command()
def revoke(token_id: Annotated[str, typer.Argument(metavar="ID")], site: SiteOption) -> None:
    """Revoke a token. Give the id that `list` shows."""
    from jobcast.home import Home
    from jobcast.store.database import open_database
    from jobcast.store.tokens import revoke_token

    revoke_token(open_database(Home()), site, token_id)
    say(f"Revoked {token_id}.")
