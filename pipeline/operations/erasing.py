"""Erases a user from everything in the home that jobcast wrote, apart from trained models."""

import time
from pathlib import Path

from filelock import FileLock

from jobcast.errors import JobcastError
from jobcast.files import replacing
from jobcast.home import Home
from jobcast.pipeline.operations.leftovers import delete_drafts, delete_flow_failures, scratch_folder
from jobcast.pipeline.slurm.source import slurm_lock
from jobcast.serving.tokens import Tokens
from jobcast.store import erasing
from jobcast.store.companion_tables import erase_from_prefect
from jobcast.store.companions import companion_url
from jobcast.store.database import open_database
from jobcast.store.forecasts import forget_user
from jobcast.store.served import forget_served
from jobcast.store.sites import site_info
from jobcast.store.wiping import wipe_if_asked

_READER_SECONDS = 120


def erase_user(home: Home, site: str, user: str) -> int:
    """Returns how many jobs went. It can be run again after a kill, or for a user who has no jobs left."""
    engine = open_database(home)
    site_info(engine, site)
    if not user.strip():
        raise JobcastError("Give the name of the user to erase.")
    # A poll, a forecast or a backup that is under way has the name in hand, and would write it again.
    forecasting = FileLock(home.folder("locks") / f"forecast-{site}.lock")
    with scratch_folder(home), slurm_lock(home, site), forecasting:
        job_ids = erasing.job_ids_of(engine, site, user)
        forget_served(engine, site, job_ids)
        forget_user(engine, site, user, job_ids)
        erased = erasing.erase_user(engine, site, user)
        fault = wipe_if_asked(engine, _READER_SECONDS)
        _delete_cached_history(home, site)
        if (home.path / "cache" / "tokens.json").exists():
            Tokens(home).refresh()
        _erase_from_cluster(home, site, user)
        delete_drafts(home, time.time(), [".", f"sites/{site}"])
        delete_flow_failures(home, time.time())
        if not erasing.is_number(user):
            _erase_from_files(home, site, user)
            if prefect := _prefect_url(home):
                fault = erase_from_prefect(prefect, user, erasing.mentions_of(user)) or fault
    if fault:
        raise JobcastError(
            f"{erased:,} jobs are erased, but the name is still in the free space of a database file ({fault}). "
            "Wiping needs free space of twice the file's size. Run this command again."
        )
    return erased


def _delete_cached_history(home: Home, site: str) -> None:
    """A running service writes it anew from the store."""
    for path in home.path.glob(f"cache/{site}/*"):
        if path.is_file() and path.name != "models.json":
            path.unlink(missing_ok=True)


def _prefect_url(home: Home) -> str | None:
    file = home.path / "prefect" / "prefect.db"
    return companion_url(home, "prefect") or (f"sqlite:///{file}" if file.exists() else None)


def _erase_from_cluster(home: Home, site: str, user: str) -> None:
    cluster = home.scheduler_cluster(site)
    if cluster and (rest := cluster.without_user(user)) != cluster:
        with replacing(home.path / "sites" / site / "cluster.json") as draft:
            draft.write_text(rest.model_dump_json())


def _erase_from_files(home: Home, site: str, user: str) -> None:
    for path in (*home.path.glob("logs/*.log*"), *home.path.glob(f"reports/{site}-backtest.html")):
        _overwrite(path, user)


def _overwrite(path: Path, user: str) -> None:
    """In place and at the same length, since a server may be adding to the file."""
    stars, name = "*" * len(user.encode(errors="surrogateescape")), erasing.mentions_of(user)
    with path.open("r+b") as file:
        cleaned, count = name.subn(stars, file.read().decode(errors="surrogateescape"))
        if count:
            file.seek(0)
            file.write(cleaned.encode(errors="surrogateescape"))
