"""Finds stored jobs by an id that a user gives. Each search uses an index, whatever the history's size."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from sqlalchemy import Engine, select

from jobcast.store.database import consistent_view
from jobcast.store.frames import among, read_arrow
from jobcast.store.schema.jobs import jobs
from jobcast.store.sites import site_info
from jobcast.store.tables import as_job_table, columns_to_read, in_order, read_ids

# Slurm allows a heterogeneous job no more.
_MOST_COMPONENTS = 128


def jobs_named(engine: Engine, site: str, job_id: str, columns: Sequence[str]) -> pd.DataFrame:
    """Every attempt of the job, of the array's tasks and of the components with that id, in submission order."""
    site_id, own, read = site_info(engine, site).id, jobs.c, columns_to_read(columns)
    job_ids = [job_id, *(f"{job_id}+{number}" for number in range(_MOST_COMPONENTS))]
    with consistent_view(engine) as connection:
        searches = among(connection, own.job_id, job_ids), own.array_id == job_id, own.monitor_id == job_id
        found = [
            read_arrow(connection, select(own.id).where(own.site_id == site_id, search))["id"].to_numpy()
            for search in searches
        ]
        table = in_order(read_ids(connection, site_id, np.unique(np.concatenate(found)), read), read)
        return as_job_table(connection, site_id, table, columns)
