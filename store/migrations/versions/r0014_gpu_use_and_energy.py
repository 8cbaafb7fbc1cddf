"""How busy a job's GPUs were, their peak memory, and the job's energy."""

import sqlalchemy as sa
from alembic import op

revision = "0014"
down_revision = "0013"


def upgrade() -> None:
    for name in ("gpu_busy_share", "gpu_peak_share", "gpu_mem_max_bytes", "energy_joules"):
        for table in ("records", "jobs", "measurements"):
            op.add_column(table, sa.Column(name, sa.Double()))
        op.add_column("jobs", sa.Column(f"{name}_source", sa.Text()))
