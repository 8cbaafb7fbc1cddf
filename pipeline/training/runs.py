"""A replay as an MLflow run."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from jobcast.advice import LIMITS, outcome
from jobcast.features.history import History
from jobcast.jobs import cores
from jobcast.models.registry.tracking import PREDICTIONS, Tracking, parquet_bytes
from jobcast.models.replay import Replay
from jobcast.reports.figures import png
from jobcast.reports.scores import against_actual
from jobcast.targets import RUNTIME


def log_replay(
    tracking: Tracking,
    replay: Replay,
    history: History,
    tags: Mapping[str, str],
    parameters: Mapping[str, Any],
    advice_risk: float,
    name_suffix: str = "",
) -> str:
    names = {"site": tracking.site, "target": replay.target.name, "model": replay.model}
    scores = replay.scores | {"fit_seconds": float(np.mean(replay.fit_seconds))}
    scores |= advice_scores(replay, history, advice_risk)
    plot = against_actual(replay.target, replay.actual, {replay.model: replay.prediction.estimate})
    files = {"against_actual.png": png(plot, dpi=90), PREDICTIONS: parquet_bytes(replay.table(history))}
    name = f"{replay.target.name}/{replay.model}{name_suffix}"
    return tracking.log(name, names | dict(tags), names | dict(parameters), scores, files)


def advice_scores(replay: Replay, history: History, risk: float) -> dict[str, float]:
    """What the advice would have freed, in core-hours of time limit or byte-hours of memory, and killed."""
    if (limit := LIMITS.get(replay.target.name)) is None:
        return {}
    requested = getattr(history.jobs, limit.column)[replay.rows]
    held = cores(history.table) if replay.target is RUNTIME else history.amounts(RUNTIME)
    weights = np.nan_to_num(held[replay.rows], nan=1) / 3600
    found = outcome(replay.actual, requested, limit.advise(replay.prediction, requested, risk), weights)
    if found is None:
        return {}
    return {
        "advice_risk": risk,
        "advice_requested": found.requested,
        "advice_freed": found.freed,
        "advice_killed_share": found.killed_share,
    }
