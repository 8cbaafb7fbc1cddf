"""Wipes deleted text from a SQLite file, whose free space and write-ahead log would keep it."""

from sqlalchemy import Connection, Engine
from sqlalchemy.exc import OperationalError

from jobcast.store.waiting import ATTEMPT_SECONDS

_ASKED, _REWRITTEN = 1, 2


def ask_for_wipe(connection: Connection) -> None:
    """The mark is part of the transaction, so a kill after the commit only puts the wipe off."""
    if connection.dialect.name == "sqlite":
        connection.exec_driver_sql(f"PRAGMA user_version = {_ASKED}")


def wipe_if_asked(engine: Engine, reader_seconds: float = 0) -> str | None:
    """Returns why it could not be done. The store works without it, and it is tried at the next opening."""
    if engine.dialect.name != "sqlite":
        return None
    try:
        with engine.connect() as connection:
            state = connection.exec_driver_sql("PRAGMA user_version").scalar()
            if state == _ASKED:
                connection.exec_driver_sql("VACUUM")
                connection.exec_driver_sql(f"PRAGMA user_version = {_REWRITTEN}")
            if state:
                if not _empty_log(connection, reader_seconds):
                    return "another process is still reading it"
                connection.exec_driver_sql("PRAGMA user_version = 0")
    except OperationalError as error:
        return str(error.orig)
    return None


def _empty_log(connection: Connection, reader_seconds: float) -> bool:
    """The old pages stay until every reader of them has finished."""
    attempts = range(int(reader_seconds / ATTEMPT_SECONDS) + 1)
    return any(not connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").scalar() for _ in attempts)
