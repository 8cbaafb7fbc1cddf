"""Ingest as a Prefect flow."""

from typing import Any

from prefect import flow

from jobcast.home import Home
from jobcast.pipeline.ingest.files import IngestReport, ingest_files


@flow(name="ingest", flow_run_name="ingest {site}")
def ingest_flow(home: str, site: str, paths: list[Any], **options: Any) -> list[IngestReport]:
    """`options` are those of `ingest_files`."""
    return ingest_files(Home(home), site, paths, **options)
