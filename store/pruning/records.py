"""Finds the records that can never again give a job a value, whatever is ingested or undone later."""

from collections.abc import Collection

import numpy as np
import pandas as pd
from sqlalchemy import delete, func, select

from jobcast.jobs import COLUMNS, LATER_COLUMNS, SUBMISSION_COLUMNS, Mask
from jobcast.store import merge
from jobcast.store.frames import among, read_frame
from jobcast.store.records import SiteRecords
from jobcast.store.schema.jobs import records


def drop_superseded(site: SiteRecords, job_ids: Collection[int], through: int) -> int:
    """Only records of the ingests up to `through` count, since no undo takes those away."""
    connection, final = site.connection, records.c.ingest_id + 0 <= through
    several = select(records.c.job).where(among(connection, records.c.job, job_ids), final)
    several = several.group_by(records.c.job).having(func.count() > 1).correlate(None)
    columns = records.c[("id", "job", "digest", "source", "listed_at", *COLUMNS)]
    held = read_frame(connection, select(*columns).where(records.c.job.in_(several), final))
    # A later run would take from a requeued one all that it says of its end.
    held = held[held["state"] != "requeued"].reset_index(drop=True)
    if held.empty:
        return 0
    superseded = held["id"][~_still_needed(held)]
    connection.execute(delete(records).where(among(connection, records.c.id, superseded)))
    return len(superseded)


def _still_needed(held: pd.DataFrame) -> Mask:
    """A new record changes the order of the others only where it voids their `mem_max_node_bytes`.

    So those that have one stay, and are ranked as low as they could ever fall.
    """
    needed: Mask = held["mem_max_node_bytes"].notna().to_numpy(copy=True)
    held = held.assign(mem_max_node_bytes=np.nan)
    latest, earliest = merge.orders(held)
    jobs, listed = held["job"].to_numpy(), held["listed_at"].notna().to_numpy()
    for name in (*SUBMISSION_COLUMNS, *LATER_COLUMNS):
        known = held[name].notna().to_numpy()
        if name == "requested_seconds":
            known = known | (held["limit_seconds"] == np.inf).to_numpy()
        by_latest = name in LATER_COLUMNS or name == "submit"
        order = latest if by_latest else earliest
        order = order[known[order]]
        winners = order[np.diff(jobs[order], append=-1) != 0]
        needed[winners] = True
        if by_latest:
            # Said again by a later listing, a deleted record would be news, and would beat a listing's value.
            needed |= known & listed & np.isin(jobs, jobs[winners[listed[winners]]])
    # The last start and the highest peak void values of other records. A script stays while a record names it.
    for name, keys in ("start", ["job"]), ("mem_max_bytes", ["job", "end"]), ("script", ["job", "script"]):
        ranked = held[["job", "end", name]].assign(needed=needed).dropna(subset=name)
        needed[ranked.sort_values([name, "needed"]).drop_duplicates(keys, keep="last").index] = True
    return needed
