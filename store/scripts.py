"""Wipes text that a migration deleted from a SQLite file, whose free pages and log would keep it."""

from contextlib import suppress

from sqlalchemy import Connection, Engine
from sqlalchemy.exc import OperationalError


def ask_for_wipe(connection: Connection) -> None:
    """The mark is part of the transaction, so a kill after the commit only puts the wipe off."""
    if connection.dialect.name == "sqlite":
        connection.exec_driver_sql("PRAGMA user_version = 1")


def wipe_if_asked(engine: Engine) -> None:
    if engine.dialect.name != "sqlite":
        return
    # The store works without the wipe. If the disk has no room for it, it is tried at the next opening.
    with engine.connect() as connection, suppress(OperationalError):
        if connection.exec_driver_sql("PRAGMA user_version").scalar():
            for statement in ("VACUUM", "PRAGMA user_version = 0", "PRAGMA wal_checkpoint(TRUNCATE)"):
                connection.exec_driver_sql(statement)
