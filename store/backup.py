"""Copies the store's and MLflow's databases into a folder, and back."""

import os
import shutil
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

from sqlalchemy import URL, Engine, create_engine, inspect, text
from sqlalchemy.schema import CreateSchema

from jobcast.errors import JobcastError
from jobcast.home import Home

# MLflow records where artifacts are by absolute address.
_ARTIFACT_COLUMNS = {
    "experiments": ("artifact_location",),
    "runs": ("artifact_uri",),
    "model_versions": ("source", "storage_location"),
}


def dump_databases(engine: Engine, mlflow_file: Path | None, folder: Path) -> None:
    """On PostgreSQL, MLflow's tables are in the store's database, and `mlflow_file` is not used."""
    if engine.dialect.name == "postgresql":
        options = "--format=custom", "--exclude-schema=prefect", f"--file={folder}/all.dump"
        _postgres_tool("pg_dump", engine.url, *options)
        return
    _copy_sqlite(Path(str(engine.url.database)), folder / "store.db")
    if mlflow_file:
        _copy_sqlite(mlflow_file, folder / "mlflow.db")


def restore_databases(url: URL, mlflow_file: Path, folder: Path) -> None:
    if url.get_backend_name() == "postgresql":
        # A dump leaves Prefect's schema out, but it names the extension that Prefect has put there.
        engine = create_engine(url)
        with engine.begin() as connection:
            connection.execute(CreateSchema("prefect", if_not_exists=True))
        engine.dispose()
        options = "--no-owner", "--no-privileges", "--no-comments", "--single-transaction"
        _postgres_tool("pg_restore", url, *options, f"{folder}/all.dump")
        return
    if (folder / "mlflow.db").exists():
        _copy_sqlite(folder / "mlflow.db", mlflow_file)
    _copy_sqlite(folder / "store.db", Path(str(url.database)))


def check_is_empty(url: URL, dialect: str, home: Home) -> None:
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


def move_artifacts(mlflow_url: str, old: str, new: str) -> None:
    """MLflow has no call for this, so it writes to MLflow's own tables."""
    engine = create_engine(mlflow_url)
    with engine.begin() as connection:
        for table, columns in _ARTIFACT_COLUMNS.items():
            for column in columns:
                statement = text(f"UPDATE {table} SET {column} = replace({column}, :old, :new)")
                connection.execute(statement, {"old": old, "new": new})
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
