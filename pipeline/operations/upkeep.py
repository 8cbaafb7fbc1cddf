"""Forgetting: what has grown old, or a whole site."""

import shutil
import time
from contextlib import suppress

from filelock import Timeout

from jobcast.home import Home
from jobcast.models.registry.locks import registry_of
from jobcast.models.registry.tracking import EXPERIMENT_PREFIX, backend_url, explained
from jobcast.models.registry.versions import CHAMPION
from jobcast.pipeline.operations.leftovers import delete_drafts, delete_flow_failures, scratch_folder
from jobcast.store import revocations, sites
from jobcast.store.audit import prune_changes
from jobcast.store.bookmarks import prune_bookmarks
from jobcast.store.companion_tables import deleted_runs, purge_runs, purge_versions
from jobcast.store.database import open_database
from jobcast.store.forecasts import prune_forecast_jobs, prune_forecasts
from jobcast.store.pruning.ingests import prune_ingests, prune_io_series
from jobcast.store.served import prune_served

DAY = 86_400
# A poll finds a user's own time limit in this much of the audit log, and a forecast reads less of the IO series.
# Many logs tell of a job only at its end, so its measurements may have to wait as long as it runs.
NEEDED_DAYS = 60


def prune(home: Home, site: str, days: float | None = None) -> dict[str, int]:
    """Deletes what is older than `days`, and says how many of each kind. The job table stays as it is.

    MLflow comes last, so that the store is pruned even while that is down.
    """
    engine, now, retention = open_database(home), time.time(), home.settings.site(site).retention_days
    before = now - DAY * (retention if days is None else days)
    longer_seconds = DAY * max(retention, days or 0, NEEDED_DAYS)
    counts = {
        "predictions": prune_served(engine, site, before),
        "forecasts": prune_forecasts(engine, site, before),
        "forecast_jobs": prune_forecast_jobs(engine, site),
        **prune_ingests(engine, site, before, now, now - longer_seconds),
        "audit_entries": prune_changes(engine, site, now - longer_seconds),
        "bookmarks": prune_bookmarks(engine, site, before),
        "temporary_files": delete_drafts(home, now - DAY) + delete_flow_failures(home, now - DAY),
    }
    counts["io_intervals"] += prune_io_series(engine, site, longer_seconds)
    revocations.settle(engine)
    with suppress(Timeout), scratch_folder(home, wait=False):
        pass  # Entering it deletes what a killed backup left.
    return _prune_models(home, site, before, keep_previous=days != 0) | counts


def _prune_models(home: Home, site: str, before: float, keep_previous: bool) -> dict[str, int]:
    """Each target's champion and latest contest stay whatever their age. So may the champion before it."""
    counts, kept_runs = {"versions": 0, "runs": 0}, set()
    with registry_of(home, site) as registry:
        for models in registry, registry.past:
            for target, aliases in models.aliases().items():
                kept = {aliases.get(CHAMPION), *(models.lineage(target)[-2:] if keep_previous else ())}
                kept_runs |= {run.id for run in registry.tracking.latest_contest(target)}
                for version in models.versions(target):
                    if version.number in kept or version.created >= before:
                        kept_runs.add(version.run_id)
                    else:
                        models.delete(version)
                        counts["versions"] += 1
    # No version needs these runs, so a training or a rollback need not wait while they go.
    with explained():
        for run in registry.tracking.begun_before(before):
            if run.id not in kept_runs:
                registry.tracking.delete(run.id)
                counts["runs"] += 1
    _purge(home, site, before)
    return counts


def _purge(home: Home, site: str, before: float) -> None:
    """Of runs that were deleted in the MLflow UI too. A remote server's are left to its own `mlflow gc`."""
    if home.settings.mlflow_url:
        return
    url = backend_url(home)
    run_ids = deleted_runs(url, EXPERIMENT_PREFIX + site, before)
    for run_id in run_ids:
        shutil.rmtree(home.path / "mlflow" / "artifacts" / site / run_id, ignore_errors=True)
    purge_runs(url, run_ids)
    purge_versions(url, site)


def remove_site(home: Home, site: str) -> None:
    """The site goes from the store last, so that a removal that was cut short can be run again."""
    with registry_of(home, site) as registry:
        registry.delete_all()
        _purge(home, site, time.time() + DAY)
        for folder in "cache", "sites":
            shutil.rmtree(home.path / folder / site, ignore_errors=True)
        sites.remove_site(open_database(home), site)
