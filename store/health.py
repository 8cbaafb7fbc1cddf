"""Each site's latest health check."""

from dataclasses import asdict, dataclass

from sqlalchemy import Engine, delete, insert, select

from jobcast.store.schema.jobs import sites
from jobcast.store.schema.operations import health
from jobcast.store.sites import site_info


@dataclass(frozen=True)
class Health:
    """`live` and `held_out` are scores by target. `retrain` says why a training is due, if one is.

    `starts` scores our start-time forecasts beside the scheduler's own.
    """

    checked: float
    jobs: int
    latest_moment: float | None
    champions: dict[str, str]
    live: dict[str, dict[str, float]]
    held_out: dict[str, dict[str, float]]
    drift: dict[str, float]
    warnings: list[str]
    retrain: str | None
    starts: dict[str, dict[str, float]]


def save_health(engine: Engine, site: str, found: Health) -> None:
    site_id = site_info(engine, site).id
    with engine.begin() as connection:
        connection.execute(select(sites.c.id).where(sites.c.id == site_id).with_for_update(key_share=True))
        connection.execute(delete(health).where(health.c.site_id == site_id))
        connection.execute(insert(health), {"site_id": site_id, "document": asdict(found)})


def latest_health(engine: Engine, site: str) -> Health | None:
    with engine.connect() as connection:
        document = connection.scalar(select(health.c.document).join(sites).where(sites.c.name == site))
    return Health(**document) if document else None
