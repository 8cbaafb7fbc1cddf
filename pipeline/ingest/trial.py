"""Reads files as an ingest would, and stores nothing, so that a long command can refuse them at once."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from jobcast import progress
from jobcast.home import Home
from jobcast.ingest.batches import Batch
from jobcast.ingest.paths import STANDARD_INPUT
from jobcast.ingest.source import Findings
from jobcast.pipeline.ingest.files import BadShare, Ingester, Item, mostly_bad, nothing_in, quarantined
from jobcast.settings.ingest import ReadSettings
from jobcast.store.ingests import Given
from jobcast.store.records import SiteRecords
from jobcast.validation.report import IngestReport
from jobcast.validation.suites import Validator

# Past this many rows in all, only the beginning of each file is tried.
TRIED_ROWS = 200_000


def try_files(
    home: Home,
    site: str,
    paths: Iterable[str | Path],
    *,
    timezone: str | None = None,
    capacity: int | None = None,
    generated: bool = False,
    **settings: Any,
) -> None:
    """Takes the arguments of `ingest_files`, and raises what it would. A pipe is not tried: it can be read once."""
    trial = _Trial(home, site, Given(capacity, timezone, generated))
    with progress.silenced():
        trial.read_all(paths, trial.settings(settings))


class _Trial(Ingester):
    _rows_left = TRIED_ROWS

    def read(self, item: Item, settings: ReadSettings) -> IngestReport:
        if item.scripts or str(item.path) == STANDARD_INPUT or not item.path.is_file():
            return IngestReport(str(item.path))
        return super().read(item, settings)

    def store(
        self,
        name: str,
        format: str,
        batches: Iterable[Batch],
        findings: Findings,
        before_commit: Callable[[SiteRecords], None] | None = None,
        partial: bool = False,
    ) -> IngestReport:
        report, first_fault = IngestReport(name, format), None
        validator, share, is_whole, is_empty = Validator(report), BadShare(partial), True, True
        for batch in batches:
            is_empty = False
            bad = quarantined(batch, validator.faults(batch.kind, batch.rows))
            first_fault = first_fault or next(bad.itertuples(), None)
            share.add(batch.rows_read, bad)
            report.read += batch.rows_read
            report.quarantined += len(bad)
            if share.is_hopeless or report.read > self._rows_left:
                is_whole = False
                break
        self._rows_left = max(self._rows_left - report.read, 0)
        if share.is_hopeless or (is_whole and share.is_refused):
            raise mostly_bad(report, first_fault)
        if is_empty:
            raise nothing_in(name, format, findings)
        return report
