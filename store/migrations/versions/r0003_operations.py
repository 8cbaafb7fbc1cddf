"""Tokens, served predictions and health."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def _site(primary_key: bool = True) -> sa.Column[int]:
    key = sa.ForeignKey("sites.id", ondelete="CASCADE")
    return sa.Column("site_id", sa.Integer(), key, primary_key=primary_key, nullable=False)


def upgrade() -> None:
    op.create_table(
        "tokens",
        sa.Column("digest", sa.Text(), primary_key=True),
        _site(primary_key=False),
        sa.Column("scope", sa.Text(), nullable=False),
        sa.Column("label", sa.Text(), nullable=False),
        sa.Column("created", sa.Double(), nullable=False),
    )
    op.create_table(
        "served",
        _site(),
        sa.Column("job_id", sa.Text(), primary_key=True),
        sa.Column("target", sa.Text(), primary_key=True),
        sa.Column("served_at", sa.Double(), nullable=False, index=True),
        sa.Column("model", sa.Text(), nullable=False),
        sa.Column("version", sa.Integer()),
        sa.Column("estimate", sa.Double(), nullable=False),
        sa.Column("p10", sa.Double()),
        sa.Column("p90", sa.Double()),
    )
    op.create_table("health", _site(), sa.Column("document", sa.JSON(), nullable=False))
