"""Each site's latest health check."""

from dataclasses import asdict, dataclass, field

from sqlalchemy import Engine, select

from jobcast.store.frames import upsert
from jobcast.store.schema.jobs import sites
from jobcast.store.schema.operations import health
from jobcast.store.sites import site_info
from jobcast.store.waiting import impatient

_WAIT_SECONDS = 2


@dataclass(frozen=True)
class Health:
    """`live` and `held_out` are scores by target. `retrain` says why a training is due, if one is.

    It is due for `retrain_targets`, or for all if that is None. `failed_targets` says why each one's training failed.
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
    retrain_targets: list[str] | None = None
    failed_targets: dict[str, str] = field(default_factory=dict)
    soft_limits_stopped: bool = False


def save_health(engine: Engine, site: str, found: Health) -> None:
    """Raises `DatabaseUnavailable` rather than wait for a long ingest."""
    document = {"document": asdict(found)}
    row = upsert(engine.dialect, health).values(site_id=site_info(engine, site).id, **document)
    with impatient(engine, _WAIT_SECONDS).begin() as connection:
        connection.execute(row.on_conflict_do_update(index_elements=["site_id"], set_=document))


def latest_health(engine: Engine, site: str) -> Health | None:
    with engine.connect() as connection:
        document = connection.scalar(select(health.c.document).join(sites).where(sites.c.name == site))
    return Health(**document) if document else None
