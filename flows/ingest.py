"""Ingest as Prefect flows."""

from typing import Any

from prefect import flow

from jobcast.home import Home
from jobcast.pipeline.ingest import IngestReport, ingest_files
from jobcast.pipeline.sources import ingest_sources


@flow(name="ingest", flow_run_name="ingest {site}")
def ingest_flow(home: str, site: str, paths: list[Any], **options: Any) -> list[IngestReport]:
    """`options` are those of `ingest_files`."""
    return ingest_files(Home(home), site, paths, **options)


@flow(name="ingest-sources", flow_run_name="ingest the sources of {site}")
def ingest_sources_flow(home: str, site: str) -> list[IngestReport]:
    return ingest_sources(Home(home), site)
