"""The audit log: every change to a job that jobcast made, tried, or would have made."""

import time
from dataclasses import dataclass, fields

from sqlalchemy import Engine, insert, select, update

from jobcast.store.pruning.steps import delete_rows
from jobcast.store.schema.operations import changes
from jobcast.store.sites import site_info
from jobcast.text import storable

BEGUN, DONE, DRY_RUN = "begun", "done", "dry run"


@dataclass(frozen=True)
class Entry:
    """`outcome` is BEGUN, DONE, DRY_RUN, or why it failed. A time limit is in minutes."""

    at: float
    job_id: str
    action: str
    old: str
    new: str
    outcome: str


def record_change(
    engine: Engine, site: str, job_id: str, action: str, old: str, new: str, outcome: str
) -> int:
    """Written before the change is made, so that none can go unrecorded. Returns the entry's number."""
    entry = Entry(time.time(), job_id, action, storable(old), storable(new), outcome)
    row = vars(entry) | {"site_id": site_info(engine, site).id}
    with engine.begin() as connection:
        return int(connection.execute(insert(changes).returning(changes.c.id), row).scalar_one())


def record_outcome(engine: Engine, number: int, outcome: str) -> None:
    with engine.begin() as connection:
        connection.execute(update(changes).where(changes.c.id == number).values(outcome=storable(outcome)))


def prune_changes(engine: Engine, site: str, before: float) -> int:
    return delete_rows(
        engine, changes, changes.c.site_id == site_info(engine, site).id, changes.c.at < before
    )


def load_changes(engine: Engine, site: str, since: float = 0) -> list[Entry]:
    columns = [changes.c[field.name] for field in fields(Entry)]
    query = select(*columns).where(changes.c.site_id == site_info(engine, site).id, changes.c.at >= since)
    with engine.connect() as connection:
        return [Entry(*row) for row in connection.execute(query.order_by(changes.c.id))]
