"""What the latest listing of the live queue says of a site's unfinished jobs."""

import numpy as np
import pandas as pd
from sqlalchemy import Connection, Engine, func, select

from jobcast.jobs import Rows
from jobcast.store.frames import read_arrow, unpack
from jobcast.store.ingests import LISTED_COLUMNS
from jobcast.store.schema.jobs import UNFINISHED, listings
from jobcast.store.schema.jobs import jobs as jobs_table
from jobcast.store.sites import site_info

# The columns that a listing reads or changes.
LISTING_COLUMNS = (
    *("id", "submit", "eligible", "start", "state", "queue", "allocated_queue", "limit_seconds"),
    *LISTED_COLUMNS,
)


def listed_until(engine: Engine, site: str) -> float:
    """The latest moment at which the live queue is known to have been listed. Minus infinity if it never was."""
    with engine.connect() as connection:
        return complete_until(connection, site_info(engine, site).id)


def queued_ids(connection: Connection, site_id: int) -> Rows:
    """The store's ids of the jobs that wait or run, ascending."""
    query = select(jobs_table.c.id, func.coalesce(jobs_table.c.start, jobs_table.c.submit).label("since"))
    found = read_arrow(connection, query.where(jobs_table.c.site_id == site_id, UNFINISHED))
    ids: Rows = found["id"].to_numpy()
    if (blob := _latest_entries(connection, site_id)) is not None:
        listed = np.isin(ids, unpack(blob, ["id"])["id"].to_numpy())
        ids = ids[listed | (found["since"].to_numpy() > complete_until(connection, site_id))]
    return np.sort(ids)


def listed_values(connection: Connection, site_id: int) -> pd.DataFrame | None:
    """The `LISTED_COLUMNS` of the latest listing, by the store's id."""
    blob = _latest_entries(connection, site_id)
    return None if blob is None else unpack(blob, ["id", *LISTED_COLUMNS]).to_pandas().set_index("id")


def apply_latest_listing(connection: Connection, site_id: int, jobs: pd.DataFrame) -> None:
    """An unfinished job that the live queue should hold, and does not, has left it in a way not yet known."""
    blob = _latest_entries(connection, site_id)
    if blob is None:
        return
    entries = unpack(blob).to_pandas().set_index("id")
    unfinished = jobs[jobs["state"].isin(["pending", "running"])]
    listed = unfinished["id"].isin(entries.index)
    gone = ~listed & (unfinished["start"].fillna(unfinished["submit"]) <= complete_until(connection, site_id))
    jobs.loc[gone.index[gone], "state"] = np.nan
    if not listed.any():
        return
    said = entries.loc[unfinished.loc[listed, "id"]].set_axis(listed.index[listed])
    for name in LISTED_COLUMNS:
        _set_known(jobs, name, said[name])
    # A listing that an earlier release stored has no more than that.
    if "limit_seconds" in said:
        _apply_values_in_force(jobs, said)


def _apply_values_in_force(jobs: pd.DataFrame, said: pd.DataFrame) -> None:
    """A listing that shows a job waiting is out of date if a record says that the job has started."""
    stored = jobs.loc[said.index]
    waiting = stored["start"].isna()
    _set_known(jobs, "limit_seconds", said["limit_seconds"][waiting | said["start"].notna()])
    if "eligible" in said:
        _set_known(jobs, "eligible", said["eligible"][waiting])
    differing = said["queue"][waiting & stored["queue"].notna() & (said["queue"] != stored["queue"])].dropna()
    asked = stored["queue"][differing.index]
    moved = [
        set(now.split(",")) != set(first.split(",")) for now, first in zip(differing, asked, strict=True)
    ]
    _set_known(jobs, "allocated_queue", differing[np.array(moved, dtype=bool)])


def _set_known(jobs: pd.DataFrame, name: str, values: "pd.Series[float] | pd.Series[str]") -> None:
    known = values.dropna()
    jobs.loc[known.index, name] = known


def _latest_entries(connection: Connection, site_id: int) -> bytes | None:
    """The id is found first, or SQLite would sort the listings with all their entries."""
    newest = (
        select(listings.c.ingest_id)
        .where(listings.c.site_id == site_id)
        .order_by(listings.c.listed_at.desc(), listings.c.ingest_id.desc())
    )
    ingest_id = connection.scalar(newest.limit(1))
    blob: bytes | None = connection.scalar(
        select(listings.c.entries).where(listings.c.ingest_id == ingest_id)
    )
    return blob


def complete_until(connection: Connection, site_id: int) -> float:
    latest = connection.scalar(
        select(func.max(listings.c.complete_until)).where(listings.c.site_id == site_id)
    )
    return -np.inf if latest is None else float(latest)
