"""Pruning goes in steps. Each is one short transaction, so that a kill loses nothing and a poll need not wait."""

import time
from collections.abc import Callable
from typing import Any

from sqlalchemy import (
    ColumnElement,
    Connection,
    Engine,
    Table,
    delete,
    literal_column,
    select,
    tuple_,
    update,
)

from jobcast.store.records import SiteRecords
from jobcast.store.schema.jobs import sites

ROWS_A_STEP = 5_000

# SQLite has no queue of writers: one that waits tries again every 0.1 s, and must then find it free.
_WORK_SECONDS, _PAUSE_SECONDS = 0.5, 0.11


def in_steps(engine: Engine, step: Callable[[Connection], bool]) -> None:
    """Runs `step` for as long as it says that there is more to do."""
    since = time.monotonic()
    while True:
        with engine.begin() as connection:
            if not step(connection):
                return
        if engine.dialect.name == "sqlite" and time.monotonic() - since > _WORK_SECONDS:
            time.sleep(_PAUSE_SECONDS)
            since = time.monotonic()


def in_locked_steps(engine: Engine, site_id: int, step: Callable[[SiteRecords], bool]) -> None:
    """Each step holds the site's lock, as an ingest does. They end if the site is removed."""
    lock = update(sites).where(sites.c.id == site_id).values(revision=sites.c.revision)
    in_steps(
        engine,
        lambda connection: connection.execute(lock).rowcount > 0 and step(SiteRecords(connection, site_id)),
    )


def some_of(connection: Connection, table: Table, *conditions: ColumnElement[bool]) -> ColumnElement[bool]:
    """A condition that holds for one step's share of these rows."""
    key: list[ColumnElement[Any]] = list(table.primary_key)
    if len(key) > 1 and connection.dialect.name == "sqlite":
        # Given a key of several columns, SQLite looks up only the first, and goes through all the site's rows.
        key = [literal_column("rowid")]
    share = select(*key).select_from(table).where(*conditions).limit(ROWS_A_STEP).correlate(None)
    return (tuple_(*key) if len(key) > 1 else key[0]).in_(share)


def delete_rows(engine: Engine, table: Table, *conditions: ColumnElement[bool]) -> int:
    """Returns how many went. An index must lead to them."""
    counts: list[int] = []

    def step(connection: Connection) -> bool:
        counts.append(
            connection.execute(delete(table).where(some_of(connection, table, *conditions))).rowcount
        )
        return counts[-1] == ROWS_A_STEP

    in_steps(engine, step)
    return sum(counts)
