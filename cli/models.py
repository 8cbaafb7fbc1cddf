"""`jobcast models`: the commands of the model registry."""

from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

import typer

from jobcast.cli.common import JsonOption, SiteOption, print_json, print_table, progress_bars, say
from jobcast.cli.train import TargetOption
from jobcast.errors import JobcastError

if TYPE_CHECKING:
    from jobcast.models.registry.versions import Version

app = typer.Typer(name="models", help="List, promote and roll back a site's models.", no_args_is_help=True)


@app.command("list")
def list_(
    site: SiteOption,
    target: Annotated[str | None, typer.Option(help="List only this target.")] = None,
    as_json: JsonOption = False,
) -> None:
    """List every registered version, and why it was chosen."""
    from jobcast.home import Home
    from jobcast.pipeline.training.manual import list_models
    from jobcast.pipeline.training.readiness import first_training
    from jobcast.units import iso

    listings = list_models(Home(), site, target)
    if as_json:
        return print_json(
            [asdict(each) | asdict(each.version) | {"version": each.version.number} for each in listings]
        )
    if not listings:
        return say(f"{site} has no models yet. {first_training(Home(), site)}")
    print_table(
        ["target", ">version", "model", "role", "trained (UTC)", "reason"],
        [
            [
                *(each.version.target, each.version.number, each.version.family),
                ", ".join([*each.aliases, "chosen by hand"] if each.held else each.aliases)
                or ("left by an unfinished training" if each.version.abandoned else ""),
                *(iso(each.version.created)[:16].replace("T", " "), each.version.reason),
            ]
            for each in listings
        ],
    )


@app.command()
def promote(
    site: SiteOption,
    target: TargetOption = "runtime",
    version: Annotated[int | None, typer.Option(min=1, help="The version to promote.")] = None,
    model: Annotated[str | None, typer.Option(help="A model family to train and promote.")] = None,
    as_json: JsonOption = False,
) -> None:
    """Choose the champion yourself. It stays until you run `release`."""
    from jobcast.home import Home
    from jobcast.pipeline.training.manual import promote_family, promote_version

    with progress_bars():
        if version is not None and model is None:
            return _announce(promote_version(Home(), site, target, version), site, as_json)
        if model is not None and version is None:
            return _announce(promote_family(Home(), site, target, model), site, as_json)
    raise JobcastError(f"Give either --version or --model. See `jobcast models list --site {site}`.")


@app.command()
def rollback(site: SiteOption, target: TargetOption = "runtime", as_json: JsonOption = False) -> None:
    """Go back to the previous champion. It stays until you run `release`."""
    from jobcast.home import Home
    from jobcast.pipeline.training.manual import roll_back

    _announce(roll_back(Home(), site, target), site, as_json)


@app.command()
def release(site: SiteOption, target: TargetOption = "runtime", as_json: JsonOption = False) -> None:
    """Let training replace a champion that was chosen by hand."""
    from jobcast.home import Home
    from jobcast.pipeline.training import manual

    manual.release(Home(), site, target)
    if as_json:
        return print_json({"target": target, "held": False})
    say(f"The next training may replace the champion of {target}.")


def _announce(version: "Version", site: str, as_json: bool) -> None:
    if as_json:
        return print_json(asdict(version) | {"version": version.number, "held": True})
    release = f"jobcast models release --site {site} --target {version.target}"
    say(f"{version.family} v{version.number} is the champion of {version.target} until you run `{release}`.")
