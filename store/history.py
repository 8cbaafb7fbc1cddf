"""The bounded history that models answer from, and what has changed in it."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
from sqlalchemy import Connection, Engine, select

from jobcast.jobs import COLUMNS, Floats, Rows
from jobcast.recent import kept_rows
from jobcast.store import pages
from jobcast.store.database import consistent_view
from jobcast.store.listings import listed_values, queued_ids
from jobcast.store.revisions import written_between
from jobcast.store.schema.jobs import sites
from jobcast.store.sites import site_info
from jobcast.store.tables import as_job_table, in_order, read_ids

_COLUMNS = ("id", *COLUMNS)


@dataclass(frozen=True)
class Update:
    """`jobs` have the store's `id`, which a job keeps for good. `queued_ids` are all that wait or run.

    A job can leave the queue without a change to its row, so `queued_ids` may also speak of jobs read earlier.
    So may `listed`, which has the queued jobs' present priorities and reasons for waiting, by `id`.
    """

    revision: int
    jobs: pd.DataFrame
    queued_ids: Rows
    listed: pd.DataFrame | None = None


def load_history(engine: Engine, site: str, most: int, until: float | None = None) -> Update:
    """The jobs that `kept_rows` chooses. With `until`, it chooses as at that moment, but outcomes are today's."""
    site_id = site_info(engine, site).id
    with consistent_view(engine) as connection:
        queued = queued_ids(connection, site_id)
        ids = _kept_ids(connection, site_id, queued, most, np.inf if until is None else until)
        return _update(connection, site_id, ids, queued)


def changed_since(engine: Engine, site: str, revision: int, most: int) -> Update | None:
    """The jobs written after `revision`. None says to load anew: jobs were removed, or over `most` were written."""
    site_id = site_info(engine, site).id
    with consistent_view(engine) as connection:
        ids = written_between(connection, site_id, revision, _revision(connection, site_id))
        if ids is None or len(ids) > most:
            return None
        return _update(connection, site_id, ids, queued_ids(connection, site_id))


def _update(connection: Connection, site_id: int, ids: Rows, queued: Rows) -> Update:
    table = in_order(read_ids(connection, site_id, ids, _COLUMNS), _COLUMNS)
    jobs = as_job_table(connection, site_id, table, _COLUMNS)
    return Update(_revision(connection, site_id), jobs, queued, listed_values(connection, site_id))


def _revision(connection: Connection, site_id: int) -> int:
    return connection.scalar(select(sites.c.revision).where(sites.c.id == site_id)) or 0


def _kept_ids(connection: Connection, site_id: int, queued: Rows, most: int, until: float) -> Rows:
    """Reads a few columns of every page, and thins what it has as it goes, so that its memory is bounded too."""
    codes: dict[str | None, int] = {}
    held: list[tuple[Rows, Rows, Floats]] = [(queued[:0], queued[:0], np.empty(0))]

    def thinned() -> tuple[Rows, Rows, Floats]:
        ids, users, left = (np.concatenate(column) for column in zip(*held, strict=True))
        kept = kept_rows(users, left, most)
        return ids[kept], users[kept], left[kept]

    for page, summary in pages.summaries(connection, site_id).items():
        if summary.first_submit is not None and summary.first_submit <= until:
            table = pages.read_page(connection, site_id, page, ["id", "user", *pages.TIMES])
            table = table.filter(table["submit"].to_numpy() <= until)
            ids, left = table["id"].to_numpy(), pages.last_moments(table)
            left[np.isin(ids, queued) | (left >= until)] = np.inf
            held.append((ids, _user_codes(table["user"], codes), left))
            if len(held) * pages.PAGE_JOBS > 2 * most:
                held[:] = [thinned()]
    return np.sort(thinned()[0])


def _user_codes(users: pa.ChunkedArray, codes: dict[str | None, int]) -> Rows:
    encoded = users.combine_chunks().dictionary_encode(null_encoding="encode")
    own = [codes.setdefault(user, len(codes)) for user in encoded.dictionary.to_pylist()]
    found: Rows = np.array(own, dtype=np.int64)[encoded.indices.to_numpy()]
    return found
