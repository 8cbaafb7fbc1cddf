"""The index by which an ingest finds the latest ones in its own format."""

from alembic import op

revision = "0010"
down_revision = "0009"


def upgrade() -> None:
    op.create_index("ingests_format", "ingests", ["site_id", "format", "id"])
