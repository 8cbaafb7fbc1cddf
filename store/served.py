"""The predictions that the service gave. Of several for one job, the first is kept."""

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd
from sqlalchemy import Engine, delete, select
from sqlalchemy.dialects import postgresql, sqlite

from jobcast.store.operations_schema import served
from jobcast.store.sites import find_site, site_info

_IDS_A_STATEMENT = 10_000


def save_served(engine: Engine, site: str, answers: Sequence[tuple[Mapping[str, Any], float]]) -> None:
    """`answers` are jobs' predictions as the service returns them, each with when it did."""
    with engine.begin() as connection:
        if (info := find_site(connection, site)) is None:
            return
        rows = [
            {"site_id": info.id, "job_id": own["job_id"], "target": target, "served_at": moment}
            | {name: answer.get(name) for name in ("model", "version", "estimate", "p10", "p90")}
            for own, moment in answers
            for target, answer in own.items()
            if target != "job_id"
        ]
        if rows:
            dialect: Any = postgresql if engine.dialect.name == "postgresql" else sqlite
            connection.execute(dialect.insert(served).on_conflict_do_nothing(), rows)


def load_served(engine: Engine, site: str, since: float = 0) -> pd.DataFrame:
    query = select(served).where(served.c.site_id == site_info(engine, site).id, served.c.served_at >= since)
    with engine.connect() as connection:
        return pd.read_sql(query, connection, dtype={"job_id": "str", "served_at": "float64"})


def prune_served(engine: Engine, site: str, before: float) -> int:
    own = served.c.site_id == site_info(engine, site).id
    with engine.begin() as connection:
        return connection.execute(delete(served).where(own, served.c.served_at < before)).rowcount


def forget_served(engine: Engine, site: str, job_ids: Sequence[str]) -> None:
    own = served.c.site_id == site_info(engine, site).id
    with engine.begin() as connection:
        for first in range(0, len(job_ids), _IDS_A_STATEMENT):
            connection.execute(
                delete(served).where(own, served.c.job_id.in_(job_ids[first : first + _IDS_A_STATEMENT]))
            )
