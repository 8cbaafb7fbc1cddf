"""The tables of sites, their ingests and their jobs.

`records` and `measurements` hold what each ingest said. `jobs` is a function of those two, and `job_pages` is
a copy of `jobs` that loads quickly. So the order of ingest cannot matter, and an ingest can be undone
until it is pruned.
"""

from typing import Any

from sqlalchemy import (
    JSON,
    BigInteger,
    Boolean,
    Column,
    Double,
    Index,
    Integer,
    LargeBinary,
    Table,
    Text,
    text,
)

from jobcast.jobs import COLUMNS, TEXT_COLUMNS, USAGE_COLUMNS
from jobcast.store.schema.base import metadata, part_of, site_column

# SQLite numbers rows by itself only for a column declared INTEGER, which holds 64 bits there.
_Serial = BigInteger().with_variant(Integer(), "sqlite")

SOURCE_COLUMNS = tuple(f"{name}_source" for name in USAGE_COLUMNS)


# Written out, since a database uses a partial index only for a query that repeats its condition.
UNFINISHED = text(
    """"end" IS NULL AND (state = 'pending' AND start IS NULL"""
    " OR start IS NOT NULL AND (state = 'running' OR state IS NULL))"
)

# A job that ran into a time limit below its request.
CUT_SHORT = text("state = 'timeout' AND limit_seconds < coalesce(requested_seconds, 1e300)")

_ENDED = text('"end" IS NOT NULL')


def _ingest(**options: Any) -> Column[int]:
    return part_of("ingests", "ingest_id", nullable=False, **(options or {"index": True}))


def _index_where_known(table: str, *columns: str) -> Index:
    """Of the rows that have a value in the last of these columns."""
    known = text(f"{columns[-1]} IS NOT NULL")
    return Index(f"{table}_{columns[-1]}", *columns, sqlite_where=known, postgresql_where=known)


def _job_columns() -> list[Column[Any]]:
    """`script` holds a key of `scripts`."""
    return [Column(name, Text if name in TEXT_COLUMNS else Double) for name in COLUMNS]


sites = Table(
    "sites",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("name", Text, nullable=False, unique=True),
    Column("capacity_cpus", Integer),
    Column("timezone", Text),
    Column("generated", Boolean, nullable=False, default=False),
    Column("revision", BigInteger, nullable=False, default=0),
    Column("last_ingest", Double),
    Column("jobs_numbered", BigInteger, nullable=False, default=0),
    # The last ingest that pruning has made final, and the time of the last Lustre dump that it has dealt with.
    Column("pruned_through", Integer),
    Column("dumps_pruned_until", Double),
    sqlite_autoincrement=True,
)

# Each with its last revision. A service goes on answering from its cache for a site that is in neither table.
removed_sites = Table(
    "removed_sites",
    metadata,
    Column("name", Text, primary_key=True),
    Column("revision", BigInteger, nullable=False),
)

ingests = Table(
    "ingests",
    metadata,
    Column("id", Integer, primary_key=True),
    site_column(index=True),
    Column("at", Double, nullable=False),
    Column("file", Text, nullable=False),
    Column("format", Text, nullable=False),
    Column("generated", Boolean, nullable=False),
    Column("given_capacity_cpus", Integer),
    Column("given_timezone", Text),
    Column("found_capacity_cpus", Integer),
    Column("found_timezone", Text),
    Column("report", JSON),
    Index("ingests_format", "site_id", "format", "id"),
    sqlite_autoincrement=True,
)

# One for each distinct thing that was said of a job. `listed_at` is set where a live queue's listing said it.
records = Table(
    "records",
    metadata,
    Column("id", _Serial, primary_key=True),
    site_column(),
    _ingest(),
    Column("job", BigInteger, nullable=False, index=True),
    Column("digest", BigInteger, nullable=False),
    Column("source", Text, nullable=False),
    Column("listed_at", Double),
    *_job_columns(),
    _index_where_known("records", "script"),
    sqlite_autoincrement=True,
)

# The records that an ingest said again, packed. One of these ingests inherits a record if its own is undone.
repeats = Table(
    "repeats",
    metadata,
    Column("id", Integer, primary_key=True),
    site_column(),
    _ingest(),
    Column("listed_at", Double),
    Column("record_ids", LargeBinary, nullable=False),
)

jobs = Table(
    "jobs",
    metadata,
    Column("id", _Serial, primary_key=True, autoincrement=False),
    site_column(),
    Column("monitor_id", Text, nullable=False),
    *_job_columns(),
    *(Column(name, Text) for name in SOURCE_COLUMNS),
    Index("jobs_identity", "site_id", "job_id", "submit", unique=True),
    Index("jobs_monitor_id", "site_id", "monitor_id"),
    Index(
        "jobs_array_id",
        "site_id",
        "array_id",
        sqlite_where=text("array_id IS NOT NULL"),
        postgresql_where=text("array_id IS NOT NULL"),
    ),
    Index("jobs_user", "site_id", "user", "end", sqlite_where=_ENDED, postgresql_where=_ENDED),
    Index("jobs_unfinished", "site_id", sqlite_where=UNFINISHED, postgresql_where=UNFINISHED),
    Index("jobs_cut_short", "site_id", sqlite_where=CUT_SHORT, postgresql_where=CUT_SHORT),
)

job_pages = Table(
    "job_pages",
    metadata,
    site_column(primary_key=True),
    Column("page", BigInteger, primary_key=True, autoincrement=False),
    Column("jobs", LargeBinary, nullable=False),
)

# What each of `job_pages` holds, so that a window or a count need not open it.
page_summaries = Table(
    "page_summaries",
    metadata,
    site_column(primary_key=True),
    Column("page", BigInteger, primary_key=True, autoincrement=False),
    Column("jobs", Integer, nullable=False),
    Column("ran", Integer, nullable=False),
    Column("first_submit", Double),
    Column("latest_moment", Double),
)

# A site's latest revisions, with the ids of the jobs that each wrote, packed. Null means: read them all again.
revisions = Table(
    "revisions",
    metadata,
    site_column(primary_key=True),
    Column("revision", BigInteger, primary_key=True, autoincrement=False),
    Column("previous", BigInteger, nullable=False),
    Column("job_ids", LargeBinary),
)

scripts = Table(
    "scripts",
    metadata,
    site_column(primary_key=True),
    Column("key", Text, primary_key=True),
    Column("text", Text, nullable=False),
)

# The live queue at one moment: who was in it, with the values that change by the minute, packed.
listings = Table(
    "listings",
    metadata,
    _ingest(primary_key=True),
    site_column(index=True),
    Column("listed_at", Double, nullable=False),
    Column("complete_until", Double, nullable=False),
    Column("entries", LargeBinary, nullable=False),
)

lustre_dumps = Table(
    "lustre_dumps",
    metadata,
    Column("id", Integer, primary_key=True),
    site_column(),
    _ingest(),
    Column("taken_at", Double, nullable=False),
    Column("entries", LargeBinary, nullable=False),
    Index("lustre_dumps_taken_at", "site_id", "taken_at"),
)

lustre_targets = Table(
    "lustre_targets",
    metadata,
    part_of("lustre_dumps", "dump_id", primary_key=True),
    Column("target", Text, primary_key=True),
    site_column(),
    Column("taken_at", Double, nullable=False),
    Index("lustre_targets_series", "site_id", "target", "taken_at", "dump_id"),
)

# Usage and scripts that name a job only by id. They are kept whether or not that job is known yet.
measurements = Table(
    "measurements",
    metadata,
    Column("id", _Serial, primary_key=True),
    site_column(),
    _ingest(),
    part_of("lustre_dumps", "dump_id", index=True),
    Column("source", Text, nullable=False),
    Column("monitor_id", Text, nullable=False),
    Column("part", Text),
    Column("moment", Double, nullable=False),
    *(Column(name, Double) for name in (*USAGE_COLUMNS, "read_base", "write_base")),
    Column("script", Text),
    Column("held_since", Double),
    # How the counters of bytes grew: a time, the bytes read and the bytes written, again and again, with spaces.
    Column("course", Text),
    Index("measurements_monitor_id", "site_id", "monitor_id"),
    _index_where_known("measurements", "site_id", "held_since"),
    _index_where_known("measurements", "script"),
)

io_intervals = Table(
    "io_intervals",
    metadata,
    Column("id", _Serial, primary_key=True),
    site_column(index=True),
    _ingest(),
    part_of("lustre_dumps", "dump_id", index=True),
    Column("source", Text, nullable=False),
    Column("part", Text, nullable=False),
    *(Column(name, Double, nullable=False) for name in ("start", "end", "read_bytes", "write_bytes")),
    Index("io_intervals_end", "site_id", "end"),
)

# What one ingest said of the file system's traffic on one day, packed. `last` is the time of its last sample.
io_samples = Table(
    "io_samples",
    metadata,
    Column("id", Integer, primary_key=True),
    site_column(),
    _ingest(),
    Column("source", Text, nullable=False),
    Column("last", Double, nullable=False),
    Column("samples", LargeBinary, nullable=False),
    Index("io_samples_last", "site_id", "last"),
)

quarantine = Table(
    "quarantine",
    metadata,
    Column("id", _Serial, primary_key=True),
    site_column(index=True),
    _ingest(),
    Column("line", BigInteger),
    Column("reason", Text, nullable=False),
    Column("text", Text),
)

# How far scheduled ingest has read. A file is known by its content up to there, whatever it is called now.
bookmarks = Table(
    "bookmarks",
    metadata,
    site_column(primary_key=True),
    Column("path", Text, primary_key=True),
    Column("digest", Text, primary_key=True),
    Column("offset", BigInteger, nullable=False),
    Column("stamp", Text),
)
