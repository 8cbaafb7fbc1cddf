"""The GPUs and nodes of a forecast's jobs."""

import sqlalchemy as sa
from alembic import op

revision = "0016"
down_revision = "0015"


def upgrade() -> None:
    for name in ("gpus", "nodes"):
        op.add_column("forecast_jobs", sa.Column(name, sa.Double()))
