"""One archive of everything that a home holds, and a home made again from it."""

import gzip
import hashlib
import json
import shutil
import tarfile
import zlib
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from jobcast.disk import needing_room
from jobcast.errors import InputError, JobcastError
from jobcast.files import replacing
from jobcast.home import Home
from jobcast.models.registry.locks import no_training
from jobcast.models.registry.tracking import connect
from jobcast.pipeline.operations.artifacts import artifacts_address, relink
from jobcast.pipeline.operations.leftovers import note_draft, scratch_folder
from jobcast.store.backup import check_dialect, dump_databases, holds_a_store, restore_databases
from jobcast.store.database import RESTORING, close_databases, database_url, open_database
from jobcast.store.sites import site_names

MANIFEST = "jobcast-backup.json"
_KEPT = ("jobcast.toml", "sites", "mlflow/artifacts")


def back_up(home: Home, archive: Path) -> None:
    """Safe while everything runs: the databases are copied as of one moment, and trainings wait meanwhile."""
    with (
        needing_room(home.path, archive.absolute().parent, outcome="No backup was written."),
        ExitStack() as stack,
    ):
        engine, scratch = open_database(home), stack.enter_context(scratch_folder(home))
        (dumps := scratch / "dumps").mkdir(parents=True)
        draft = stack.enter_context(replacing(archive))
        if draft.is_file():
            note_draft(scratch, draft)
            draft.chmod(0o600)
        connect(home)
        for site in site_names(engine):
            stack.enter_context(no_training(home, site))
        dump_databases(engine, None if home.settings.mlflow_url else _mlflow_file(home), dumps)
        manifest = {"format": 1, "database": engine.dialect.name, "artifacts": artifacts_address(home)}
        (dumps / MANIFEST).write_text(json.dumps(manifest))
        with tarfile.open(draft, "w:gz", compresslevel=3) as tar:
            for path in dumps.iterdir():
                tar.add(path, path.name)
            for name in _KEPT:
                _add(tar, home.path / name, f"home/{name}")


def _add(tar: tarfile.TarFile, path: Path, name: str) -> None:
    """A poll replaces its files meanwhile, and a prune deletes some. One that is open stays whole."""
    try:
        if path.is_dir():
            tar.add(path.resolve(), name, recursive=False)
            for child in sorted(path.iterdir()):
                _add(tar, child, f"{name}/{child.name}")
        elif path.is_file():
            with path.open("rb") as file:
                tar.addfile(tar.gettarinfo(arcname=name, fileobj=file), file)
    except FileNotFoundError:
        pass


def restore(home: Home, archive: Path) -> list[str]:
    """Into a home with an empty database; a `jobcast.toml` that is already there stays. Returns the sites.

    Until it has ended, a mark in the home keeps every other command out, and lets it be run again. Once the mark
    names a database, whatever is in that one is this restore's own.
    """
    mark, outcome = home.path / RESTORING, "The restore has not finished."
    with needing_room(home.path, outcome=outcome), scratch_folder(home) as scratch:
        begun = json.loads(mark.read_text()) if mark.exists() else {}
        if not begun:
            _check_is_unused(home)
            _write(mark, {})
        try:
            manifest, digest = _unpack(archive, scratch / "archive")
            saved = scratch / "archive" / "home"
            settings_from = home if (home.path / "jobcast.toml").exists() else Home(saved)
            target = settings_from if settings_from.settings.database_url else home
            url = database_url(target)
            check_dialect(url, manifest["database"], home)
            this = {"archive": digest, "database": url.render_as_string()}
            if begun and begun["archive"] != digest:
                raise JobcastError(
                    f"{home.path} is half restored from another backup. Restore that one again, or use a new "
                    "JOBCAST_HOME."
                )
            if begun != this:
                _check_is_unused(target)
        except Exception:
            if not begun:
                mark.unlink()
            raise
        _write(mark, this)
        close_databases()
        restore_databases(url, _mlflow_file(home), scratch / "archive")
        _restore_files(saved, home)
        home = Home(home.path)
        try:
            sites = site_names(open_database(home, restoring=True))
            relink(home)
        finally:
            close_databases()
    mark.unlink()
    return sites


def _check_is_unused(home: Home) -> None:
    url = database_url(home)
    if holds_a_store(url):
        raise JobcastError(
            f"The database {url.render_as_string()} is in use, and a restore overwrites nothing. If you have just "
            "restored into it, that restore has finished. Otherwise restore into a new JOBCAST_HOME, whose "
            "jobcast.toml names an empty database if you use PostgreSQL."
        )


def _write(mark: Path, state: dict[str, str]) -> None:
    with replacing(mark) as draft:
        draft.write_text(json.dumps(state))


def _unpack(archive: Path, folder: Path) -> tuple[dict[str, Any], str]:
    """Returns the manifest, and a digest that tells this backup from others."""
    folder.mkdir(parents=True)
    try:
        with tarfile.open(archive) as tar:
            tar.extractall(folder, filter="data")
            members = [(member.name, member.size, member.mtime) for member in tar]
            # The checksum of a compressed file is tested only at its end.
            while tar.fileobj and tar.fileobj.read(2**20):
                pass
        manifest = json.loads((folder / MANIFEST).read_text())
    except (tarfile.TarError, EOFError, ValueError, FileNotFoundError, gzip.BadGzipFile, zlib.error) as error:
        if not archive.exists():
            raise
        raise InputError(str(archive), "it is not a whole archive of `jobcast backup`") from error
    return manifest, hashlib.sha256(repr(members).encode()).hexdigest()


def _restore_files(saved: Path, home: Home) -> None:
    for name in _KEPT:
        if (saved / name).is_dir():
            shutil.copytree(saved / name, home.path / name, copy_function=shutil.move, dirs_exist_ok=True)
        elif (saved / name).exists() and not (home.path / name).exists():
            (saved / name).replace(home.path / name)


def _mlflow_file(home: Home) -> Path:
    return home.folder("mlflow") / "mlflow.db"
