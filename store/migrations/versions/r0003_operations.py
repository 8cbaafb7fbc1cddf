"""Tokens, served predictions, health, the audit log and start estimates."""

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
    op.create_table(
        "changes",
        sa.Column("id", sa.Integer(), primary_key=True),
        _site(primary_key=False),
        sa.Column("at", sa.Double(), nullable=False),
        *(
            sa.Column(name, sa.Text(), nullable=False)
            for name in ("job_id", "action", "old", "new", "outcome")
        ),
        sa.Index("ix_changes_site_at", "site_id", "at"),
    )
    op.create_table(
        "start_estimates",
        _site(),
        sa.Column("job_id", sa.Text(), primary_key=True),
        sa.Column("submit", sa.Double(), primary_key=True),
        *(sa.Column(name, sa.Double(), nullable=False) for name in ("at", "jobcast", "scheduler")),
    )
