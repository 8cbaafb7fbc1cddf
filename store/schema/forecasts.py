"""The tables of forecasts."""

from sqlalchemy import JSON, Boolean, Column, Double, Index, Integer, LargeBinary, Table, Text

from jobcast.store.schema.base import metadata, part_of, site_column

RANGE_COLUMNS = tuple(f"{event}_{level}" for event in ("start", "end") for level in ("p10", "p50", "p90"))

# `document` is the forecast without its jobs. `failure` is why a later one could not be made.
# `record` is what later forecasts are calibrated with.
forecasts = Table(
    "forecasts",
    metadata,
    Column("id", Integer, primary_key=True),
    site_column(),
    Column("moment", Double, nullable=False),
    Column("made_at", Double, nullable=False),
    Column("live", Boolean, nullable=False),
    Column("horizon_end", Double, nullable=False),
    Column("failure", Text),
    Column("score", JSON(none_as_null=True)),
    Column("document", JSON, nullable=False),
    Column("record", LargeBinary),
    Index("forecasts_moment", "site_id", "moment", unique=True),
    sqlite_autoincrement=True,
)

forecast_jobs = Table(
    "forecast_jobs",
    metadata,
    part_of("forecasts", "forecast_id", primary_key=True),
    Column("place", Integer, primary_key=True, autoincrement=False),
    Column("job_id", Text, nullable=False),
    Column("submit", Double, nullable=False),
    Column("user", Text),
    Column("name", Text),
    Column("cpus", Double, nullable=False),
    Column("status", Text, nullable=False),
    Column("reason", Text),
    *(Column(name, Double) for name in (*RANGE_COLUMNS, "gpus", "nodes")),
)

# The bursts that the webhook has been told of.
announced_bursts = Table(
    "announced_bursts",
    metadata,
    Column("id", Integer, primary_key=True),
    site_column(index=True),
    Column("start", Double, nullable=False),
    Column("end", Double, nullable=False),
    Column("job_id", Text),
)
