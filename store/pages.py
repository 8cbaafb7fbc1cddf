"""Keeps each full page of a site's jobs as one Arrow blob as well, which loads many times faster than rows.

The rows are the truth. A page is dropped when one of its jobs changes, and is read from the rows until it is
written again.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import pyarrow as pa
from sqlalchemy import Connection, delete, insert, select, update

from jobcast.jobs import COLUMNS, Rows
from jobcast.store.frames import among, arrow_schema, pack, read_arrow, unpack
from jobcast.store.schema.jobs import SOURCE_COLUMNS, job_pages, jobs, sites

PAGE_JOBS = 2048
_IDS_PER_SITE = 2**40
_PAGED = [jobs.c[name] for name in ("id", *COLUMNS, *SOURCE_COLUMNS)]
_SCHEMA = arrow_schema(_PAGED)


def new_job_ids(connection: Connection, site_id: int, count: int) -> Rows:
    """A site's jobs have consecutive ids, never used again, so a page is a range of the primary key."""
    first = site_id * _IDS_PER_SITE + _numbered(connection, site_id)
    more = sites.c.jobs_numbered + count
    connection.execute(update(sites).where(sites.c.id == site_id).values(jobs_numbered=more))
    return np.arange(first, first + count, dtype=np.int64)


def drop_pages(connection: Connection, site_id: int, job_ids: Rows) -> None:
    stale = among(connection, job_pages.c.page, np.unique(job_ids % _IDS_PER_SITE // PAGE_JOBS))
    connection.execute(delete(job_pages).where(job_pages.c.site_id == site_id, stale))


def write_whole_pages(connection: Connection, site_id: int, merged: pd.DataFrame) -> None:
    """Writes the pages that lie wholly in jobs just stored, which are in order of id, and saves reading them."""
    numbers = merged["id"].to_numpy() % _IDS_PER_SITE // PAGE_JOBS
    for page, begin, count in zip(*np.unique(numbers, return_index=True, return_counts=True), strict=True):
        if count == PAGE_JOBS:
            part = merged[begin : begin + count]
            table = pa.Table.from_pandas(part, _SCHEMA, preserve_index=False)
            blob = pack(table.replace_schema_metadata())
            connection.execute(insert(job_pages).values(site_id=site_id, page=int(page), jobs=blob))


def write_missing_pages(connection: Connection, site_id: int) -> None:
    present = set(connection.scalars(select(job_pages.c.page).where(job_pages.c.site_id == site_id)))
    for page in range(_numbered(connection, site_id) // PAGE_JOBS):
        if page not in present:
            blob = pack(_from_rows(connection, site_id, page))
            connection.execute(insert(job_pages).values(site_id=site_id, page=page, jobs=blob))


def read_pages(connection: Connection, site_id: int, columns: Sequence[str]) -> pa.Table:
    stored = select(job_pages.c.page, job_pages.c.jobs).where(job_pages.c.site_id == site_id)
    pages = {page: _from_blob(blob).select(columns) for page, blob in connection.execute(stored)}
    for page in range(_numbered(connection, site_id) // PAGE_JOBS + 1):
        if page not in pages:
            pages[page] = _from_rows(connection, site_id, page).select(columns)
    return pa.concat_tables(pages.values())


def _numbered(connection: Connection, site_id: int) -> int:
    return connection.scalar(select(sites.c.jobs_numbered).where(sites.c.id == site_id)) or 0


def _from_blob(blob: bytes) -> pa.Table:
    """A column that was added after the page was written is unknown for all its jobs."""
    table = unpack(blob)
    present = set(table.column_names)
    for field in _SCHEMA:
        if field.name not in present:
            table = table.append_column(field, pa.nulls(len(table), field.type))
    return table


def _from_rows(connection: Connection, site_id: int, page: int) -> pa.Table:
    first = site_id * _IDS_PER_SITE + page * PAGE_JOBS
    query = select(*_PAGED).where(jobs.c.id.between(first, first + PAGE_JOBS - 1))
    return read_arrow(connection, query)
