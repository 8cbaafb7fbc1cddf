"""How far scheduled ingest has read each of a site's sources."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import asdict, dataclass, fields

from sqlalchemy import Engine, delete, insert, select

from jobcast.store.frames import among
from jobcast.store.records import SiteRecords
from jobcast.store.schema.jobs import bookmarks, sites


@dataclass(frozen=True)
class Bookmark:
    """The first `offset` characters of `path` had this `digest`. While `stamp` holds, there is nothing new."""

    path: str
    digest: str = ""
    offset: int = 0
    stamp: str | None = None


def load_bookmarks(engine: Engine, site: str) -> list[Bookmark]:
    columns = [bookmarks.c[field.name] for field in fields(Bookmark)]
    with engine.connect() as connection:
        rows = connection.execute(select(*columns).join_from(bookmarks, sites).where(sites.c.name == site))
        return [Bookmark(*row) for row in rows]


def digests_by_offset(marks: Collection[Bookmark]) -> dict[int, set[str]]:
    found = defaultdict(set)
    for mark in marks:
        if mark.offset:
            found[mark.offset].add(mark.digest)
    return found


def save_bookmarks(site: SiteRecords, marks: Collection[Bookmark]) -> None:
    """In the ingest's own transaction, so that a kill can neither skip rows nor lose the place."""
    drop_bookmarks(site, [mark.path for mark in marks])
    site.connection.execute(insert(bookmarks), [asdict(mark) | {"site_id": site.site_id} for mark in marks])


def drop_bookmarks(site: SiteRecords, paths: Collection[str]) -> None:
    named = among(site.connection, bookmarks.c.path, paths)
    site.connection.execute(delete(bookmarks).where(bookmarks.c.site_id == site.site_id, named))
