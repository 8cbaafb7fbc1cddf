"""The sites that were removed, so that a service can tell them from sites that the store has lost."""

import sqlalchemy as sa
from alembic import op

revision = "0009"
down_revision = "0008"


def upgrade() -> None:
    op.create_table(
        "removed_sites",
        sa.Column("name", sa.Text(), primary_key=True, nullable=False),
        sa.Column("revision", sa.BigInteger(), nullable=False),
    )
