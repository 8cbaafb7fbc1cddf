"""What later forecasts need of a forecast, to be calibrated by how it turned out."""

import sqlalchemy as sa
from alembic import op

revision = "0013"
down_revision = "0012"


def upgrade() -> None:
    op.add_column("forecasts", sa.Column("record", sa.LargeBinary()))
