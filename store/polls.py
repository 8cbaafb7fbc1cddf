"""What a poll of a live scheduler asks the store. Each answer comes from an index, whatever the history's size."""

from collections.abc import Iterable
from dataclasses import fields

from sqlalchemy import Engine, func, select

from jobcast.store.audit import Entry
from jobcast.store.frames import among
from jobcast.store.schema.jobs import CUT_SHORT, jobs
from jobcast.store.schema.operations import changes
from jobcast.store.sites import find_site


def changes_to(engine: Engine, site: str, submissions: Iterable[str], since: float) -> list[Entry]:
    """The audit log's entries for these jobs, whole arrays and heterogeneous jobs, oldest first."""
    with engine.connect() as connection:
        if (info := find_site(connection, site)) is None:
            return []
        named = among(connection, changes.c.submission, submissions)
        columns = [changes.c[field.name] for field in fields(Entry)]
        rows = connection.execute(select(changes.c.id, *columns).where(changes.c.site_id == info.id, named))
        # Given the time or the order, the database may prefer another index, and read the whole log.
        return [entry for _, *values in sorted(rows) if (entry := Entry(*values)).at >= since]


def killed_by_lowered_limits(engine: Engine, site: str) -> set[tuple[str, str]]:
    """The user and name of each job that ever ran into a limit below its request. Unknown text is empty."""
    with engine.connect() as connection:
        if (info := find_site(connection, site)) is None:
            return set()
        query = select(jobs.c.user, jobs.c.name).where(jobs.c.site_id == info.id, CUT_SHORT).distinct()
        return {(user or "", name or "") for user, name in connection.execute(query)}


def lacking_scripts(engine: Engine, site: str, job_ids: Iterable[str]) -> list[str]:
    """Of those batch jobs among `job_ids` that have no script, the array's id or else the scheduler's, oldest first."""
    own = jobs.c
    with engine.connect() as connection:
        if (info := find_site(connection, site)) is None:
            return []
        query = select(func.coalesce(own.array_id, own.raw_id, own.job_id)).where(
            own.site_id == info.id,
            among(connection, own.job_id, job_ids),
            own.script.is_(None),
            own.interactive.is_distinct_from(1),
        )
        in_order = query.order_by(own.submit, func.length(own.job_id), own.job_id)
        return list(dict.fromkeys(connection.scalars(in_order)))
