"""Scripts as rows of a batch."""

from collections.abc import Iterable, Iterator
from typing import Any

from jobcast.ingest import limits
from jobcast.ingest.batches import Batch, Record, RowError, in_runs, parsed_rows, typed_rows

TOO_LONG = RowError(f"the script is longer than the limit of {limits.SCRIPT_CHARACTERS:,} characters")


def script_batches(records: Iterable[Record]) -> Iterator[Batch]:
    """A record's value is a job's id, the moment of the export, and the script."""

    def parse(value: tuple[str, float, str]) -> dict[str, Any]:
        return dict(zip(("monitor_id", "moment", "script"), value, strict=True), source="scripts")

    for run in in_runs(records):
        yield Batch("scripts", typed_rows("scripts", parsed_rows(run, parse)))
