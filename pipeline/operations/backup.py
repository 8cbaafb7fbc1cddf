"""One archive of everything that a home holds, and a home made again from it."""

import json
import os
import shutil
import sqlite3
import subprocess
import tarfile
import tempfile
from contextlib import ExitStack, closing
from pathlib import Path

from sqlalchemy import URL, create_engine, inspect, text

from jobcast.errors import InputError, JobcastError
from jobcast.files import replacing
from jobcast.home import Home
from jobcast.models.registry.tracking import backend_url, connect
from jobcast.pipeline.training.train import registry_of
from jobcast.store.database import database_url, open_database
from jobcast.store.sites import site_names

MANIFEST = "jobcast-backup.json"
_KEPT = ("jobcast.toml", "sites", "mlflow/artifacts")
# MLflow records where artifacts are by absolute address.
_ARTIFACT_COLUMNS = {
    "experiments": ("artifact_location",),
    "runs": ("artifact_uri",),
    "model_versions": ("source", "storage_location"),
}


def back_up(home: Home, archive: Path) -> None:
    """Safe while everything runs: the databases are copied as of one moment, and trainings wait meanwhile."""
    engine = open_database(home)
    with ExitStack() as stack:
        draft = stack.enter_context(replacing(archive))
        if draft.is_file():
            draft.chmod(0o600)
        connect(home)
        for site in site_names(engine):
            stack.enter_context(registry_of(home, site))
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=home.path)))
        if engine.dialect.name == "postgresql":
            _postgres_tool(
                "pg_dump",
                engine.url,
                "--format=custom",
                "--exclude-schema=prefect",
                f"--file={scratch}/all.dump",
            )
        else:
            _copy_sqlite(Path(str(engine.url.database)), scratch / "store.db")
            if not home.settings.mlflow_url:
                _copy_sqlite(home.path / "mlflow" / "mlflow.db", scratch / "mlflow.db")
        manifest = {"format": 1, "database": engine.dialect.name, "artifacts": _artifacts_address(home)}
        (scratch / MANIFEST).write_text(json.dumps(manifest))
        with tarfile.open(draft, "w:gz", compresslevel=3) as tar:
            for path in scratch.iterdir():
                tar.add(path, path.name)
            for name in _KEPT:
                if (home.path / name).exists():
                    tar.add(home.path / name, f"home/{name}")


def restore(home: Home, archive: Path) -> list[str]:
    """Into a home with an empty database; a `jobcast.toml` that is already there stays. Returns the sites."""
    with tempfile.TemporaryDirectory(dir=home.path) as folder:
        scratch = Path(folder)
        try:
            with tarfile.open(archive) as tar:
                tar.extractall(scratch, filter="data")
            manifest = json.loads((scratch / MANIFEST).read_text())
        except (tarfile.TarError, EOFError, ValueError, FileNotFoundError) as error:
            if not archive.exists():
                raise
            raise InputError(str(archive), "it is not a whole archive of `jobcast backup`") from error
        saved = scratch / "home"
        settings_from = home if (home.path / "jobcast.toml").exists() else Home(saved)
        url = database_url(settings_from) if settings_from.settings.database_url else database_url(home)
        _check_is_empty(url, manifest["database"], home)
        if manifest["database"] == "postgresql":
            _postgres_tool(
                "pg_restore",
                url,
                "--no-owner",
                "--no-privileges",
                "--single-transaction",
                f"{scratch}/all.dump",
            )
        else:
            if (scratch / "mlflow.db").exists():
                _copy_sqlite(scratch / "mlflow.db", home.folder("mlflow") / "mlflow.db")
            _copy_sqlite(scratch / "store.db", Path(str(url.database)))
        for name in _KEPT:
            if (saved / name).is_dir():
                shutil.copytree(saved / name, home.path / name, dirs_exist_ok=True)
            elif (saved / name).exists() and not (home.path / name).exists():
                shutil.copy(saved / name, home.path / name)
    home = Home(home.path)
    if not home.settings.mlflow_url:
        _move_artifacts(home, manifest["artifacts"])
    return site_names(open_database(home))


def _check_is_empty(url: URL, dialect: str, home: Home) -> None:
    if url.get_backend_name() != dialect:
        raise JobcastError(
            f"The backup is of {dialect}, and database_url in {home.path}/jobcast.toml is not."
        )
    engine = create_engine(url)
    try:
        in_use = inspect(engine).has_table("sites")
    finally:
        engine.dispose()
    if in_use:
        raise JobcastError(
            f"The database {url.render_as_string()} is in use, and a restore overwrites nothing. Restore into a "
            "new JOBCAST_HOME, whose jobcast.toml names an empty database if you use PostgreSQL."
        )


def _artifacts_address(home: Home) -> str:
    return (home.path / "mlflow" / "artifacts").as_uri() + "/"


def _move_artifacts(home: Home, old: str) -> None:
    engine = create_engine(backend_url(home))
    with engine.begin() as connection:
        for table, columns in _ARTIFACT_COLUMNS.items():
            for column in columns:
                statement = text(f"UPDATE {table} SET {column} = replace({column}, :old, :new)")
                connection.execute(statement, {"old": old, "new": _artifacts_address(home)})
    engine.dispose()


def _copy_sqlite(source: Path, copy: Path) -> None:
    with closing(sqlite3.connect(source)) as reader, closing(sqlite3.connect(copy)) as writer:
        reader.backup(writer)


def _postgres_tool(tool: str, url: URL, *arguments: str) -> None:
    if not shutil.which(tool):
        raise JobcastError(f"{tool} is needed (Debian: postgresql-client).")
    # The password goes by the environment, since any user can read a command line.
    environment = os.environ | ({"PGPASSWORD": url.password} if url.password else {})
    address = URL.create("postgresql", url.username, None, url.host, url.port, url.database, url.query)
    command = [tool, f"--dbname={address.render_as_string()}", *arguments]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    if done.returncode:
        raise JobcastError(f"{tool} failed: {done.stderr.strip()}")
