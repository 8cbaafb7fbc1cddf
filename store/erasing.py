"""Takes a user out of the store: their jobs, all that was said of those, their tokens, and their quoted name."""

import os
import re
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from sqlalchemy import ColumnElement, Engine, Table, delete, select, update

from jobcast.jobs import Rows
from jobcast.store import merge, pages
from jobcast.store.frames import among, pack, read_frame, unpack
from jobcast.store.ingests import changing
from jobcast.store.records import SiteRecords
from jobcast.store.schema.jobs import (
    bookmarks,
    ingests,
    jobs,
    listings,
    lustre_dumps,
    measurements,
    quarantine,
    records,
    scripts,
)
from jobcast.store.schema.operations import tokens
from jobcast.store.scripts import drop_if_unused
from jobcast.store.sites import site_info
from jobcast.store.wiping import ask_for_wipe

ERASED = "(erased)"
# The reader puts this before a Lustre entry's name if it holds no job id.
_NO_JOB = "lustre:"


def mentions_of(user: str) -> re.Pattern[str]:
    """The name, unless it is only a part of a longer word. In quoted text it may follow a line break's `\\n`."""
    return re.compile(rf"(?:(?<![^\W_])|(?<=\\[nt])){re.escape(user)}(?![^\W_])")


def is_number(user: str) -> bool:
    """Some logs number their users. In free text, a number is more likely a count or a job's id."""
    return user.isdigit()


def job_ids_of(engine: Engine, site: str, user: str) -> list[str]:
    query = select(records.c.job_id).where(
        records.c.site_id == site_info(engine, site).id, records.c.user == user
    )
    with engine.connect() as connection:
        return list(connection.scalars(query.distinct()))


def erase_user(engine: Engine, site: str, user: str) -> int:
    """Returns the number of jobs. No undo brings them back; ingesting their files again does.

    The deleted bytes stay in a SQLite file until `wipe_if_asked` has run.
    """
    site_info(engine, site)
    with changing(engine, site) as changed:
        connection = changed.connection
        theirs = select(records.c.job).where(records.c.site_id == changed.site_id, records.c.user == user)
        job_ids = np.unique(read_frame(connection, theirs)["job"])
        names = _erase_jobs(changed, job_ids)
        _erase_listed(changed, job_ids)
        connection.execute(delete(tokens).where(tokens.c.site_id == changed.site_id, tokens.c.user == user))
        _erase_rows(changed, quarantine, user, "text")
        if not is_number(user):
            _erase_rows(changed, quarantine, user, "reason")
            _erase_unmatched(changed, user)
            _erase_dump_entries(changed, user, names)
            _erase_quotations(changed, user)
        changed.changed = True
        changed.written.ask_for_reload()
        ask_for_wipe(connection)
    return len(job_ids)


def _erase_jobs(site: SiteRecords, job_ids: Rows) -> list[str]:
    """Returns every id that they went by."""
    connection, own = site.connection, measurements.c
    ids = select(*jobs.c[merge.ID_COLUMNS]).where(among(connection, jobs.c.id, job_ids))
    names = merge.ids_of(read_frame(connection, ids))
    named = select(*own["id", "monitor_id", "moment", "script"]).where(
        own.site_id == site.site_id, among(connection, own.monitor_id, names)
    )
    found = read_frame(connection, named)
    pairs = merge.match(found, site.jobs_named(names))
    measured = found["script"].notna() | found.index.isin(pairs.loc[pairs["id"].isin(job_ids), "row"])
    connection.execute(delete(measurements).where(among(connection, own.id, found["id"][measured])))
    said = delete(records).where(among(connection, records.c.job, job_ids)).returning(records.c.script)
    keys = {key for key in connection.scalars(said) if key}.union(found["script"].dropna())
    connection.execute(delete(jobs).where(among(connection, jobs.c.id, job_ids)))
    pages.drop_pages(connection, site.site_id, job_ids)
    site.remeasure(names)
    drop_if_unused(connection, site.site_id, keys)
    return names


def _erase_listed(site: SiteRecords, job_ids: Rows) -> None:
    connection, key = site.connection, listings.c.ingest_id
    for number in connection.scalars(select(key).where(listings.c.site_id == site.site_id)).all():
        entries = unpack(connection.execute(select(listings.c.entries).where(key == number)).scalar_one())
        if (theirs := np.isin(entries["id"].to_numpy(), job_ids)).any():
            connection.execute(
                update(listings).where(key == number).values(entries=pack(entries.filter(~theirs)))
            )


def _mentioning(site: SiteRecords, key: ColumnElement[Any], text: ColumnElement[str], user: str) -> list[Any]:
    """The keys of the site's rows whose text names the user."""
    query = select(key, text).where(key.table.c.site_id == site.site_id, text.contains(user, autoescape=True))
    name = mentions_of(user)
    return [
        found
        for found, said in site.connection.execute(query.execution_options(yield_per=500))
        if name.search(said)
    ]


def _erase_rows(site: SiteRecords, table: Table, user: str, column: str) -> None:
    rows = _mentioning(site, table.c.id, table.c[column], user)
    site.connection.execute(delete(table).where(among(site.connection, table.c.id, rows)))


def _erase_unmatched(site: SiteRecords, user: str) -> None:
    """Scripts and counters that name the user, and belong to no job."""
    connection, own = site.connection, measurements.c
    keys = _mentioning(site, scripts.c.key, scripts.c.text, user)
    counters = among(connection, own.id, _mentioning(site, own.id, own.monitor_id, user))
    for named in counters, among(connection, own.script, keys):
        found = read_frame(
            connection, select(own.id, own.monitor_id).where(own.site_id + 0 == site.site_id, named)
        )
        known = merge.ids_of(site.jobs_named(found["monitor_id"].unique().tolist()))
        alone = found["id"][~found["monitor_id"].isin(known)]
        connection.execute(delete(measurements).where(among(connection, own.id, alone)))
    drop_if_unused(connection, site.site_id, keys)


def _erase_dump_entries(site: SiteRecords, user: str, their_ids: list[str]) -> None:
    """Lustre can be set to put the user's name into the names of its counters."""
    connection, key, name, ids = site.connection, lustre_dumps.c.id, mentions_of(user), set(their_ids)
    for number in connection.scalars(select(key).where(lustre_dumps.c.site_id == site.site_id)).all():
        entries = unpack(connection.execute(select(lustre_dumps.c.entries).where(key == number)).scalar_one())
        labels: pd.DataFrame = entries.select(["entry", "monitor_id"]).to_pandas()
        likely = labels[labels["entry"].str.contains(user, regex=False, na=False)]
        theirs = [
            row
            for row, entry, monitor_id in likely.itertuples()
            if name.search(entry) and (monitor_id in ids or monitor_id.startswith(_NO_JOB))
        ]
        if theirs:
            rest = entries.filter(pa.array(~labels.index.isin(theirs)))
            connection.execute(update(lustre_dumps).where(key == number).values(entries=pack(rest)))


def _erase_quotations(site: SiteRecords, user: str) -> None:
    connection, name = site.connection, mentions_of(user)
    for table, key, columns in (
        (ingests, ingests.c.id, ["file", "report"]),
        (tokens, tokens.c.digest, ["label"]),
    ):
        for row in connection.execute(
            select(key, *table.c[tuple(columns)]).where(table.c.site_id == site.site_id)
        ).all():
            if (cleaned := _without(name, list(row[1:]))) != list(row[1:]):
                connection.execute(
                    update(table).where(key == row[0]).values(dict(zip(columns, cleaned, strict=True)))
                )
    # Without its bookmark, a file that is still there would be read again, with the user's jobs in it.
    paths = _mentioning(site, bookmarks.c.path, bookmarks.c.path, user)
    gone = among(connection, bookmarks.c.path, [path for path in paths if not os.path.lexists(path)])
    connection.execute(delete(bookmarks).where(bookmarks.c.site_id == site.site_id, gone))


def _without(name: re.Pattern[str], value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without(name, part) for key, part in value.items()}
    if isinstance(value, list):
        return [_without(name, part) for part in value]
    return name.sub(ERASED, value) if isinstance(value, str) else value
