"""Checks of a home's set-up. Each fault says its cure, and a command that it gives works as it is written."""

import os
import shlex
import shutil
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

from jobcast.disk import needing_room
from jobcast.errors import JobcastError
from jobcast.features.history import History
from jobcast.home import Home
from jobcast.ingest.paths import matching
from jobcast.models.registry.ledger import failures
from jobcast.models.registry.tracking import connect, explained
from jobcast.models.registry.versions import Registry
from jobcast.pipeline.ingest.prometheus import Prometheus
from jobcast.pipeline.operations.artifacts import other_homes
from jobcast.pipeline.operations.processes import announced_url, is_answering
from jobcast.pipeline.slurm.soft.proof import check_soft_limits
from jobcast.pipeline.slurm.source import slurm_of
from jobcast.pipeline.training.checks import tested_model
from jobcast.pipeline.training.contest import narrowed
from jobcast.pipeline.training.data import outline, sample_history
from jobcast.pipeline.training.readiness import check_settings, why_not_trainable
from jobcast.serving.admission import is_loopback
from jobcast.store.database import open_database
from jobcast.store.sites import site_names
from jobcast.store.tokens import list_tokens
from jobcast.units import format_bytes

MIN_FREE_BYTES = 2**30


@dataclass(frozen=True)
class Check:
    """`note` tells of something that is no fault."""

    name: str
    fault: str | None
    note: str | None = None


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
    if not mlflow.fault:
        yield _check("the models are in this home", partial(_artifacts, home))
    stored = site_names(open_database(home))
    for site in sorted({*stored, *home.settings.sites}):
        yield _check(f"{site}: sources", partial(_sources, home, site))
        if slurm := home.settings.site(site).slurm:
            yield _check(f"{site}: Slurm", partial(_slurm, home, site))
        if slurm and slurm.soft_limits != "off":
            yield _check(f"{site}: soft limits", partial(check_soft_limits, home, site))
        yield _check(f"{site}: training settings", partial(check_settings, home.settings.site(site).training))
        if site in stored:
            yield _check(f"{site}: tokens", partial(_tokens, home, site))
            yield _check(f"{site}: the latest training", partial(_training, home, site))
        if site in stored and not mlflow.fault:
            yield _check(f"{site}: champions", partial(_champions, home, site))


def _check(name: str, step: Callable[[], object]) -> Check:
    """A step raises its fault, and may return a note."""
    try:
        with needing_room(), explained():
            found = step()
    except Exception as error:  # Naming whatever is wrong is the point.
        return Check(name, str(error).partition("\n")[0] or repr(error))
    return Check(name, None, found if isinstance(found, str) else None)


def _privacy(home: Home) -> None:
    status = home.path.stat()
    if status.st_mode & 0o077:
        who = "Run" if os.geteuid() in (0, status.st_uid) else "Ask its owner to run"
        raise JobcastError(f"others can enter it. {who}: chmod 700 {shlex.quote(str(home.path))}")


def _space(home: Home) -> None:
    if (free := shutil.disk_usage(home.path).free) < MIN_FREE_BYTES:
        raise JobcastError(f"only {format_bytes(free)} is free under {home.path}. Make room on that disk.")


def _service(home: Home) -> None:
    if not (url := announced_url(home, "service")):
        return
    if not is_answering(f"{url}/livez"):
        raise JobcastError(f"it does not answer at {url}. Restart it.")
    if not is_answering(f"{url}/readyz"):
        raise JobcastError("it is still loading its sites, or cannot load any. Wait, or read its log.")


def _artifacts(home: Home) -> None:
    if others := ", ".join(map(str, other_homes(home).values())):
        cure = (
            "Run: jobcast doctor --relink"
            if any(home.path.glob("mlflow/artifacts/*/*"))
            else "This home has none of their files. Restore a backup into a new JOBCAST_HOME."
        )
        raise JobcastError(
            f"MLflow looks for them in {others}, as after a move or an unfinished restore. {cure}"
        )


def _sources(home: Home, site: str) -> None:
    for source in home.settings.site(site).ingest.sources:
        if source.path and not matching(home.path / os.path.expanduser(source.path)):  # noqa: PTH111
            raise JobcastError(f"nothing matches {source.path}. Correct it in jobcast.toml.")
        if source.prometheus_url:
            Prometheus(source.model_copy(update={"timeout_seconds": 20}), home.path).probe()
        command = source.words
        if command and not shutil.which(command[0]):
            raise JobcastError(
                f"the command {command[0]} is not on PATH. Give its whole path in jobcast.toml."
            )


def _slurm(home: Home, site: str) -> str | None:
    slurm = slurm_of(home, site)
    if lacks := slurm.lacks():
        raise JobcastError(" ".join(lacks))
    return " ".join(slurm.cautions()) or None


def _tokens(home: Home, site: str) -> None:
    service = home.settings.service
    if (service.require_tokens or not is_loopback(service.host)) and not list_tokens(
        open_database(home), site
    ):
        raise JobcastError(
            f"the service requires tokens and there is none. Run: jobcast tokens create --site {site}"
        )


def _training(home: Home, site: str) -> None:
    if failed := failures(home, site):
        causes = "; ".join(f"{target} failed ({cause})" for target, cause in failed.items())
        targets = " ".join(f"--target {target}" for target in failed)
        raise JobcastError(f"{causes}. Run: jobcast train --site {site} {targets}")


def _champions(home: Home, site: str) -> str | None:
    """A site that is too new to train has no fault."""
    registry, history = Registry(home, site), sample_history(home, site)
    settings = home.settings.site(site).training
    champions = [version for version in map(registry.champion, registry.aliases()) if version]
    if not champions:
        if reason := why_not_trainable(outline(home, site), settings):
            return f"there is none yet. {reason}"
        raise JobcastError(f"there is none. Run: jobcast train --site {site}")
    for version in champions:
        try:
            tested_model(registry, version, history)
        except JobcastError as error:
            cure = _replacement(home, registry, version.target, history)
            raise JobcastError(f"{version.target}: {error}. {cure}") from None
    return None


def _replacement(home: Home, registry: Registry, target: str, history: History) -> str:
    """How to replace a champion that does not work."""
    where = f"--site {registry.site} --target {target}"
    settings = narrowed(home.settings.site(registry.site).training, targets=[target])
    if not (reason := why_not_trainable(outline(home, registry.site), settings)):
        release = f"jobcast models release {where} && " if registry.is_held(target) else ""
        return f"Run: {release}jobcast train {where}"
    try:
        tested_model(registry, registry.predecessor(target), history)
    except JobcastError:
        return reason
    return f"Run: jobcast models rollback {where}"
