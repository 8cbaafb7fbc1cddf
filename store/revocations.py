"""Revoking a token never waits for an ingest.

If SQLite is being written, an empty file beside the database names the token's hash. The token is void from then
on, and its row is deleted later.
"""

from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from sqlalchemy import Engine, delete
from sqlalchemy.exc import OperationalError

from jobcast.store.schema.operations import tokens
from jobcast.store.waiting import impatient


def revoke(engine: Engine, digests: Collection[str]) -> None:
    try:
        _delete(engine, digests)
    except OperationalError:
        if engine.dialect.name != "sqlite":
            raise
        _folder(engine).mkdir(exist_ok=True)
        for digest in digests:
            (_folder(engine) / digest).touch()


def pending(engine: Engine) -> list[str]:
    """Ask before reading the tokens: a file goes only after its row has gone."""
    if engine.dialect.name != "sqlite" or not _folder(engine).is_dir():
        return []
    return [path.name for path in _folder(engine).iterdir()]


def settle(engine: Engine) -> None:
    """Deletes the rows of the tokens that were revoked by a file, if the store is free."""
    if digests := pending(engine):
        with suppress(OperationalError):
            _delete(engine, digests)
            for digest in digests:
                (_folder(engine) / digest).unlink(missing_ok=True)


def _delete(engine: Engine, digests: Collection[str]) -> None:
    with impatient(engine, 0).begin() as connection:
        connection.execute(delete(tokens).where(tokens.c.digest.in_(digests)))


def _folder(engine: Engine) -> Path:
    database = Path(str(engine.url.database)).resolve()
    return database.with_name(f"revoked-tokens-of-{database.name}")
