"""Forecasts, their jobs, and the bursts that were announced."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.create_table(
        "forecasts",
        sa.Column("id", sa.Integer(), primary_key=True),
        sa.Column("site_id", sa.Integer(), sa.ForeignKey("sites.id", ondelete="CASCADE"), nullable=False),
        sa.Column("moment", sa.Double(), nullable=False),
        sa.Column("made_at", sa.Double(), nullable=False),
        sa.Column("live", sa.Boolean(), nullable=False),
        sa.Column("horizon_end", sa.Double(), nullable=False),
        sa.Column("failure", sa.Text()),
        sa.Column("score", sa.JSON()),
        sa.Column("document", sa.JSON(), nullable=False),
        sqlite_autoincrement=True,
    )
    op.create_index("forecasts_moment", "forecasts", ["site_id", "moment"], unique=True)
    op.create_table(
        "forecast_jobs",
        sa.Column("forecast_id", sa.Integer(), sa.ForeignKey("forecasts.id", ondelete="CASCADE")),
        sa.Column("place", sa.Integer(), autoincrement=False),
        sa.Column("job_id", sa.Text(), nullable=False),
        sa.Column("submit", sa.Double(), nullable=False),
        sa.Column("user", sa.Text()),
        sa.Column("name", sa.Text()),
        sa.Column("cpus", sa.Double(), nullable=False),
        sa.Column("status", sa.Text(), nullable=False),
        sa.Column("reason", sa.Text()),
        *(
            sa.Column(f"{event}_p{level}", sa.Double())
            for event in ("start", "end")
            for level in (10, 50, 90)
        ),
        sa.PrimaryKeyConstraint("forecast_id", "place"),
    )
    op.create_table(
        "announced_bursts",
        sa.Column("id", sa.Integer(), primary_key=True),
        sa.Column("site_id", sa.Integer(), sa.ForeignKey("sites.id", ondelete="CASCADE"), nullable=False),
        sa.Column("start", sa.Double(), nullable=False),
        sa.Column("end", sa.Double(), nullable=False),
        sa.Column("job_id", sa.Text()),
    )
    op.create_index("ix_announced_bursts_site_id", "announced_bursts", ["site_id"])
