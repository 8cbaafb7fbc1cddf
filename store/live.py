"""What was served lately, for the health check to score. At a busy site it is a sample."""

import numpy as np
import pandas as pd
from sqlalchemy import Engine, select

from jobcast.store.frames import among, read_frame
from jobcast.store.schema.operations import served, start_estimates
from jobcast.store.sites import site_info


def served_since(engine: Engine, site: str, since: float, most_jobs: int) -> pd.DataFrame:
    """The predictions for up to `most_jobs` jobs, drawn evenly from the whole time.

    The latest jobs would not do, since of those only the short ones have ended.
    """
    site_id, own = site_info(engine, site).id, served.c
    # The sum keeps the database from the index by site, which would lead it through all that the site has kept.
    recent = select(own.job_id).where(own.site_id + 0 == site_id, own.served_at >= since).distinct()
    with engine.connect() as connection:
        job_ids = _sample(read_frame(connection, recent), most_jobs)["job_id"]
        columns = own["job_id", "target", "served_at", "estimate", "p90"]
        rows = select(*columns).where(own.site_id == site_id, among(connection, own.job_id, job_ids))
        found = read_frame(connection, rows)
    return found[found["served_at"] >= since]


def start_estimates_since(engine: Engine, site: str, since: float, most_jobs: int) -> pd.DataFrame:
    own = start_estimates.c
    query = select(*own["job_id", "submit", "at", "jobcast", "scheduler"])
    query = query.where(own.site_id == site_info(engine, site).id, own.at >= since)
    with engine.connect() as connection:
        return _sample(read_frame(connection, query), most_jobs)


def _sample(rows: pd.DataFrame, most: int) -> pd.DataFrame:
    """By a hash of the job's id, so that one check draws much the same jobs as the last."""
    if len(rows) <= most:
        return rows
    hashes = pd.util.hash_pandas_object(rows["job_id"], index=False, categorize=False).to_numpy()
    return rows.take(np.argpartition(hashes, most)[:most])
