"""The tables of running a site: its tokens, what was served, its health, and the changes made to its jobs."""

from sqlalchemy import JSON, Column, Double, ForeignKey, Index, Integer, Table, Text

from jobcast.store.schema.jobs import metadata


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

changes = Table(
    "changes",
    metadata,
    Column("id", Integer, primary_key=True),
    _site(primary_key=False),
    Column("at", Double, nullable=False),
    Column("job_id", Text, nullable=False),
    Column("action", Text, nullable=False),
    Column("old", Text, nullable=False),
    Column("new", Text, nullable=False),
    Column("outcome", Text, nullable=False),
    Index("ix_changes_site_at", "site_id", "at"),
)

start_estimates = Table(
    "start_estimates",
    metadata,
    _site(),
    Column("job_id", Text, primary_key=True),
    Column("submit", Double, primary_key=True),
    Column("at", Double, nullable=False),
    Column("jobcast", Double, nullable=False),
    Column("scheduler", Double, nullable=False),
)
