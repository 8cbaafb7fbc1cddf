"""Ingest as a Prefect flow."""

from collections.abc import Callable, Sequence
from typing import Any

from prefect import flow

from jobcast.flows.reporting import RunLog, run_log, step
from jobcast.home import Home
from jobcast.pipeline.ingest.files import IngestReport, Refused, ingest_files


@flow(name="ingest", flow_run_name="ingest {site}")
def ingest_flow(home: str, site: str, paths: list[Any], **options: Any) -> list[IngestReport]:
    """`options` are those of `ingest_files`."""
    return logged_ingest(site, lambda: ingest_files(Home(home), site, paths, **options))


def logged_ingest(site: str, ingest: Callable[[], list[IngestReport]]) -> list[IngestReport]:
    with run_log("ingest", site) as log:
        try:
            reports = step("read, validate and store", ingest)
        except Refused as refusal:
            if stored := [report for report in refusal.reports if not report.refused]:
                log_ingests(log, site, stored)
            raise
        log_ingests(log, site, reports)
        return reports


def log_ingests(log: RunLog, site: str, reports: Sequence[IngestReport]) -> None:
    if not reports:
        log.info("There was nothing new to read.")
    for report in reports:
        log.info(report.summary(), *(f"{report.file}: {note}" for note in report.notes))
        log.warning(*(f"{report.file}: {warning}" for warning in report.warnings))
        if report.quarantined:
            log.warning(
                f"{report.file}: {report.quarantined:,} of {report.read:,} rows were quarantined. "
                f"To see why, run: jobcast quarantine --site {site}"
            )
