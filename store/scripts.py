"""A script is stored once, for as long as a record or a measurement names it."""

from collections.abc import Iterable

from sqlalchemy import Connection, delete, exists

from jobcast.store.frames import among
from jobcast.store.schema.jobs import measurements, records, scripts


def drop_if_unused(connection: Connection, site_id: int, keys: Iterable[str]) -> None:
    unused = [
        ~exists().where(table.c.site_id + 0 == site_id, table.c.script == scripts.c.key)
        for table in (records, measurements)
    ]
    named = scripts.c.site_id == site_id, among(connection, scripts.c.key, keys)
    connection.execute(delete(scripts).where(*named, *unused))
