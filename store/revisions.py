"""Notes which jobs each change to a site wrote, so that a reader can ask what changed since it last looked."""

import numpy as np
import pyarrow as pa
from sqlalchemy import Connection, delete, insert, select

from jobcast.jobs import Rows
from jobcast.store.frames import pack, unpack
from jobcast.store.schema.jobs import revisions

# A reader that is further behind than this, or a change that is larger, is as well served by reading anew.
REVISIONS_KEPT = 500
MOST_JOBS = 200_000


class Written:
    """The jobs that one transaction has written."""

    def __init__(self) -> None:
        self._parts: list[Rows] | None = [np.empty(0, dtype=np.int64)]

    def add(self, job_ids: Rows) -> None:
        if self._parts is not None:
            self._parts.append(job_ids)
            if sum(map(len, self._parts)) > MOST_JOBS:
                self.ask_for_reload()

    def ask_for_reload(self) -> None:
        """A bounded history that loses a job has room for an older one, which only a new reading finds."""
        self._parts = None

    def save(self, connection: Connection, site_id: int, previous: int, revision: int) -> None:
        blob = None if self._parts is None else pack(pa.table({"id": np.unique(np.concatenate(self._parts))}))
        connection.execute(
            insert(revisions).values(site_id=site_id, revision=revision, previous=previous, job_ids=blob)
        )
        ours = revisions.c.site_id == site_id
        newest = select(revisions.c.revision).where(ours).order_by(revisions.c.revision.desc())
        if (too_old := connection.scalar(newest.offset(REVISIONS_KEPT).limit(1))) is not None:
            connection.execute(delete(revisions).where(ours, revisions.c.revision <= too_old))


def written_between(connection: Connection, site_id: int, since: int, now: int) -> Rows | None:
    """The ids of the jobs written after revision `since`. None if that is not known, or some were removed."""
    later = select(*revisions.c["revision", "previous", "job_ids"]).where(
        revisions.c.site_id == site_id, revisions.c.revision > since
    )
    parts, reached = [np.empty(0, dtype=np.int64)], since
    for revision, previous, blob in connection.execute(later.order_by(revisions.c.revision)).all():
        if previous != reached or blob is None:
            return None
        parts.append(unpack(blob)["id"].to_numpy())
        reached = revision
    return np.unique(np.concatenate(parts)) if reached == now else None
