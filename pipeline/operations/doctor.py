"""Checks of a home's set-up. Each fault says its cure."""

import shlex
import shutil
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

from jobcast.errors import JobcastError
from jobcast.features.history import History
from jobcast.home import Home
from jobcast.ingest.paths import matching
from jobcast.models.registry.tracking import connect, explained
from jobcast.models.registry.versions import Registry
from jobcast.pipeline.operations.processes import announced_url, is_answering
from jobcast.pipeline.slurm.source import slurm_of
from jobcast.pipeline.training.contest import new_model
from jobcast.pipeline.training.train import tested_model
from jobcast.serving.guard import is_loopback
from jobcast.store.database import open_database
from jobcast.store.jobs import load_jobs
from jobcast.store.sites import site_names
from jobcast.store.tokens import list_tokens
from jobcast.targets import RUNTIME, target_named
from jobcast.units import format_bytes

MIN_FREE_BYTES = 2**30


@dataclass(frozen=True)
class Check:
    name: str
    fault: str | None


def examine() -> Iterator[Check]:
    """Stops at a fault that the later checks could only repeat."""
    yield (settings := _check("settings", Home))
    if settings.fault:
        return
    home = Home()
    yield _check("the home is private", partial(_privacy, home))
    yield _check("disk space", partial(_space, home))
    yield _check("the service, if it is running", partial(_service, home))
    yield (store := _check("the store", partial(open_database, home)))
    if store.fault:
        return
    yield (mlflow := _check("MLflow", lambda: connect(home).search_experiments(max_results=1)))
    stored = site_names(open_database(home))
    for site in sorted({*stored, *home.settings.sites}):
        yield _check(f"{site}: sources", partial(_sources, home, site))
        if home.settings.site(site).slurm:
            yield _check(f"{site}: Slurm", partial(_slurm, home, site))
        yield _check(f"{site}: training settings", partial(_training, home, site))
        if site in stored:
            yield _check(f"{site}: tokens", partial(_tokens, home, site))
        if site in stored and not mlflow.fault:
            yield _check(f"{site}: champions", partial(_champions, home, site))


def _check(name: str, step: Callable[[], object]) -> Check:
    try:
        with explained():
            step()
    except Exception as error:  # Naming whatever is wrong is the point.
        return Check(name, str(error).partition("\n")[0] or repr(error))
    return Check(name, None)


def _privacy(home: Home) -> None:
    if home.path.stat().st_mode & 0o077:
        raise JobcastError(f"others can enter it. Run: chmod 700 {shlex.quote(str(home.path))}")


def _space(home: Home) -> None:
    if (free := shutil.disk_usage(home.path).free) < MIN_FREE_BYTES:
        raise JobcastError(
            f"only {format_bytes(free)} is free under {home.path}. Make room, or `jobcast prune`."
        )


def _service(home: Home) -> None:
    if (url := announced_url(home, "service")) and not is_answering(f"{url}/readyz"):
        raise JobcastError(f"it does not answer at {url}. Restart it.")


def _sources(home: Home, site: str) -> None:
    for source in home.settings.site(site).ingest.sources:
        if source.path and not matching(source.path):
            raise JobcastError(f"nothing matches {source.path}. Correct it in jobcast.toml.")
        command = source.words
        if command and not shutil.which(command[0]):
            raise JobcastError(
                f"the command {command[0]} is not on PATH. Give its whole path in jobcast.toml."
            )


def _slurm(home: Home, site: str) -> None:
    if lacks := slurm_of(home, site).lacks():
        raise JobcastError(" ".join(lacks))


def _training(home: Home, site: str) -> None:
    settings = home.settings.site(site).training
    for target in settings.targets or ():
        target_named(target)
    for family in {*(settings.models or ()), *settings.options}:
        new_model(family, RUNTIME, settings)


def _tokens(home: Home, site: str) -> None:
    service = home.settings.service
    if (service.require_tokens or not is_loopback(service.host)) and not list_tokens(
        open_database(home), site
    ):
        raise JobcastError(
            f"the service requires tokens and there is none. Run: jobcast tokens create --site {site}"
        )


def _champions(home: Home, site: str) -> None:
    registry, history = Registry(home, site), History(load_jobs(open_database(home), site))
    champions = [version for version in map(registry.champion, registry.aliases()) if version]
    if not champions:
        raise JobcastError(f"there is none. Run: jobcast train --site {site}")
    for version in champions:
        try:
            tested_model(registry, version, history)
        except JobcastError as error:
            raise JobcastError(
                f"{version.target}: {error}. Train again, or `jobcast models rollback`."
            ) from None
