"""What a site has taken in lately. The work does not grow with the store."""

from dataclasses import dataclass
from typing import NamedTuple

from sqlalchemy import Engine, func, select

from jobcast.store.ingests import StoredIngest, list_ingests
from jobcast.store.io_series import last_measured
from jobcast.store.jobs import job_counts
from jobcast.store.pages import Summary
from jobcast.store.schema.jobs import ingests, quarantine
from jobcast.store.sites import SiteInfo, site_info

LATEST_INGESTS, LATEST_BAD_ROWS = 200, 2_000
SHOWN_CHARACTERS = 300


class BadRow(NamedTuple):
    """`text` is only the row's beginning."""

    ingest: int
    at: float
    line: int | None
    reason: str
    text: str | None


@dataclass(frozen=True)
class Intake:
    """`ingests` and `bad_rows` are the latest, newest first. `measured` is when the traffic was last measured."""

    site: SiteInfo
    counts: Summary
    ingests: list[StoredIngest]
    bad_rows: list[BadRow]
    measured: float | None


def site_intake(engine: Engine, site: str, now: float) -> Intake:
    return Intake(
        site_info(engine, site),
        job_counts(engine, site),
        list_ingests(engine, site, LATEST_INGESTS),
        bad_rows(engine, site),
        last_measured(engine, site, now),
    )


def bad_rows(engine: Engine, site: str, ingest_id: int | None = None) -> list[BadRow]:
    """The site's latest, or the first of one ingest."""
    own, site_id = quarantine.c, site_info(engine, site).id
    reason, text = (func.substr(column, 1, SHOWN_CHARACTERS) for column in (own.reason, own.text))
    query = select(own.ingest_id, ingests.c.at, own.line, reason, text).join_from(quarantine, ingests)
    if ingest_id is None:
        query = query.where(own.site_id == site_id).order_by(own.id.desc())
    else:
        query = query.where(own.ingest_id == ingest_id, ingests.c.site_id == site_id).order_by(own.id)
    with engine.connect() as connection:
        return [BadRow(*row) for row in connection.execute(query.limit(LATEST_BAD_ROWS))]
