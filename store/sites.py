"""The sites that the store knows. A site comes into being at its first ingest."""

from dataclasses import dataclass, fields

from sqlalchemy import Connection, Engine, delete, insert, select

from jobcast.errors import JobcastError
from jobcast.store.schema.jobs import removed_sites, sites


@dataclass(frozen=True)
class SiteInfo:
    """`generated` marks demo data. `revision` changes whenever the site's jobs do."""

    id: int
    name: str
    capacity_cpus: int | None
    timezone: str | None
    generated: bool
    revision: int
    last_ingest: float | None


def site_names(engine: Engine) -> list[str]:
    with engine.connect() as connection:
        return sorted(connection.scalars(select(sites.c.name)))


def find_site(connection: Connection, site: str) -> SiteInfo | None:
    columns = [sites.c[field.name] for field in fields(SiteInfo)]
    row = connection.execute(select(*columns).where(sites.c.name == site)).first()
    return SiteInfo(*row) if row else None


def site_info(engine: Engine, site: str) -> SiteInfo:
    with engine.connect() as connection:
        info = find_site(connection, site)
    if info is None:
        names = site_names(engine)
        known = f"Known sites: {', '.join(names)}." if names else "No site has jobs yet."
        raise JobcastError(
            f"There is no site {site!r}. {known} Add one with: jobcast ingest FILE --site NAME"
        )
    return info


def remove_site(engine: Engine, site: str) -> None:
    """Deletes the site and every row of it."""
    site_id = site_info(engine, site).id
    with engine.begin() as connection:
        connection.execute(delete(removed_sites).where(removed_sites.c.name == site))
        last = select(*sites.c["name", "revision"]).where(sites.c.id == site_id)
        connection.execute(insert(removed_sites).from_select(["name", "revision"], last))
        connection.execute(delete(sites).where(sites.c.id == site_id))


def removed_at_revision(engine: Engine, site: str) -> int | None:
    """The last revision of the latest site of this name that was removed. None if none ever was."""
    with engine.connect() as connection:
        revision: int | None = connection.scalar(
            select(removed_sites.c.revision).where(removed_sites.c.name == site)
        )
    return revision
