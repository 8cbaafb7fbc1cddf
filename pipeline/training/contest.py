"""Who competes for a site's targets, on which jobs, and one challenger's replay.

A challenger needs nothing but its arguments, so it can run on another machine.
"""

import hashlib
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from jobcast.features.history import History
from jobcast.jobs import ADDED_COLUMNS, Rows
from jobcast.models.contract import Model, RefitSchedule
from jobcast.models.families import BASELINES, FAMILIES, NETWORKS, family_named, load_model, obstacle
from jobcast.models.replay import Replay, replay, scored_rows
from jobcast.settings.training import TrainingSettings
from jobcast.targets import TARGETS, Target, lack, target_named

HOLDOUT_SHARE = 0.2
MIN_REFIT_JOBS = 100
# The networks are by far the slowest to fit, so the standard budget enters the paper's own, for its targets.
STANDARD_NETWORK_TARGETS = ("runtime", "read_bytes", "write_bytes", "cpu_class")


@dataclass(frozen=True)
class Contest:
    """`rows` are held out, and the models are refitted after `every` submissions, as they will be served."""

    target: str
    families: tuple[str, ...]
    rows: Rows
    every: int
    settings: TrainingSettings

    def refit_schedule(self, family: str) -> RefitSchedule:
        return RefitSchedule(
            self.every, min(family_named(family).refit_schedule.window, self.settings.fit_jobs)
        )


@dataclass(frozen=True)
class Entry:
    """A challenger's replay, and its model's files as the last fit left them."""

    replay: Replay
    options: Mapping[str, object]
    files: Mapping[str, bytes]

    def model(self) -> Model:
        with tempfile.TemporaryDirectory() as folder:
            for name, content in self.files.items():
                Path(folder, name).write_bytes(content)
            return load_model(Path(folder))


def new_model(family: str, target: Target, settings: TrainingSettings) -> Model:
    return family_named(family)(target, settings.seed, settings.options.get(family))


def enter(contest: Contest, family: str, history: History) -> Entry:
    model = new_model(family, TARGETS[contest.target], contest.settings)
    replayed = replay(
        model, history, contest.rows, contest.refit_schedule(family), contest.settings.ingest_lag_seconds
    )
    with tempfile.TemporaryDirectory() as folder:
        model.save(Path(folder))
        files = {path.name: path.read_bytes() for path in Path(folder).iterdir()}
    return Entry(replayed, model.options, files)


def plan_contests(
    history: History, settings: TrainingSettings, incumbents: Mapping[str, str]
) -> tuple[list[Contest], dict[str, str]]:
    """The contests, and for each target or family that is left out, why."""
    for family in (*(settings.models or ()), *settings.options):
        family_named(family)
    contests, left_out = [], {}
    for target in map(target_named, settings.targets or TARGETS):
        rows = scored_rows(history, target)
        if reason := lack(target, history.table) or (
            None if len(rows) else "is known only for the oldest jobs"
        ):
            left_out[target.name] = reason
            continue
        families = []
        for family in _wanted_families(target, settings, incumbents.get(target.name)):
            if not (reason := obstacle(family, target, history)):
                families.append(family)
            elif family in NETWORKS:
                left_out[family] = reason
        contests.append(
            Contest(target.name, tuple(families), *_holdout(history, target, rows, settings), settings)
        )
    entered = {family for contest in contests for family in contest.families}
    return contests, {name: reason for name, reason in left_out.items() if name not in entered}


def _wanted_families(target: Target, settings: TrainingSettings, incumbent: str | None) -> Sequence[str]:
    chosen = set(settings.models or FAMILIES)
    if settings.budget == "standard" and not settings.models:
        chosen -= set(NETWORKS) - ({"cnn2d"} if target.name in STANDARD_NETWORK_TARGETS else set())
    return [family for family in FAMILIES if family in {*BASELINES, *chosen, incumbent}]


def _holdout(history: History, target: Target, rows: Rows, settings: TrainingSettings) -> tuple[Rows, int]:
    count = min(settings.holdout_jobs, max(1, int(HOLDOUT_SHARE * len(history.finished(target)[0]))))
    rows = rows[-count:]
    hours = max(np.ptp(history.jobs.submit[rows]) / 3600, 1)
    by_the_clock = int((rows[-1] - rows[0] + 1) / hours * settings.retrain_hours)
    every = min(settings.retrain_every_jobs, max(by_the_clock, MIN_REFIT_JOBS))
    return rows[rows > rows[-1] - settings.max_fits * every], every


def narrowed(settings: TrainingSettings, **given: object) -> TrainingSettings:
    """The settings, with what a command's flags say instead."""
    return settings.model_copy(update={key: value for key, value in given.items() if value})


def fingerprint(history: History) -> str:
    """Equal for equal job tables, in whatever order they were ingested. An added column counts once it is used."""
    unused = [name for name in ADDED_COLUMNS if history.table[name].isna().all()]
    rows = pd.util.hash_pandas_object(history.table.drop(columns=unused), index=False).to_numpy()
    return hashlib.sha256(rows.tobytes()).hexdigest()[:16]


def frozen_replay(model: Model, contest: Contest, history: History, after: float) -> Replay | None:
    """A serving model's answers, with no refit, for the held-out jobs submitted after it was trained."""
    rows = contest.rows[history.jobs.submit[contest.rows] > after]
    if not len(rows):
        return None
    no_examples = replace(contest.refit_schedule(model.name), window=0)
    return replay(model, history, rows, no_examples, contest.settings.ingest_lag_seconds)
