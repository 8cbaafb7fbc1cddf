"""The user that a token is bound to, and an index of each user's finished jobs."""

import sqlalchemy as sa
from alembic import op

revision = "0015"
down_revision = "0014"

_ENDED = sa.text('"end" IS NOT NULL')


def upgrade() -> None:
    op.add_column("tokens", sa.Column("user", sa.Text()))
    op.create_index(
        "jobs_user", "jobs", ["site_id", "user", "end"], sqlite_where=_ENDED, postgresql_where=_ENDED
    )
