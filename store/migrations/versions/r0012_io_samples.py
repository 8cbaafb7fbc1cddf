"""Samples of the file system's traffic, and how a job's counters grew within one measurement."""

import sqlalchemy as sa
from alembic import op

revision = "0012"
down_revision = "0011"


def _part_of(table: str, name: str) -> sa.Column[int]:
    return sa.Column(name, sa.Integer(), sa.ForeignKey(f"{table}.id", ondelete="CASCADE"), nullable=False)


def upgrade() -> None:
    op.add_column("measurements", sa.Column("course", sa.Text()))
    op.create_table(
        "io_samples",
        sa.Column("id", sa.Integer(), primary_key=True),
        _part_of("sites", "site_id"),
        _part_of("ingests", "ingest_id"),
        sa.Column("source", sa.Text(), nullable=False),
        sa.Column("last", sa.Double(), nullable=False),
        sa.Column("samples", sa.LargeBinary(), nullable=False),
    )
    op.create_index("io_samples_last", "io_samples", ["site_id", "last"])
    op.create_index("ix_io_samples_ingest_id", "io_samples", ["ingest_id"])
