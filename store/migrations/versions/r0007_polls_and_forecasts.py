"""What lets a poll and a forecast find their own rows of the audit log, the jobs and the measured IO."""

import sqlalchemy as sa
from alembic import op

revision = "0007"
down_revision = "0006"

_CUT_SHORT = sa.text("state = 'timeout' AND limit_seconds < coalesce(requested_seconds, 1e300)")
_SUBMISSION = {
    "sqlite": "substr(job_id, 1, instr(replace(job_id, '+', '_') || '_', '_') - 1)",
    "postgresql": "split_part(replace(job_id, '+', '_'), '_', 1)",
}


def upgrade() -> None:
    op.create_index(
        "jobs_cut_short", "jobs", ["site_id"], sqlite_where=_CUT_SHORT, postgresql_where=_CUT_SHORT
    )
    op.create_index("io_intervals_end", "io_intervals", ["site_id", "end"])
    op.add_column("changes", sa.Column("submission", sa.Text()))
    op.execute(f"UPDATE changes SET submission = {_SUBMISSION[op.get_bind().dialect.name]}")
    op.create_index("changes_submission", "changes", ["site_id", "submission", "at"])
