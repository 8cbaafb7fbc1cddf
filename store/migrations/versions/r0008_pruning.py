"""How far a site has been pruned, and the indexes that lead to what is old."""

import sqlalchemy as sa
from alembic import op

revision = "0008"
down_revision = "0007"


def upgrade() -> None:
    op.add_column("sites", sa.Column("pruned_through", sa.Integer()))
    op.add_column("sites", sa.Column("dumps_pruned_until", sa.Double()))
    op.add_column("measurements", sa.Column("held_since", sa.Double()))
    op.create_index("lustre_dumps_taken_at", "lustre_dumps", ["site_id", "taken_at"])
    op.create_index("start_estimates_at", "start_estimates", ["site_id", "at"])
    for table, columns in (
        ("measurements", ["site_id", "held_since"]),
        ("measurements", ["script"]),
        ("records", ["script"]),
    ):
        known = sa.text(f"{columns[-1]} IS NOT NULL")
        op.create_index(f"{table}_{columns[-1]}", table, columns, sqlite_where=known, postgresql_where=known)
