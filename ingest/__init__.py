"""One reader for each format: bytes in, batches of rows out."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import pandas as pd


def read_jobs(path: str | Path, timezone: str | None = None, **settings: Any) -> "pd.DataFrame":
    """A file's readable rows as a job table in submission order, without the store, its suites or merging.

    `settings` are those of `ReadSettings`, such as `format` and `columns`.
    """
    import pandas as pd

    from jobcast.ingest.formats import format_of
    from jobcast.ingest.paths import opened
    from jobcast.jobs import in_submission_order, job_table
    from jobcast.settings.ingest import ReadSettings

    with opened(Path(path), ReadSettings(**settings), timezone) as source:
        parts = [batch.rows for batch in format_of(source).read(source) if batch.kind == "jobs"]
    if not parts:
        return job_table([])
    rows = pd.concat(parts, ignore_index=True)
    good = rows["fault"].isna() & rows["job_id"].notna() & rows["submit"].notna()
    return in_submission_order(job_table(rows[good]))
