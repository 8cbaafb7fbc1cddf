"""Gathers a site's latest contests, forecast and health into its report."""

import time
from pathlib import Path

from jobcast import progress
from jobcast.errors import JobcastError
from jobcast.files import replacing
from jobcast.home import Home
from jobcast.models.families import FAMILIES
from jobcast.models.registry.tracking import explained
from jobcast.models.registry.versions import Registry
from jobcast.pipeline.forecast.make import latest_forecast
from jobcast.pipeline.operations.health import check_health
from jobcast.pipeline.simulate.verdict import soft_limit_verdict
from jobcast.pipeline.training.contest import plan_contests
from jobcast.pipeline.training.data import training_history
from jobcast.reports.site import Standings, site_report
from jobcast.reports.usage.summary import whole_usage
from jobcast.settings.training import TrainingSettings
from jobcast.store.database import open_database
from jobcast.store.intake import site_intake
from jobcast.store.jobs import job_counts
from jobcast.store.sites import site_info
from jobcast.targets import RUNTIME, TARGETS, Target


def write_report(home: Home, site: str, out: Path) -> list[Standings]:
    engine, settings = open_database(home), home.settings.site(site)
    site_info(engine, site)  # An unknown site is refused before a file is made.
    with replacing(out) as draft, progress.stage("Writing the report"), explained():
        if not job_counts(engine, site).jobs:
            raise JobcastError(f"{site} has no jobs to report on. Ingest its logs first.")
        registry = Registry(home, site)
        standings = [
            found for target in TARGETS.values() if (found := _standings(registry, target, settings.training))
        ]
        health, history = check_health(home, site), training_history(home, site)
        _, left_out = plan_contests(history, settings.training, {})
        family = next((each.champion for each in standings if each.target is RUNTIME), None)
        with progress.silenced():
            gain = soft_limit_verdict(home, site, family) if family else None
        usage, intake = whole_usage(home, site), site_intake(engine, site, time.time())
        forecast = latest_forecast(home, site)
        page = site_report(settings, usage, intake, history, standings, left_out, forecast, health, gain)
        draft.write_text(page, encoding="utf-8")
    return standings


def _standings(registry: Registry, target: Target, settings: TrainingSettings) -> Standings | None:
    tracking, champion = registry.tracking, registry.champion(target.name)
    runs = {run.tags["model"]: run for run in tracking.latest_contest(target.name)}
    if champion is None or not runs:
        return None
    runs = {family: runs[family] for family in FAMILIES if family in runs}
    return Standings(
        target,
        settings.score_of(target.is_class),
        champion.family,
        champion.number,
        next(iter(runs.values())).tags["decision"],
        {family: run.scores for family, run in runs.items()},
        {family: tracking.predictions(run.id) for family, run in runs.items()},
    )
