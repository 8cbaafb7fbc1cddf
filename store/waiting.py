"""SQLite has one writer at a time, and an ingest may write for minutes. Another writer waits, and says so."""

import logging
import sqlite3
import time
from collections.abc import Callable
from typing import Any

from sqlalchemy import Connection, Engine, event, select

from jobcast.store.schema.jobs import sites

# How long SQLite itself waits. It cannot be interrupted meanwhile, so a long wait is made of many of these.
ATTEMPT_SECONDS = 0.5
QUIET_SECONDS = 2.0
LONGEST_WAIT_SECONDS = 900.0

WAITING = "Waiting for another command, such as an ingest, to finish writing to the store."

log = logging.getLogger("jobcast.store")


def impatient(engine: Engine, wait_seconds: float) -> Engine:
    """The same database, where a write fails with `DatabaseUnavailable` if SQLite stays busy for that long."""
    return engine.execution_options(wait_seconds=wait_seconds)


def say_if_locked(connection: Connection, site: str) -> None:
    """PostgreSQL makes only those wait who change the same site's jobs, and it does so without a word."""
    if connection.dialect.name == "postgresql":
        row = select(sites.c.id).where(sites.c.name == site)
        if not connection.scalar(row.with_for_update(key_share=True, skip_locked=True)) and connection.scalar(
            row
        ):
            log.warning(WAITING)


def is_busy(error: BaseException) -> bool:
    """Takes the driver's error, or SQLAlchemy's around it."""
    error = getattr(error, "orig", error)
    return getattr(error, "sqlite_errorcode", None) in (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_BUSY_RECOVERY)


def wait_when_busy(engine: Engine) -> None:
    @event.listens_for(engine, "do_execute")
    def execute(cursor: sqlite3.Cursor, statement: str, parameters: Any, context: Any) -> bool:
        in_turn(lambda: cursor.execute(statement, parameters), _patience(context))
        return True

    @event.listens_for(engine, "do_executemany")
    def execute_many(cursor: sqlite3.Cursor, statement: str, parameters: Any, context: Any) -> bool:
        in_turn(lambda: cursor.executemany(statement, parameters), _patience(context))
        return True


def in_turn(step: Callable[[], object], wait_seconds: float = LONGEST_WAIT_SECONDS) -> None:
    """A statement that found the database busy has done nothing, so it can be run again."""
    began, said = time.monotonic(), False
    while True:
        try:
            step()
            return
        except sqlite3.OperationalError as error:
            waited = time.monotonic() - began
            if not is_busy(error) or waited >= wait_seconds:
                raise
        if waited >= QUIET_SECONDS and not said:
            log.warning(WAITING)
            said = True
        time.sleep(0.01)


def _patience(context: Any) -> float:
    options = context.execution_options if context else {}
    return float(options.get("wait_seconds", LONGEST_WAIT_SECONDS))
