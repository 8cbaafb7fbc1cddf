"""The tables of running a site: its tokens, what was served, its health, and the changes made to its jobs."""

from typing import Any

from sqlalchemy import JSON, Column, Double, Index, Integer, Table, Text

from jobcast.store.schema.base import metadata, site_column

tokens = Table(
    "tokens",
    metadata,
    Column("digest", Text, primary_key=True),
    site_column(),
    Column("scope", Text, nullable=False),
    Column("label", Text, nullable=False),
    Column("created", Double, nullable=False),
    Column("user", Text),
)

served = Table(
    "served",
    metadata,
    site_column(primary_key=True),
    Column("job_id", Text, primary_key=True),
    Column("target", Text, primary_key=True),
    Column("served_at", Double, nullable=False, index=True),
    Column("model", Text, nullable=False),
    Column("version", Integer),
    Column("estimate", Double, nullable=False),
    Column("p10", Double),
    Column("p90", Double),
)

health = Table("health", metadata, site_column(primary_key=True), Column("document", JSON, nullable=False))


def _submission(context: Any) -> str:
    """The id that the job got at submission: `48` for a task `48_3`, or for a component `48+1`."""
    return str(context.get_current_parameters()["job_id"]).replace("+", "_").partition("_")[0]


changes = Table(
    "changes",
    metadata,
    Column("id", Integer, primary_key=True),
    site_column(),
    Column("at", Double, nullable=False),
    Column("job_id", Text, nullable=False),
    Column("action", Text, nullable=False),
    Column("old", Text, nullable=False),
    Column("new", Text, nullable=False),
    Column("outcome", Text, nullable=False),
    Column("submission", Text, default=_submission),
    Index("ix_changes_site_at", "site_id", "at"),
    Index("changes_submission", "site_id", "submission", "at"),
)

start_estimates = Table(
    "start_estimates",
    metadata,
    site_column(primary_key=True),
    Column("job_id", Text, primary_key=True),
    Column("submit", Double, primary_key=True),
    Column("at", Double, nullable=False),
    Column("jobcast", Double, nullable=False),
    Column("scheduler", Double, nullable=False),
    Index("start_estimates_at", "site_id", "at"),
)
