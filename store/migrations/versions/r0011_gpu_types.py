"""The type of GPU that a job asked for, and the type that it was given."""

import sqlalchemy as sa
from alembic import op

revision = "0011"
down_revision = "0010"


def upgrade() -> None:
    for table in ("records", "jobs"):
        for name in ("gpu_type", "allocated_gpu_type"):
            op.add_column(table, sa.Column(name, sa.Text()))
