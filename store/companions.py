"""On PostgreSQL, MLflow and Prefect keep their tables in schemas of the store's database."""

from sqlalchemy import func, select
from sqlalchemy.schema import CreateSchema

from jobcast.home import Home
from jobcast.store.database import open_database

_SCHEMA_LOCK = int.from_bytes(b"schemas")


def companion_url(home: Home, schema: str, driver: str = "psycopg") -> str | None:
    """Creates `schema` and gives the address to reach it by; None if the store is SQLite.

    asyncpg takes no search path in an address, so its user sets that apart.
    """
    engine = open_database(home)
    if engine.dialect.name != "postgresql":
        return None
    with engine.begin() as connection:
        connection.execute(select(func.pg_advisory_xact_lock(_SCHEMA_LOCK)))
        connection.execute(CreateSchema(schema, if_not_exists=True))
    url = engine.url.set(drivername=f"postgresql+{driver}")
    if driver == "psycopg":
        url = url.update_query_dict({"options": f"-csearch_path={schema}"})
    elif "sslmode" in url.query:
        url = url.update_query_dict({"ssl": str(url.query["sslmode"])}).difference_update_query(["sslmode"])
    return url.render_as_string(hide_password=False)
