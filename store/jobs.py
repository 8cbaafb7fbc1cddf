"""Reads a site's jobs."""

from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd
from sqlalchemy import Connection, Engine, exists, func, select

from jobcast.jobs import COLUMNS, Rows
from jobcast.store import merge, pages
from jobcast.store.database import consistent_view
from jobcast.store.frames import among, read_arrow
from jobcast.store.listings import queued_ids
from jobcast.store.schema.jobs import (
    SOURCE_COLUMNS,
    jobs,
    measurements,
)
from jobcast.store.sites import site_info
from jobcast.store.tables import as_job_table, columns_to_read, in_order, read_ids
from jobcast.store.windows import Window


def load_jobs(
    engine: Engine,
    site: str,
    sources: bool = False,
    *,
    columns: Sequence[str] | None = None,
    since: float | None = None,
    until: float | None = None,
    latest: int | None = None,
) -> pd.DataFrame:
    """The job table in submission order. `sources` adds, for each usage column, where its value came from.

    A window holds the jobs that were in the system at some time from `since` to `until`, with all that is known
    of them today. `latest` keeps only that many of those that had left by its end. The work follows the
    window's size, and not the store's.
    """
    site_id = site_info(engine, site).id
    wanted = [*(COLUMNS if columns is None else columns), *(SOURCE_COLUMNS if sources else ())]
    first, last = -np.inf if since is None else since, np.inf if until is None else until
    with consistent_view(engine) as connection:
        window = Window(connection, site_id, first, last)
        return as_job_table(connection, site_id, window.read(columns_to_read(wanted), latest), wanted)


def queued_jobs(engine: Engine, site: str, columns: Sequence[str] | None = None) -> pd.DataFrame:
    """The jobs that wait or run, in submission order."""
    site_id = site_info(engine, site).id
    with consistent_view(engine) as connection:
        return _with_ids(connection, site_id, queued_ids(connection, site_id), columns)


def jobs_by_id(
    engine: Engine, site: str, job_ids: Iterable[str], columns: Sequence[str] | None = None
) -> pd.DataFrame:
    """Every attempt that has one of these `job_id`s, in submission order."""
    site_id = site_info(engine, site).id
    with consistent_view(engine) as connection:
        named = select(jobs.c.id).where(jobs.c.site_id == site_id, among(connection, jobs.c.job_id, job_ids))
        return _with_ids(
            connection, site_id, np.sort(read_arrow(connection, named)["id"].to_numpy()), columns
        )


def job_counts(engine: Engine, site: str) -> pages.Summary:
    site_id = site_info(engine, site).id
    with consistent_view(engine) as connection:
        summaries = pages.summaries(connection, site_id).values()
    if not summaries:
        return pages.Summary(0, 0, None, None)
    counts, ran, firsts, lasts = zip(*summaries, strict=True)
    return pages.Summary(sum(counts), sum(ran), min(firsts), max(lasts))


def _with_ids(connection: Connection, site_id: int, ids: Rows, columns: Sequence[str] | None) -> pd.DataFrame:
    wanted = COLUMNS if columns is None else columns
    read = columns_to_read(wanted)
    return as_job_table(connection, site_id, in_order(read_ids(connection, site_id, ids, read), read), wanted)


def unmatched_ids(engine: Engine, site: str) -> dict[str, list[str]]:
    """For each source of monitoring data or scripts, the ids that it has kept and that match no job."""
    site_id, own = site_info(engine, site).id, measurements.c
    in_time = own.script.is_not(None) | (
        (own.moment >= func.coalesce(jobs.c.start, jobs.c.submit) - merge.MATCH_SECONDS)
        & (own.moment <= func.coalesce(jobs.c.end, own.moment) + merge.MATCH_SECONDS)
    )
    conditions = {
        "monitor_id": in_time,
        "job_id": own.script.is_not(None),
        "array_id": own.script.is_not(None),
    }
    alone = [
        ~exists().where(jobs.c.site_id == site_id, jobs.c[name] == own.monitor_id, condition)
        for name, condition in conditions.items()
    ]
    found: dict[str, list[str]] = {}
    with engine.connect() as connection:
        query = select(own.source, own.monitor_id).where(own.site_id == site_id, *alone).distinct()
        for source, name in sorted(connection.execute(query)):
            found.setdefault(source, []).append(name)
    return found
