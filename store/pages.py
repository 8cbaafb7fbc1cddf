"""Keeps each full page of a site's jobs as one Arrow blob as well, which loads many times faster than rows.

The rows are the truth. A page is patched or dropped when one of its jobs changes, and is read from the rows until
it is written again. Each stored page has a summary, by which a window finds its pages.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
from sqlalchemy import Connection, delete, insert, select, update

from jobcast.jobs import COLUMNS, Floats, Rows
from jobcast.store.frames import among, arrow_schema, pack, read_arrow, unpack
from jobcast.store.schema.jobs import SOURCE_COLUMNS, job_pages, jobs, page_summaries, sites

PAGE_JOBS = 2048
_IDS_PER_SITE = 2**40
_PAGED = [jobs.c[name] for name in ("id", *COLUMNS, *SOURCE_COLUMNS)]
_SCHEMA = arrow_schema(_PAGED)
_NO_JOBS = _SCHEMA.empty_table()

TIMES = ("submit", "start", "end")


class Summary(NamedTuple):
    """Of some jobs. `ran` counts those that finished after more than 0 s. With no jobs there are no times."""

    jobs: int
    ran: int
    first_submit: float | None
    latest_moment: float | None


def new_job_ids(connection: Connection, site_id: int, count: int) -> Rows:
    """A site's jobs have consecutive ids, never used again, so a page is a range of the primary key."""
    first = site_id * _IDS_PER_SITE + _numbered(connection, site_id)
    more = sites.c.jobs_numbered + count
    connection.execute(update(sites).where(sites.c.id == site_id).values(jobs_numbered=more))
    return np.arange(first, first + count, dtype=np.int64)


def id_range(site_id: int) -> tuple[int, int]:
    """The first and the last id that a job of this site can have."""
    return site_id * _IDS_PER_SITE, (site_id + 1) * _IDS_PER_SITE - 1


def page_numbers(job_ids: Rows) -> Rows:
    return job_ids % _IDS_PER_SITE // PAGE_JOBS


def drop_pages(connection: Connection, site_id: int, job_ids: Rows) -> None:
    for table in (job_pages, page_summaries):
        stale = among(connection, table.c.page, np.unique(page_numbers(job_ids)))
        connection.execute(delete(table).where(table.c.site_id == site_id, stale))


class PageWriter:
    """Keeps the pages in step with the jobs that one transaction writes, which saves reading them back."""

    def __init__(self, connection: Connection, site_id: int) -> None:
        self._connection, self._site_id = connection, site_id
        self._first_new_page = -(-_numbered(connection, site_id) // PAGE_JOBS)
        self._unfilled: dict[int, pa.Table] = {}
        self._met: set[int] = set()

    def replace(self, old_ids: Rows, merged: pd.DataFrame | None) -> None:
        """`merged` is in order of id, and takes the place of the jobs with `old_ids`."""
        written = _NO_JOBS
        if merged is not None:
            written = pa.Table.from_pandas(merged, _SCHEMA, preserve_index=False, nthreads=1)
        ids = written["id"].to_numpy()
        numbers, full = page_numbers(ids), _numbered(self._connection, self._site_id) // PAGE_JOBS
        touched = np.union1d(numbers, page_numbers(old_ids))
        begins, stops = np.searchsorted(numbers, touched), np.searchsorted(numbers, touched + 1)
        for page, begin, stop in zip(touched.tolist(), begins, stops, strict=True):
            rest = self._unfilled.pop(page, None)
            if stop - begin == PAGE_JOBS:
                rest = _NO_JOBS
            elif rest is None:
                rest = self._before(page)
            if page < self._first_new_page or page in self._met:
                drop_pages(self._connection, self._site_id, np.array([page * PAGE_JOBS]))
            self._met.add(page)
            if rest is None:
                continue
            table = written[begin:stop].replace_schema_metadata()
            if len(rest):
                kept = rest.filter(pa.array(~np.isin(rest["id"].to_numpy(), old_ids)))
                table = pa.concat_tables([kept, table]).sort_by("id")
            if page < full:
                _store(self._connection, self._site_id, page, table)
            else:
                self._unfilled[page] = table

    def _before(self, page: int) -> pa.Table | None:
        """The page's jobs so far, or None if it is to be read from the rows when the transaction ends."""
        if page in self._met:
            # A file in no order would have every page patched for every batch.
            return None
        if page >= self._first_new_page:
            return _NO_JOBS
        blob = _blob(self._connection, self._site_id, page)
        return None if blob is None else _from_blob(blob, _SCHEMA.names)


def write_missing_pages(connection: Connection, site_id: int) -> None:
    present = set(connection.scalars(select(job_pages.c.page).where(job_pages.c.site_id == site_id)))
    for page in range(_numbered(connection, site_id) // PAGE_JOBS):
        if page not in present:
            _store(connection, site_id, page, _from_rows(connection, site_id, page, _SCHEMA.names))


def _store(connection: Connection, site_id: int, page: int, table: pa.Table) -> None:
    key = {"site_id": site_id, "page": page}
    connection.execute(insert(job_pages), key | {"jobs": pack(table)})
    connection.execute(insert(page_summaries), key | _summarised(table)._asdict())


def summaries(connection: Connection, site_id: int) -> dict[int, Summary]:
    """Of every page that has jobs, the last and unfilled one included."""
    stored = select(*page_summaries.c["page", *Summary._fields]).where(page_summaries.c.site_id == site_id)
    found = {page: Summary(*values) for page, *values in connection.execute(stored)}
    for page in range(_numbered(connection, site_id) // PAGE_JOBS + 1):
        if page not in found:
            found[page] = _summarised(_from_rows(connection, site_id, page, [*TIMES, "suspended_seconds"]))
    return {page: summary for page, summary in sorted(found.items()) if summary.jobs}


def read_page(connection: Connection, site_id: int, page: int, columns: Sequence[str]) -> pa.Table:
    blob = _blob(connection, site_id, page)
    return _from_rows(connection, site_id, page, columns) if blob is None else _from_blob(blob, columns)


def last_moments(table: pa.Table) -> Floats:
    """The last thing that is known to have happened to each job."""
    moments: Floats = np.fmax.reduce([table[name].to_numpy() for name in TIMES])
    return moments


def _summarised(table: pa.Table) -> Summary:
    if not len(table):
        return Summary(0, 0, None, None)
    submit, start, end, suspended = (table[name].to_numpy() for name in (*TIMES, "suspended_seconds"))
    ran = int((end - start > np.nan_to_num(suspended)).sum())
    return Summary(len(table), ran, float(submit.min()), float(last_moments(table).max()))


def _numbered(connection: Connection, site_id: int) -> int:
    return connection.scalar(select(sites.c.jobs_numbered).where(sites.c.id == site_id)) or 0


def _blob(connection: Connection, site_id: int, page: int) -> bytes | None:
    stored = select(job_pages.c.jobs).where(job_pages.c.site_id == site_id, job_pages.c.page == page)
    blob: bytes | None = connection.scalar(stored)
    return blob


def _from_blob(blob: bytes, columns: Sequence[str]) -> pa.Table:
    """A column that was added after the page was written is unknown for all its jobs."""
    table = unpack(blob, set(columns))
    present = set(table.column_names)
    for name in columns:
        if name not in present:
            table = table.append_column(name, pa.nulls(len(table), _SCHEMA.field(name).type))
    return table.select(columns)


def _from_rows(connection: Connection, site_id: int, page: int, columns: Sequence[str]) -> pa.Table:
    first = site_id * _IDS_PER_SITE + page * PAGE_JOBS
    query = select(*jobs.c[tuple(columns)]).where(jobs.c.id.between(first, first + PAGE_JOBS - 1))
    return read_arrow(connection, query)
