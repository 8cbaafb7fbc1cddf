"""How far scheduled ingest has read each of a site's sources."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import asdict, dataclass, fields
from pathlib import Path

from sqlalchemy import Engine, delete, insert, select

from jobcast.store.frames import among
from jobcast.store.records import SiteRecords
from jobcast.store.schema.jobs import bookmarks, sites
from jobcast.store.sites import site_info


@dataclass(frozen=True)
class Bookmark:
    """Up to `offset`, `path` had this `digest`. While `stamp` holds, there is nothing new."""

    path: str
    digest: str = ""
    offset: int = 0
    stamp: str | None = None


def load_bookmarks(engine: Engine, site: str) -> list[Bookmark]:
    columns = [bookmarks.c[field.name] for field in fields(Bookmark)]
    with engine.connect() as connection:
        rows = connection.execute(select(*columns).join_from(bookmarks, sites).where(sites.c.name == site))
        return [Bookmark(*row) for row in rows]


def prune_bookmarks(engine: Engine, site: str, before: float) -> int:
    """Of files that were last written before `before` and are gone, from a folder that is still there.

    An ingest drops these itself, but not while one of its sources keeps failing.
    """
    gone = [mark.path for mark in load_bookmarks(engine, site) if _is_long_gone(mark, before)]
    if not gone:
        return 0
    own = bookmarks.c.site_id == site_info(engine, site).id
    with engine.begin() as connection:
        return connection.execute(
            delete(bookmarks).where(own, among(connection, bookmarks.c.path, gone))
        ).rowcount


def _is_long_gone(mark: Bookmark, before: float) -> bool:
    """A file's stamp is its inode, its size and when it was written. A command's is one number."""
    stamp, path = (mark.stamp or "").split(), Path(mark.path)
    try:
        return len(stamp) > 2 and int(stamp[2]) / 1e9 < before and path.parent.is_dir() and not path.exists()
    except OSError:
        return False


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
