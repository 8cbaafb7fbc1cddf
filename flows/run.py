"""The main job, once: ingest, validate, train, promote, serve, forecast and report."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from jobcast import progress
from jobcast.errors import JobcastError
from jobcast.flows.runtime import prefect_runtime
from jobcast.home import Home
from jobcast.pipeline.ingest.trial import try_files
from jobcast.pipeline.operations.service import service_url
from jobcast.targets import target_named

if TYPE_CHECKING:
    from jobcast.forecast import Forecast
    from jobcast.pipeline.ingest.files import IngestReport
    from jobcast.pipeline.training.train import TrainingResult


@dataclass(frozen=True)
class RunResult:
    ingests: "list[IngestReport]"
    training: "TrainingResult"
    forecast: "Forecast"
    report: Path


def run_site(
    home: Home,
    site: str,
    paths: list[str],
    report: Path,
    before_forecast: Callable[[], None] | None = None,
    retrain_hours: float | None = None,
    targets: list[str] | None = None,
    **reading: Any,
) -> RunResult:
    """`reading` holds the options of `ingest_files`. Targets that fail are in `training.failed`, and stop nothing."""
    if not report.parent.is_dir() or report.is_dir():
        raise JobcastError(f"Cannot write the report to {report}. Give --out a file in a folder that exists.")
    # Found here, a mistake costs no wait for Prefect.
    for target in targets or ():
        target_named(target)
    try_files(home, site, paths, **reading)
    with prefect_runtime(home):
        from jobcast.flows.forecast import forecast_flow
        from jobcast.flows.ingest import ingest_flow
        from jobcast.flows.train import train_flow
        from jobcast.pipeline.forecast.make import forecast_moment
        from jobcast.pipeline.report import write_report
        from jobcast.pipeline.training.train import TrainingError

        ingests = ingest_flow(str(home.path), site, paths, **reading)
        try:
            training = train_flow(str(home.path), site, targets, retrain_hours=retrain_hours)
        except TrainingError as error:
            if not error.result.decisions:
                raise
            training = error.result
        if before_forecast:
            before_forecast()
        with ExitStack() as stack:
            with progress.stage("Starting the service"):
                url = stack.enter_context(service_url(home))
            forecast = forecast_flow(str(home.path), site, url, forecast_moment(home, site))
    write_report(home, site, report)
    return RunResult(ingests, training, forecast, report)
