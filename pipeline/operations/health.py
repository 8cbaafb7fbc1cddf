"""Scores what was served against what happened, and says whether a site needs training or attention."""

import time

import numpy as np
import pandas as pd

from jobcast.features.drift import LARGE_DRIFT, drift
from jobcast.features.history import History
from jobcast.home import Home
from jobcast.jobs import latest_moment
from jobcast.models.registry.tracking import Run, explained
from jobcast.models.registry.versions import Registry
from jobcast.pipeline.slurm.starts import start_scores
from jobcast.scores import coverage_within_limit, relative_accuracy
from jobcast.settings.training import TrainingSettings
from jobcast.store.database import open_database
from jobcast.store.health import Health, save_health
from jobcast.store.jobs import load_jobs
from jobcast.store.served import load_served
from jobcast.targets import MIN_JOBS, RUNTIME, TARGETS
from jobcast.units import format_duration

LIVE_DAYS = 14
MIN_LIVE_JOBS = 200
ACCURACY_DROP = 0.1
# A hook asks about a job just before the scheduler stamps it, and clocks differ a little.
_SUBMIT_SLACK_SECONDS = 300
_KEPT_SCORES = ("mean_accuracy", "accuracy", "p90_coverage")


def check_health(home: Home, site: str, history: History | None = None) -> Health:
    engine, settings, now = open_database(home), home.settings.site(site), time.time()
    history = History(load_jobs(engine, site)) if history is None else history
    with explained():
        registry = Registry(home, site)
        champions = [version for version in map(registry.champion, registry.aliases()) if version]
        scores = {version.target: registry.tracking.scores(version.run_id) for version in champions}
        trained = registry.tracking.runs(limit=1, purpose="contest", closes="yes")
    held_out = {
        target: {name: own[name] for name in _KEPT_SCORES if name in own} for target, own in scores.items()
    }
    live = live_scores(load_served(engine, site, now - LIVE_DAYS * 86_400), history)
    moved, latest = drift(history), latest_moment(history.table) if len(history) else None
    changes = [
        f"{name} has drifted (index {index:.2f})" for name, index in moved.items() if index > LARGE_DRIFT
    ]
    for target, own in live.items():
        name = "accuracy" if TARGETS[target].is_class else "mean_accuracy"
        expected = held_out.get(target, {}).get(name, 0)
        if own["jobs"] >= MIN_LIVE_JOBS and own[name] < expected - ACCURACY_DROP:
            changes.append(
                f"the live accuracy of {target} is {100 * own[name]:.0f} %, down from {100 * expected:.0f} %"
            )
    warnings = [f"{change[0].upper()}{change[1:]}." for change in changes]
    if latest is not None and now - latest > 3600 * settings.stale_data_hours:
        warnings.append(
            f"The logs end {format_duration(now - latest)} ago. If the cluster is live, ingest has stalled."
        )
    if not champions:
        warnings.append("There is no champion, so the service answers with its fallback.")
    found = Health(
        checked=now,
        jobs=len(history),
        latest_moment=latest,
        champions={version.target: f"{version.family} v{version.number}" for version in champions},
        live=live,
        held_out=held_out,
        drift=moved,
        warnings=warnings,
        starts=start_scores(home, site, history.table),
        retrain=_retraining_reason(history, trained[0] if trained else None, changes, settings.training),
    )
    save_health(engine, site, found)
    return found


def live_scores(served: pd.DataFrame, history: History) -> dict[str, dict[str, float]]:
    """Only a prediction that was made before its job ended counts."""
    rows = history.finished(RUNTIME)[0]
    rows = rows[history.table["job_id"].isin(served["job_id"]).to_numpy()[rows]]
    ended = history.table.loc[rows, ["job_id", "submit", "end"]].assign(row=rows)
    pairs = served.merge(ended, on="job_id")
    timely = (pairs["submit"] - _SUBMIT_SLACK_SECONDS <= pairs["served_at"]) & (
        pairs["served_at"] < pairs["end"]
    )
    found = {}
    for name, own in pairs[timely].groupby("target"):
        target = TARGETS[str(name)]
        amounts = history.amounts(target)[own["row"].to_numpy()]
        known = np.isfinite(amounts)
        actual, estimate = target.truth(amounts[known]), own["estimate"].to_numpy(dtype=float)[known]
        if not len(actual):
            continue
        found[target.name] = {"jobs": float(len(actual))}
        if target.is_class:
            found[target.name]["accuracy"] = float((actual == estimate).mean())
        else:
            found[target.name]["mean_accuracy"] = float(relative_accuracy(actual, estimate).mean())
            p90 = own["p90"].to_numpy(dtype=float)[known]
            found[target.name]["p90_coverage"] = float((actual <= p90).mean())
            if target is RUNTIME:
                limits = history.jobs.requested_seconds[own["row"].to_numpy()[known]]
                found[target.name]["p90_coverage_within_limit"] = coverage_within_limit(actual, p90, limits)
    return found


def _retraining_reason(
    history: History, last: Run | None, changes: list[str], settings: TrainingSettings
) -> str | None:
    finished = len(history.finished(RUNTIME)[0])
    if last is None:
        return "it has never been trained" if finished >= MIN_JOBS else None
    # Counted, not dated: a backfilled or undone log changes the data too.
    new = abs(finished - int(last.tags["finished_jobs"]))
    if new >= settings.retrain_every_jobs:
        return f"{new:,} more jobs have finished"
    if new and time.time() - last.started >= 3600 * settings.retrain_hours:
        return f"it was last trained {format_duration(time.time() - last.started)} ago"
    return changes[0] if changes and new >= MIN_LIVE_JOBS else None
