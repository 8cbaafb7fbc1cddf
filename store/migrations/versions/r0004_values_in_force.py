"""A job's present queue and time limit, its suspended time, and its fullest node's memory."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    for table in ("records", "jobs"):
        op.add_column(table, sa.Column("allocated_queue", sa.Text()))
        for name in ("limit_seconds", "suspended_seconds", "mem_max_node_bytes"):
            op.add_column(table, sa.Column(name, sa.Double()))
    op.add_column("jobs", sa.Column("mem_max_node_bytes_source", sa.Text()))
    op.add_column("measurements", sa.Column("mem_max_node_bytes", sa.Double()))
