"""Opens the database, SQLite or PostgreSQL, and brings its tables up to date."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

from filelock import FileLock
from sqlalchemy import URL, Connection, Engine, create_engine, event, func, inspect, make_url, select
from sqlalchemy.exc import ArgumentError, DBAPIError, OperationalError

from jobcast.errors import JobcastError
from jobcast.home import Home
from jobcast.store.waiting import ATTEMPT_SECONDS, impatient, in_turn, wait_when_busy
from jobcast.store.wiping import wipe_if_asked

# For the folders that pass a database on or catch its errors, and run no SQL.
Database = Engine
DatabaseError = DBAPIError
DatabaseUnavailable = OperationalError

MIGRATIONS = Path(__file__).with_name("migrations")
# A file of this name is in the home from the beginning of a restore to its end.
RESTORING = "restoring.json"

_MIGRATION_LOCK = int.from_bytes(b"jobcast")

_engines: dict[str, Engine] = {}


def open_database(home: Home, restoring: bool = False) -> Engine:
    engine = _engines.get(home.database_url)
    if engine is None:
        if not restoring and (home.path / RESTORING).exists():
            raise JobcastError(
                f"A restore into {home.path} has not finished, so this home cannot be used. "
                "If the restore was stopped, run the same `jobcast restore` again."
            )
        url = database_url(home)
        engine = _new_engine(url)
        try:
            with FileLock(home.path / "database.lock"):
                _migrate(engine)
            wipe_if_asked(impatient(engine, 0))
        except DBAPIError as error:
            raise JobcastError(
                f"Cannot open the database {url.render_as_string()} ({driver_message(error)}). "
                f"Check database_url in {home.path / 'jobcast.toml'}."
            ) from None
        _engines[home.database_url] = engine
    return engine


def prepare_for_threads() -> None:
    """SQLAlchemy and MLflow import this on first use. Two threads that did so together would find it half made."""
    import_module("sqlalchemy.orm")


def driver_message(error: DBAPIError) -> str:
    """The first line of what the database said, without the statement and its parameters."""
    return str(error.orig).strip().partition("\n")[0]


def close_databases() -> None:
    while _engines:
        _engines.popitem()[1].dispose()


@contextmanager
def consistent_view(engine: Engine) -> Iterator[Connection]:
    """Every query in it sees the same moment, whatever is being ingested meanwhile."""
    with engine.connect() as connection:
        if engine.dialect.name == "sqlite":
            connection.exec_driver_sql("BEGIN")
        else:
            connection.execution_options(isolation_level="REPEATABLE READ")
        yield connection


def database_url(home: Home) -> URL:
    """The setting, checked, with the driver that jobcast uses."""
    try:
        url = make_url(home.database_url)
    except (ArgumentError, ValueError):
        url = None
    if url and url.get_backend_name() in ("postgresql", "postgres"):
        return url.set(drivername="postgresql+psycopg")
    if url and url.get_backend_name() == "sqlite":
        return url
    raise JobcastError("Write database_url like postgresql://USER@HOST/DATABASE or sqlite:////PATH/FILE.db.")


def _new_engine(url: URL) -> Engine:
    if url.get_backend_name() != "sqlite":
        options = {"connect_timeout": 10, "client_encoding": "utf8", "prepare_threshold": None}
        return create_engine(url, pool_pre_ping=True, connect_args=options)
    engine = create_engine(url, connect_args={"timeout": ATTEMPT_SECONDS})
    wait_when_busy(engine)

    @event.listens_for(engine, "connect")
    def configure(connection: sqlite3.Connection, _: Any) -> None:
        # With a write-ahead log, the service goes on reading while an ingest writes.
        for pragma in (
            "journal_mode=WAL",
            "journal_size_limit=67108864",
            "synchronous=NORMAL",
            "foreign_keys=ON",
            "cache_size=-32768",
        ):
            in_turn(partial(connection.execute, f"PRAGMA {pragma}"))

    return engine


def _is_up_to_date(engine: Engine) -> bool:
    """Asked without Alembic, which every command would otherwise wait to import."""
    newest = max(path.name[1:].partition("_")[0] for path in (MIGRATIONS / "versions").glob("r[0-9]*.py"))
    with engine.connect() as connection:
        if not inspect(connection).has_table("alembic_version"):
            return False
        return connection.exec_driver_sql("SELECT version_num FROM alembic_version").scalar() == newest


def _migrate(engine: Engine) -> None:
    if _is_up_to_date(engine):
        return
    from alembic import command
    from alembic.config import Config
    from alembic.migration import MigrationContext
    from alembic.script import ScriptDirectory

    config = Config()
    config.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
    known = [script.revision for script in ScriptDirectory.from_config(config).walk_revisions()]
    with engine.begin() as connection:
        if engine.dialect.name == "postgresql":
            connection.execute(select(func.pg_advisory_xact_lock(_MIGRATION_LOCK)))
        current = MigrationContext.configure(connection).get_current_revision()
        if current == known[0]:
            return
        if current is not None and current not in known:
            raise JobcastError("The database was written by a newer jobcast. Upgrade jobcast to use it.")
        if engine.dialect.name == "sqlite":
            # The driver would run each CREATE by itself, and a kill would leave half a schema.
            connection.exec_driver_sql("BEGIN IMMEDIATE")
        config.attributes["connection"] = connection
        command.upgrade(config, "head")
