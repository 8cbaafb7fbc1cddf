"""What a site's earlier ingests said of finished jobs, for a new ingest to be compared with."""

import pandas as pd
from sqlalchemy import select

from jobcast.jobs import USAGE_COLUMNS
from jobcast.store.frames import read_frame
from jobcast.store.pages import id_range
from jobcast.store.records import SiteRecords
from jobcast.store.schema.jobs import records

_COLUMNS = (
    *("user", "account", "name", "cpus", "allocated_cpus", "requested_seconds", "requested_memory_bytes"),
    *("submit", "start", "end", "suspended_seconds", *USAGE_COLUMNS),
)


def earlier_jobs(site: SiteRecords, ingest_id: int, most: int) -> pd.DataFrame:
    """The records of the site's latest jobs, from before that ingest. No other site's are passed on the way."""
    own = records.c
    finished = select(*own[_COLUMNS]).where(
        own.job.between(*id_range(site.site_id)), own.ingest_id != ingest_id, own.end > own.start
    )
    return read_frame(site.connection, finished.order_by(own.job.desc(), own.id.desc()).limit(most))
