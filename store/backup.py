"""Copies the store's and MLflow's databases into a folder, and back."""

import os
import shutil
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

from sqlalchemy import URL, Engine, create_engine, inspect
from sqlalchemy.schema import CreateSchema

from jobcast.errors import JobcastError
from jobcast.home import Home
from jobcast.store import revocations


def dump_databases(engine: Engine, mlflow_file: Path | None, folder: Path) -> None:
    """On PostgreSQL, MLflow's tables are in the store's database, and `mlflow_file` is not used."""
    if engine.dialect.name == "postgresql":
        options = "--format=custom", "--exclude-schema=prefect", f"--file={folder}/all.dump"
        _postgres_tool("pg_dump", engine.url, *options)
        return
    revoked = [(digest,) for digest in revocations.pending(engine)]
    _copy_sqlite(Path(str(engine.url.database)), folder / "store.db")
    with closing(sqlite3.connect(folder / "store.db")) as copy, copy:
        copy.executemany("DELETE FROM tokens WHERE digest = ?", revoked)
    if mlflow_file:
        _copy_sqlite(mlflow_file, folder / "mlflow.db")


def restore_databases(url: URL, mlflow_file: Path, folder: Path) -> None:
    """Into a database that is empty, or that holds what an unfinished restore of the same backup put there."""
    if url.get_backend_name() == "postgresql":
        _restore_postgres(url, folder / "all.dump")
        return
    if (folder / "mlflow.db").exists():
        _move_sqlite(folder / "mlflow.db", mlflow_file)
    _move_sqlite(folder / "store.db", Path(str(url.database)))


def check_dialect(url: URL, dialect: str, home: Home) -> None:
    if url.get_backend_name() != dialect:
        raise JobcastError(
            f"The backup is of {dialect}, and database_url in {home.path}/jobcast.toml is not."
        )


def holds_a_store(url: URL) -> bool:
    if url.get_backend_name() == "sqlite" and not Path(str(url.database)).exists():
        return False
    engine = create_engine(url)
    try:
        return inspect(engine).has_table("sites")
    finally:
        engine.dispose()


def _restore_postgres(url: URL, dump: Path) -> None:
    """It is one transaction, so a store that is there is whole. That of a killed restore may yet be running."""
    if holds_a_store(url):
        return
    # A dump leaves Prefect's schema out, but it names the extension that Prefect has put there.
    engine = create_engine(url)
    with engine.begin() as connection:
        connection.execute(CreateSchema("prefect", if_not_exists=True))
    engine.dispose()
    options = "--no-owner", "--no-privileges", "--no-comments", "--single-transaction"
    try:
        _postgres_tool("pg_restore", url, *options, str(dump))
    except JobcastError:
        if not holds_a_store(url):
            raise


def _move_sqlite(source: Path, target: Path) -> None:
    """A log that a killed process left would be played into the new file."""
    for suffix in ("-wal", "-shm", "-journal"):
        target.with_name(target.name + suffix).unlink(missing_ok=True)
    shutil.move(source, target.resolve())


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
