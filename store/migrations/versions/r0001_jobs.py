"""Sites, their ingests, and their jobs."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None

_Serial = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def _part_of(table: str, column: str) -> sa.ForeignKeyConstraint:
    return sa.ForeignKeyConstraint([column], [f"{table}.id"], ondelete="CASCADE")


def _job_columns() -> list[sa.Column[Any]]:
    return [
        sa.Column("job_id", sa.Text()),
        sa.Column("submit", sa.Double()),
        sa.Column("user", sa.Text()),
        sa.Column("account", sa.Text()),
        sa.Column("queue", sa.Text()),
        sa.Column("name", sa.Text()),
        sa.Column("workdir", sa.Text()),
        sa.Column("nodes", sa.Double()),
        sa.Column("cpus", sa.Double()),
        sa.Column("gpus", sa.Double()),
        sa.Column("requested_seconds", sa.Double()),
        sa.Column("requested_memory_bytes", sa.Double()),
        sa.Column("qos", sa.Text()),
        sa.Column("interactive", sa.Double()),
        sa.Column("besteffort", sa.Double()),
        sa.Column("reservation", sa.Text()),
        sa.Column("dependency", sa.Text()),
        sa.Column("raw_id", sa.Text()),
        sa.Column("array_id", sa.Text()),
        sa.Column("array_index", sa.Double()),
        sa.Column("script", sa.Text()),
        sa.Column("eligible", sa.Double()),
        sa.Column("priority", sa.Double()),
        sa.Column("pending_reason", sa.Text()),
        sa.Column("start", sa.Double()),
        sa.Column("end", sa.Double()),
        sa.Column("state", sa.Text()),
        sa.Column("allocated_cpus", sa.Double()),
        sa.Column("cpu_seconds", sa.Double()),
        sa.Column("mem_avg_bytes", sa.Double()),
        sa.Column("mem_max_bytes", sa.Double()),
        sa.Column("read_bytes", sa.Double()),
        sa.Column("write_bytes", sa.Double()),
    ]


def upgrade() -> None:
    op.create_table(
        "sites",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("capacity_cpus", sa.Integer()),
        sa.Column("timezone", sa.Text()),
        sa.Column("generated", sa.Boolean(), nullable=False),
        sa.Column("revision", sa.BigInteger(), nullable=False),
        sa.Column("last_ingest", sa.Double()),
        sa.Column("jobs_numbered", sa.BigInteger(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
        sa.UniqueConstraint("name"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "bookmarks",
        sa.Column("site_id", sa.Integer(), nullable=False),
        sa.Column("path", sa.Text(), nullable=False),
        sa.Column("digest", sa.Text(), nullable=False),
        sa.Column("offset", sa.BigInteger(), nullable=False),
        sa.Column("stamp", sa.Text()),
        _part_of("sites", "site_id"),
        sa.PrimaryKeyConstraint("site_id", "path", "digest"),
    )
    op.create_table(
        "ingests",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("site_id", sa.Integer(), nullable=False),
        sa.Column("at", sa.Double(), nullable=False),
        sa.Column("file", sa.Text(), nullable=False),
        sa.Column("format", sa.Text(), nullable=False),
        sa.Column("generated", sa.Boolean(), nullable=False),
        sa.Column("given_capacity_cpus", sa.Integer()),
        sa.Column("given_timezone", sa.Text()),
        sa.Column("found_capacity_cpus", sa.Integer()),
        sa.Column("found_timezone", sa.Text()),
        sa.Column("report", sa.JSON()),
        _part_of("sites", "site_id"),
        sa.PrimaryKeyConstraint("id"),
        sqlite_autoincrement=True,
    )
    op.create_index("ix_ingests_site_id", "ingests", ["site_id"])
    op.create_table(
        "job_pages",
        sa.Column("site_id", sa.Integer(), nullable=False),
        sa.Column("page", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("jobs", sa.LargeBinary(), nullable=False),
        _part_of("sites", "site_id"),
        sa.PrimaryKeyConstraint("site_id", "page"),
    )
    op.create_table(
        "jobs",
        sa.Column("id", _Serial, autoincrement=False, nullable=False),
        sa.Column("site_id", sa.Integer(), nullable=False),
        sa.Column("monitor_id", sa.Text(), nullable=False),
        *_job_columns(),
        sa.Column("cpu_seconds_source", sa.Text()),
        sa.Column("mem_avg_bytes_source", sa.Text()),
        sa.Column("mem_max_bytes_source", sa.Text()),
        sa.Column("read_bytes_source", sa.Text()),
        sa.Column("write_bytes_source", sa.Text()),
        _part_of("sites", "site_id"),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index(
        "jobs_array_id",
        "jobs",
        ["site_id", "array_id"],
        sqlite_where=sa.text("array_id IS NOT NULL"),
        postgresql_where=sa.text("array_id IS NOT NULL"),
    )
    op.create_index("jobs_identity", "jobs", ["site_id", "job_id", "submit"], unique=True)
    op.create_index("jobs_monitor_id", "jobs", ["site_id", "monitor_id"])
    op.create_table(
        "scripts",
        sa.Column("site_id", sa.Integer(), nullable=False),
        sa.Column("key", sa.Text(), nullable=False),
        sa.Column("text", sa.Text(), nullable=False),
        _part_of("sites", "site_id"),
        sa.PrimaryKeyConstraint("site_id", "key"),
    )
    op.create_table(
        "listings",
        sa.Column("ingest_id", sa.Integer(), nullable=False),
        sa.Column("site_id", sa.Integer(), nullable=False),
        sa.Column("listed_at", sa.Double(), nullable=False),
        sa.Column("complete_until", sa.Double(), nullable=False),
        sa.Column("entries", sa.LargeBinary(), nullable=False),
        _part_of("ingests", "ingest_id"),
        _part_of("sites", "site_id"),
        sa.PrimaryKeyConstraint("ingest_id"),
    )
    op.create_index("ix_listings_site_id", "listings", ["site_id"])
    op.create_table(
        "lustre_dumps",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("site_id", sa.Integer(), nullable=False),
        sa.Column("ingest_id", sa.Integer(), nullable=False),
        sa.Column("taken_at", sa.Double(), nullable=False),
        sa.Column("entries", sa.LargeBinary(), nullable=False),
        _part_of("ingests", "ingest_id"),
        _part_of("sites", "site_id"),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("ix_lustre_dumps_ingest_id", "lustre_dumps", ["ingest_id"])
    op.create_table(
        "quarantine",
        sa.Column("id", _Serial, nullable=False),
        sa.Column("site_id", sa.Integer(), nullable=False),
        sa.Column("ingest_id", sa.Integer(), nullable=False),
        sa.Column("line", sa.BigInteger()),
        sa.Column("reason", sa.Text(), nullable=False),
        sa.Column("text", sa.Text()),
        _part_of("ingests", "ingest_id"),
        _part_of("sites", "site_id"),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("ix_quarantine_ingest_id", "quarantine", ["ingest_id"])
    op.create_index("ix_quarantine_site_id", "quarantine", ["site_id"])
    op.create_table(
        "records",
        sa.Column("id", _Serial, nullable=False),
        sa.Column("site_id", sa.Integer(), nullable=False),
        sa.Column("ingest_id", sa.Integer(), nullable=False),
        sa.Column("job", sa.BigInteger(), nullable=False),
        sa.Column("digest", sa.BigInteger(), nullable=False),
        sa.Column("source", sa.Text(), nullable=False),
        sa.Column("listed_at", sa.Double()),
        *_job_columns(),
        _part_of("ingests", "ingest_id"),
        _part_of("sites", "site_id"),
        sa.PrimaryKeyConstraint("id"),
        sqlite_autoincrement=True,
    )
    op.create_index("ix_records_ingest_id", "records", ["ingest_id"])
    op.create_index("ix_records_job", "records", ["job"])
    op.create_table(
        "repeats",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("site_id", sa.Integer(), nullable=False),
        sa.Column("ingest_id", sa.Integer(), nullable=False),
        sa.Column("listed_at", sa.Double()),
        sa.Column("record_ids", sa.LargeBinary(), nullable=False),
        _part_of("ingests", "ingest_id"),
        _part_of("sites", "site_id"),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("ix_repeats_ingest_id", "repeats", ["ingest_id"])
    op.create_table(
        "io_intervals",
        sa.Column("id", _Serial, nullable=False),
        sa.Column("site_id", sa.Integer(), nullable=False),
        sa.Column("ingest_id", sa.Integer(), nullable=False),
        sa.Column("dump_id", sa.Integer()),
        sa.Column("source", sa.Text(), nullable=False),
        sa.Column("part", sa.Text(), nullable=False),
        sa.Column("start", sa.Double(), nullable=False),
        sa.Column("end", sa.Double(), nullable=False),
        sa.Column("read_bytes", sa.Double(), nullable=False),
        sa.Column("write_bytes", sa.Double(), nullable=False),
        _part_of("lustre_dumps", "dump_id"),
        _part_of("ingests", "ingest_id"),
        _part_of("sites", "site_id"),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("ix_io_intervals_dump_id", "io_intervals", ["dump_id"])
    op.create_index("ix_io_intervals_ingest_id", "io_intervals", ["ingest_id"])
    op.create_index("ix_io_intervals_site_id", "io_intervals", ["site_id"])
    op.create_table(
        "lustre_targets",
        sa.Column("dump_id", sa.Integer(), nullable=False),
        sa.Column("target", sa.Text(), nullable=False),
        sa.Column("site_id", sa.Integer(), nullable=False),
        sa.Column("taken_at", sa.Double(), nullable=False),
        _part_of("lustre_dumps", "dump_id"),
        _part_of("sites", "site_id"),
        sa.PrimaryKeyConstraint("dump_id", "target"),
    )
    op.create_index("lustre_targets_series", "lustre_targets", ["site_id", "target", "taken_at", "dump_id"])
    op.create_table(
        "measurements",
        sa.Column("id", _Serial, nullable=False),
        sa.Column("site_id", sa.Integer(), nullable=False),
        sa.Column("ingest_id", sa.Integer(), nullable=False),
        sa.Column("dump_id", sa.Integer()),
        sa.Column("source", sa.Text(), nullable=False),
        sa.Column("monitor_id", sa.Text(), nullable=False),
        sa.Column("part", sa.Text()),
        sa.Column("moment", sa.Double(), nullable=False),
        sa.Column("cpu_seconds", sa.Double()),
        sa.Column("mem_avg_bytes", sa.Double()),
        sa.Column("mem_max_bytes", sa.Double()),
        sa.Column("read_bytes", sa.Double()),
        sa.Column("write_bytes", sa.Double()),
        sa.Column("read_base", sa.Double()),
        sa.Column("write_base", sa.Double()),
        sa.Column("script", sa.Text()),
        _part_of("lustre_dumps", "dump_id"),
        _part_of("ingests", "ingest_id"),
        _part_of("sites", "site_id"),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("ix_measurements_dump_id", "measurements", ["dump_id"])
    op.create_index("ix_measurements_ingest_id", "measurements", ["ingest_id"])
    op.create_index("measurements_monitor_id", "measurements", ["site_id", "monitor_id"])
