"""Reads some of one user's jobs. Each search uses an index, whatever the history's size."""

import math
from collections.abc import Sequence

import numpy as np
import pandas as pd
from sqlalchemy import ColumnElement, Connection, Engine, Select, func, select

from jobcast.store.database import consistent_view
from jobcast.store.frames import read_arrow
from jobcast.store.schema.jobs import UNFINISHED, ingests, jobs
from jobcast.store.sites import site_info
from jobcast.store.tables import as_job_table, columns_to_read, in_order, read_ids


def ended_around(
    engine: Engine, site: str, user: str | None, most: int, columns: Sequence[str], moment: float = math.inf
) -> pd.DataFrame:
    """The last `most` that had ended by `moment`, and the first `most` after it, in submission order.

    Jobs with no user count as one user's.
    """
    site_id, end = site_info(engine, site).id, jobs.c.end
    ended = select(jobs.c.id).where(*_owned(site_id, user), end.is_not(None)).limit(most)
    searches = [ended.order_by(end.desc())]
    if math.isfinite(moment):
        searches = [searches[0].where(end <= moment), ended.where(end > moment).order_by(end)]
    with consistent_view(engine) as connection:
        return _read(connection, site_id, searches, columns)


def unfinished_kinds(
    engine: Engine, site: str, user: str | None, until: float, most: int, columns: Sequence[str]
) -> pd.DataFrame:
    """Of the jobs submitted by `until` that have not ended, one for each submission and state, the latest first."""
    site_id, own = site_info(engine, site).id, jobs.c
    kinds = select(func.max(own.id).label("id")).where(
        *_owned(site_id, user), UNFINISHED, own.submit <= until
    )
    kinds = kinds.group_by(own.submit, own.name, own.state).order_by(own.submit.desc()).limit(most)
    with consistent_view(engine) as connection:
        return _read(connection, site_id, [kinds], columns)


def latest_format(engine: Engine, site: str, formats: Sequence[str]) -> str | None:
    """Which of these formats was ingested last. It tells which scheduler the jobs were written for."""
    site_id, own = site_info(engine, site).id, ingests.c
    latest = (select(func.max(own.id)).where(own.site_id == site_id, own.format == name) for name in formats)
    with engine.connect() as connection:
        ids = connection.execute(select(*(each.scalar_subquery() for each in latest))).one()
    return max(((last, name) for last, name in zip(ids, formats, strict=True) if last), default=(0, None))[1]


def _owned(site_id: int, user: str | None) -> tuple[ColumnElement[bool], ...]:
    return jobs.c.site_id == site_id, jobs.c.user == user


def _read(
    connection: Connection, site_id: int, searches: Sequence[Select[tuple[int]]], columns: Sequence[str]
) -> pd.DataFrame:
    ids = np.unique(np.concatenate([read_arrow(connection, search)["id"].to_numpy() for search in searches]))
    read = columns_to_read(columns)
    return as_job_table(
        connection, site_id, in_order(read_ids(connection, site_id, ids, read), read), columns
    )
