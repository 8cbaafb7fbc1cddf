"""The tables of running a site: its tokens, what was served, and its health."""

from sqlalchemy import JSON, Column, Double, ForeignKey, Integer, Table, Text

from jobcast.store.schema import metadata


def _site(primary_key: bool = True) -> Column[int]:
    key = ForeignKey("sites.id", ondelete="CASCADE")
    return Column("site_id", Integer, key, primary_key=primary_key, nullable=False)


tokens = Table(
    "tokens",
    metadata,
    Column("digest", Text, primary_key=True),
    _site(primary_key=False),
    Column("scope", Text, nullable=False),
    Column("label", Text, nullable=False),
    Column("created", Double, nullable=False),
)

served = Table(
    "served",
    metadata,
    _site(),
    Column("job_id", Text, primary_key=True),
    Column("target", Text, primary_key=True),
    Column("served_at", Double, nullable=False, index=True),
    Column("model", Text, nullable=False),
    Column("version", Integer),
    Column("estimate", Double, nullable=False),
    Column("p10", Double),
    Column("p90", Double),
)

health = Table("health", metadata, _site(), Column("document", JSON, nullable=False))
