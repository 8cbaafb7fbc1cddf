"""Scores what was served against what happened, and says whether a site needs training or attention."""

import time
from contextlib import suppress

import numpy as np
import pandas as pd

from jobcast.features.drift import LARGE_DRIFT, drift
from jobcast.features.history import History
from jobcast.home import Home
from jobcast.jobs import Floats, Mask, Rows, job_table
from jobcast.models.registry.ledger import Round, current_ledger
from jobcast.models.registry.locks import is_training
from jobcast.models.registry.tracking import Run, explained
from jobcast.models.registry.versions import Registry
from jobcast.models.wait_scores import LONG_WAIT_SECONDS, NEWLY_ELIGIBLE_SECONDS, wait_scores
from jobcast.pipeline.ingest.prometheus import SILENT_SECONDS
from jobcast.pipeline.slurm.soft.proof import why_stopped
from jobcast.pipeline.slurm.starts import start_scores
from jobcast.pipeline.training.leftovers import clear_up
from jobcast.scores import coverage_within_limit
from jobcast.settings.training import TrainingSettings
from jobcast.store.database import Database, DatabaseUnavailable, open_database
from jobcast.store.health import Health, save_health
from jobcast.store.io_series import last_measured
from jobcast.store.jobs import job_counts, jobs_by_id, load_jobs
from jobcast.store.live import served_since, start_estimates_since
from jobcast.targets import MIN_JOBS, RUNTIME, TARGETS, WAIT, Target
from jobcast.units import format_duration

LIVE_DAYS = 14
MOST_LIVE_JOBS = 20_000
DRIFT_JOBS = 100_000
MIN_LIVE_JOBS = 200
ACCURACY_DROP = 0.1
# A hook asks about a job just before the scheduler stamps it, and clocks differ a little.
_SUBMIT_SLACK_SECONDS = 300
_KEPT_SCORES = (
    "mean_accuracy",
    "accuracy",
    "p90_coverage",
    "long_wait_accuracy",
    "p90_coverage_longest_tenth",
)
_DRIFT_COLUMNS = (
    "job_id",
    "submit",
    "start",
    "end",
    "suspended_seconds",
    "user",
    "cpus",
    "requested_seconds",
)
_SCORED_COLUMNS = tuple(
    dict.fromkeys(
        [
            *_DRIFT_COLUMNS,
            "allocated_cpus",
            "gpus",
            "eligible",
            "state",
            *(target.column for target in TARGETS.values()),
        ]
    )
)


def check_health(home: Home, site: str) -> Health:
    """Also ends the MLflow runs of a training that was killed. Its cost does not grow with the store."""
    engine, settings, now = open_database(home), home.settings.site(site), time.time()
    counts, ledger = job_counts(engine, site), current_ledger(home, site)
    with explained():
        registry = Registry(home, site)
        champions = [version for version in map(registry.champion, registry.aliases()) if version]
        runs = {version.target: registry.tracking.run(version.run_id) for version in champions}
        last = ledger.last_round or _last_training(registry, list(runs.values()))
        clear_up(home, registry)
    held_out = {
        target: {name: run.scores[name] for name in _KEPT_SCORES if name in run.scores}
        for target, run in runs.items()
    }
    since, latest = now - LIVE_DAYS * 86_400, counts.latest_moment
    served = served_since(engine, site, since, MOST_LIVE_JOBS)
    live = live_scores(served, History(_jobs_of(served, engine, site)))
    estimates = start_estimates_since(engine, site, since, MOST_LIVE_JOBS)
    moved = drift(History(job_table(load_jobs(engine, site, columns=_DRIFT_COLUMNS, latest=DRIFT_JOBS))))
    changes = [
        f"{name} has drifted (index {index:.2f})" for name, index in moved.items() if index > LARGE_DRIFT
    ]
    changes += filter(
        None, (accuracy_fall(TARGETS[name], own, held_out.get(name, {})) for name, own in live.items())
    )
    warnings = [f"{change[0].upper()}{change[1:]}." for change in changes]
    if latest is not None and now - latest > 3600 * settings.stale_data_hours:
        warnings.append(
            f"The logs end {format_duration(now - latest)} ago. If the cluster is live, ingest has stalled."
        )
    warnings += series_warnings(home, site, latest, now)
    if not champions:
        warnings.append("There is no champion, so the service answers with its fallback.")
    warnings += [
        f"The training of {target} failed: {cause}. To try again now: jobcast train --site {site} --target {target}"
        for target, cause in ledger.failures().items()
    ]
    if stopped := why_stopped(home, site):
        warnings.append(stopped)
    retrain, only = _retraining_reason(counts.ran, last, changes, settings.training), None
    if retrain is None and ledger.owed:
        only = list(ledger.failures() if is_training(home, site) else ledger.owed) or None
        retrain = f"{', '.join(only)} did not finish training" if only else None
    found = Health(
        checked=now,
        jobs=counts.jobs,
        latest_moment=latest,
        champions={version.target: f"{version.family} v{version.number}" for version in champions},
        live=live,
        held_out=held_out,
        drift=moved,
        warnings=warnings,
        starts=start_scores(estimates, _jobs_of(estimates, engine, site)),
        retrain=retrain,
        retrain_targets=only,
        failed_targets=ledger.failures(),
        soft_limits_stopped=bool(stopped),
    )
    with suppress(DatabaseUnavailable):  # An ingest is writing. The next check saves what it finds.
        save_health(engine, site, found)
    return found


def series_warnings(home: Home, site: str, latest_job: float | None, now: float) -> list[str]:
    """A polled series is held to the clock. Files may come daily, so any other is held to the job log."""
    settings, end = home.settings.site(site), last_measured(open_database(home), site, now)
    polled = next((source for source in settings.ingest.sources if source.prometheus_url), None)
    if polled:
        allowed = SILENT_SECONDS + 3 * polled.step_seconds + settings.schedule.ingest_seconds
        if end is None or now - end > allowed:
            since = "yet" if end is None else f"for {format_duration(now - end)}"
            return [f"No traffic has come from Prometheus {since}. To see why, run: jobcast doctor"]
    elif end is not None and (lag := min(latest_job or end, now) - end) > 3600 * settings.stale_data_hours:
        return [f"The file system's measured traffic ends {format_duration(lag)} before the job log."]
    return []


def accuracy_fall(target: Target, live: dict[str, float], held_out: dict[str, float]) -> str | None:
    """A poll never sees the jobs that start at once, so only the long waits compare with the holdout's."""
    name, count, what = "accuracy" if target.is_class else "mean_accuracy", "jobs", target.name
    if target is WAIT:
        name, count, what = "long_wait_accuracy", "long_wait_jobs", "waits over an hour"
    if live[count] < MIN_LIVE_JOBS or live[name] >= held_out.get(name, 0) - ACCURACY_DROP:
        return None
    return f"the live accuracy of {what} is {100 * live[name]:.0f} %, down from {100 * held_out[name]:.0f} %"


def _jobs_of(rows: pd.DataFrame, engine: Database, site: str) -> pd.DataFrame:
    return job_table(jobs_by_id(engine, site, rows["job_id"].unique(), _SCORED_COLUMNS))


def live_scores(served: pd.DataFrame, history: History) -> dict[str, dict[str, float]]:
    jobs = pd.DataFrame({"job_id": history.table["job_id"], "row": np.arange(len(history))})
    found = {}
    for name, own in served.merge(jobs, on="job_id").groupby("target"):
        target = TARGETS[str(name)]
        counted = own[_counts(target, history, own["row"].to_numpy(), own["served_at"].to_numpy(dtype=float))]
        if len(counted):
            found[target.name] = _scores(target, history, counted)
    return found


def _counts(target: Target, history: History, rows: Rows, served_at: Floats) -> Mask:
    """Only a prediction that was made before its job ended counts; of a wait, as the job became eligible."""
    since, until = history.jobs.submit[rows], history.end[rows]
    if target is WAIT:
        since = history.eligible()[rows]
        until = np.minimum(history.start[rows], since + NEWLY_ELIGIBLE_SECONDS)
    timely = (since - _SUBMIT_SLACK_SECONDS <= served_at) & (served_at < until)
    return timely & np.isfinite(history.amounts(target)[rows])


def _scores(target: Target, history: History, served: pd.DataFrame) -> dict[str, float]:
    rows = served["row"].to_numpy()
    actual, estimate = target.truth(history.amounts(target)[rows]), served["estimate"].to_numpy(dtype=float)
    found = {"jobs": float(len(rows))}
    if target.is_class:
        return found | {"accuracy": float((actual == estimate).mean())}
    p90 = served["p90"].to_numpy(dtype=float)
    found["mean_accuracy"] = float(target.accuracy(actual, estimate).mean())
    found["p90_coverage"] = float((actual <= p90).mean())
    if target is RUNTIME:
        limits = history.jobs.requested_seconds[rows]
        found["p90_coverage_within_limit"] = coverage_within_limit(actual, p90, limits)
    if target is WAIT:
        found["long_wait_jobs"] = float((actual > LONG_WAIT_SECONDS).sum())
        found |= wait_scores(actual, estimate, p90)
    return found


def _last_training(registry: Registry, champions_runs: list[Run]) -> Round | None:
    """For a site that this home has not trained. Its champions may all have been promoted by hand."""
    runs = registry.tracking.runs(limit=1, purpose="contest", closes="yes") or champions_runs
    if not runs:
        return None
    latest = max(runs, key=lambda run: run.started)
    return Round(began=latest.started, finished_jobs=int(latest.tags.get("finished_jobs", 0)))


def _retraining_reason(
    finished: int, last: Round | None, changes: list[str], settings: TrainingSettings
) -> str | None:
    if last is None:
        return "it has never been trained" if finished >= MIN_JOBS else None
    # Counted, not dated: a backfilled or undone log changes the data too.
    new = abs(finished - last.finished_jobs)
    if new >= settings.retrain_every_jobs:
        return f"{new:,} more jobs have finished"
    if new and time.time() - last.began >= 3600 * settings.retrain_hours:
        return f"it was last trained {format_duration(time.time() - last.began)} ago"
    return changes[0] if changes and new >= MIN_LIVE_JOBS else None
