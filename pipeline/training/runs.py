"""A replay as an MLflow run."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from jobcast.advice import LIMITS, outcome
from jobcast.features.history import History
from jobcast.jobs import Rows, cores
from jobcast.models.advising import advise
from jobcast.models.registry import descriptions
from jobcast.models.registry.tracking import NOTE, PREDICTIONS, Tracking, parquet_bytes
from jobcast.models.replay import Replay
from jobcast.reports.figures import png
from jobcast.reports.scores import against_actual
from jobcast.targets import RUNTIME, WAIT, Target


def log_replay(
    tracking: Tracking,
    replay: Replay,
    history: History,
    tags: Mapping[str, str],
    parameters: Mapping[str, Any],
    advice_risk: float,
    name_suffix: str = "",
) -> str:
    """The run is left RUNNING, for the caller to end."""
    names = {"site": tracking.site, "target": replay.target.name, "model": replay.model}
    scores = replay.scores | {
        "holdout_span_seconds": float(np.ptp(history.jobs.submit[replay.rows])),
        "holdout_longest_seconds": longest_seconds(history, replay.target, replay.rows),
        "fits": len(replay.fit_seconds),
        "fit_seconds": float(np.mean(replay.fit_seconds)),
        "replay_seconds": replay.seconds,
    }
    scores |= advice_scores(replay, history, advice_risk)
    plot = against_actual(replay.target, replay.actual, {replay.model: replay.prediction.estimate})
    files = {"against_actual.png": png(plot, dpi=90), PREDICTIONS: parquet_bytes(replay.table(history))}
    name = f"{replay.target.name}/{replay.model}{name_suffix}"
    note = {NOTE: descriptions.of_run(replay.model, replay.target, scores)}
    return tracking.log(
        name, names | note | dict(tags), names | dict(parameters), scores, files, replay.began
    )


def longest_seconds(history: History, target: Target, rows: Rows) -> float:
    """The longest runtime among `rows`, or for waits the longest wait."""
    return float(history.amounts(WAIT if target is WAIT else RUNTIME)[rows].max())


def advice_scores(replay: Replay, history: History, risk: float) -> dict[str, float]:
    """What the advice would have taken off the requests, and killed.

    Only memory is really freed. The time that a job does not use was never held.
    """
    if replay.target.name not in LIMITS:
        return {}
    node_seconds = history.amounts(RUNTIME) * np.fmax(history.jobs.nodes, 1)
    held = cores(history.table) if replay.target is RUNTIME else node_seconds
    weights = np.nan_to_num(held[replay.rows], nan=1) / 3600
    queries = history.queries(replay.rows, replay.lag_seconds)
    advice = advise(replay.target, replay.prediction, queries, history, risk)
    found = outcome(replay.actual, advice.requested, advice.limit, weights)
    if found is None:
        return {}
    return {
        "advice_risk": risk,
        "advice_jobs": found.jobs,
        "advice_requested": found.requested,
        "advice_freed": found.freed,
        "advice_killed_share": found.killed_share,
    }
