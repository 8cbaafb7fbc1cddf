"""Which jobs' waits have been kept already. Both answers come from an index, whatever the store's size."""

from collections.abc import Iterable

from sqlalchemy import Engine, select

from jobcast.store.frames import among
from jobcast.store.schema.operations import served, start_estimates
from jobcast.store.sites import site_info
from jobcast.targets import WAIT


def with_served_wait(engine: Engine, site: str, job_ids: Iterable[str]) -> set[str]:
    site_id, own = site_info(engine, site).id, served.c
    query = select(own.job_id).where(own.site_id == site_id, own.target == WAIT.name)
    with engine.connect() as connection:
        return set(connection.scalars(query.where(among(connection, own.job_id, job_ids))))


def with_start_estimates(engine: Engine, site: str, job_ids: Iterable[str]) -> set[tuple[str, float]]:
    """The id and the submission time of each."""
    site_id, own = site_info(engine, site).id, start_estimates.c
    query = select(own.job_id, own.submit).where(own.site_id == site_id)
    with engine.connect() as connection:
        rows = connection.execute(query.where(among(connection, own.job_id, job_ids)))
        return {(job_id, submit) for job_id, submit in rows}
