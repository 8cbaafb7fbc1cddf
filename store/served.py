"""The predictions and start estimates that were given. Of several for one job, the first is kept."""

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd
from sqlalchemy import Connection, Engine, Table, delete, select

from jobcast.store.frames import among, upsert
from jobcast.store.pruning.steps import delete_rows
from jobcast.store.schema.operations import changes, served, start_estimates
from jobcast.store.sites import find_site, site_info
from jobcast.store.waiting import LONGEST_WAIT_SECONDS, impatient


def save_served(
    engine: Engine,
    site: str,
    answers: Sequence[tuple[Mapping[str, Any], float]],
    wait_seconds: float = LONGEST_WAIT_SECONDS,
) -> None:
    """`answers` are jobs' predictions as the service returns them, each with when it did."""
    with impatient(engine, wait_seconds).begin() as connection:
        if (info := find_site(connection, site)) is None:
            return
        rows = [
            {"site_id": info.id, "job_id": own["job_id"], "target": target, "served_at": moment}
            | {name: answer.get(name) for name in ("model", "version", "estimate", "p10", "p90")}
            for own, moment in answers
            for target, answer in own.items()
            if target != "job_id"
        ]
        _add_new(connection, served, rows)


def save_start_estimates(engine: Engine, site: str, rows: Sequence[dict[str, Any]]) -> None:
    own = {"site_id": site_info(engine, site).id}
    with engine.begin() as connection:
        _add_new(connection, start_estimates, [row | own for row in rows])


def _add_new(connection: Connection, table: Table, rows: Sequence[dict[str, Any]]) -> None:
    if rows:
        connection.execute(upsert(connection.dialect, table).on_conflict_do_nothing(), rows)


def load_served(engine: Engine, site: str, since: float = 0) -> pd.DataFrame:
    query = select(served).where(served.c.site_id == site_info(engine, site).id, served.c.served_at >= since)
    with engine.connect() as connection:
        return pd.read_sql(query, connection, dtype={"job_id": "str", "served_at": "float64"})


def prune_served(engine: Engine, site: str, before: float) -> int:
    """Start estimates go too."""
    site_id = site_info(engine, site).id
    # With `+ 0`, SQLite goes by the index of the time, and not through all the site's rows.
    predictions = delete_rows(engine, served, served.c.site_id + 0 == site_id, served.c.served_at < before)
    old = start_estimates.c.site_id == site_id, start_estimates.c.at < before
    return predictions + delete_rows(engine, start_estimates, *old)


def forget_served(engine: Engine, site: str, job_ids: Sequence[str]) -> None:
    """With what else names these jobs: their start estimates, and their entries in the audit log."""
    site_id = site_info(engine, site).id
    with engine.begin() as connection:
        for table in served, start_estimates, changes:
            named = among(connection, table.c.job_id, job_ids)
            connection.execute(delete(table).where(table.c.site_id == site_id, named))
