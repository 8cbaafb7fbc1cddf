"""What lets the store answer by window, by queue and by revision, without reading every job."""

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"

_UNFINISHED = sa.text(
    """"end" IS NULL AND (state = 'pending' AND start IS NULL"""
    " OR start IS NOT NULL AND (state = 'running' OR state IS NULL))"
)

# A page is 2,048 consecutive ids, and a site's ids begin at its own id times 2 ** 40.
_SUMMARISE = """
INSERT INTO page_summaries (site_id, page, jobs, ran, first_submit, latest_moment)
SELECT p.site_id, p.page, coalesce(s.jobs, 0), coalesce(s.ran, 0), s.first_submit, s.latest_moment
FROM job_pages p LEFT JOIN (
    SELECT id / 2048 AS part, count(*) AS jobs,
        count(CASE WHEN "end" - start > coalesce(suspended_seconds, 0) THEN 1 END) AS ran,
        min(submit) AS first_submit,
        max({greatest}(submit, coalesce(start, submit), coalesce("end", submit))) AS latest_moment
    FROM jobs GROUP BY id / 2048
) s ON s.part = p.site_id * (1099511627776 / 2048) + p.page
"""


def _site() -> sa.Column[int]:
    owner = sa.ForeignKey("sites.id", ondelete="CASCADE")
    return sa.Column("site_id", sa.Integer(), owner, primary_key=True, nullable=False)


def upgrade() -> None:
    op.create_index(
        "jobs_unfinished", "jobs", ["site_id"], sqlite_where=_UNFINISHED, postgresql_where=_UNFINISHED
    )
    op.create_table(
        "page_summaries",
        _site(),
        sa.Column("page", sa.BigInteger(), primary_key=True, autoincrement=False),
        sa.Column("jobs", sa.Integer(), nullable=False),
        sa.Column("ran", sa.Integer(), nullable=False),
        sa.Column("first_submit", sa.Double()),
        sa.Column("latest_moment", sa.Double()),
    )
    op.create_table(
        "revisions",
        _site(),
        sa.Column("revision", sa.BigInteger(), primary_key=True, autoincrement=False),
        sa.Column("previous", sa.BigInteger(), nullable=False),
        sa.Column("job_ids", sa.LargeBinary()),
    )
    summarise_pages(op.get_bind())


def summarise_pages(connection: sa.Connection) -> None:
    greatest = "max" if connection.dialect.name == "sqlite" else "greatest"
    connection.execute(sa.text(_SUMMARISE.format(greatest=greatest)))
