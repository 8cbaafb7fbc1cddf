"""Forgetting: what has grown old, a user, or a whole site."""

import shutil
import time

from jobcast.home import Home
from jobcast.models.registry.versions import CHAMPION
from jobcast.pipeline.training.train import registry_of
from jobcast.store import jobs, sites
from jobcast.store.database import open_database
from jobcast.store.forecasts import forget_user, prune_forecasts
from jobcast.store.served import forget_served, prune_served


def prune(home: Home, site: str, days: float | None = None) -> dict[str, int]:
    """Deletes runs, versions, served predictions and forecasts older than `days`. Jobs are never pruned.

    Each champion and each target's latest contest stay whatever their age. So does the champion before, for a
    rollback, unless `days` is 0.
    """
    before = time.time() - 86_400 * (home.settings.site(site).retention_days if days is None else days)
    counts = {"versions": 0, "runs": 0}
    with registry_of(home, site) as registry:
        kept_runs = set()
        for target, aliases in registry.aliases().items():
            kept = {aliases.get(CHAMPION), *(registry.lineage(target)[-2:] if days != 0 else ())}
            kept_runs |= {run.id for run in registry.tracking.latest_contest(target)}
            for version in registry.versions(target):
                if version.number in kept or version.created >= before:
                    kept_runs.add(version.run_id)
                else:
                    registry.delete(version)
                    counts["versions"] += 1
        for run in registry.tracking.runs():
            if run.started < before and run.id not in kept_runs:
                registry.tracking.delete(run.id)
                counts["runs"] += 1
    engine = open_database(home)
    return counts | {
        "predictions": prune_served(engine, site, before),
        "forecasts": prune_forecasts(engine, site, before),
    }


def erase_user(home: Home, site: str, user: str) -> int:
    """Returns how many jobs went. Models trained before may still hold the name, until replaced and pruned."""
    engine = open_database(home)
    table = jobs.load_jobs(engine, site)
    forget_served(engine, site, table.loc[table["user"] == user, "job_id"].tolist())
    forget_user(engine, site, user)
    erased = jobs.erase_user(engine, site, user)
    (home.path / "cache" / site / "jobs.parquet").unlink(missing_ok=True)
    return erased


def remove_site(home: Home, site: str) -> None:
    """The site goes from the store last, so that a removal that was cut short can be run again."""
    with registry_of(home, site) as registry:
        registry.delete_all()
        for folder in "cache", "sites":
            shutil.rmtree(home.path / folder / site, ignore_errors=True)
        sites.remove_site(open_database(home), site)
