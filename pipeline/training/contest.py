"""Who competes for a site's targets, on which jobs, and one challenger's replay.

A challenger needs nothing but its arguments, so it can run on another machine.
"""

import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from jobcast.features.history import History
from jobcast.jobs import Rows
from jobcast.models.contract import Model, RefitSchedule
from jobcast.models.families import NETWORKS, baselines_of, families_of, family_named, load_model, obstacle
from jobcast.models.replay import Replay, replay, scored_rows
from jobcast.models.wait_data import doubt_about_waits, lack_of_waits
from jobcast.pipeline.training.data import as_served
from jobcast.pipeline.training.holdout import choose_holdout
from jobcast.settings import SiteSettings
from jobcast.settings.training import TrainingSettings
from jobcast.targets import MIN_JOBS, TARGETS, WAIT, Target, lack, target_named

# The networks are by far the slowest to fit, so the standard budget enters the paper's own, for its targets.
STANDARD_NETWORK_TARGETS = ("runtime", "read_bytes", "write_bytes", "cpu_class")


@dataclass(frozen=True)
class Contest:
    """`rows` are held out, and the models are refitted after `every` submissions, as they will be served.

    The service keeps `history_jobs` jobs.
    """

    target: str
    families: tuple[str, ...]
    rows: Rows
    every: int
    settings: TrainingSettings
    history_jobs: int
    warning: str | None = None

    def refit_schedule(self, family: str) -> RefitSchedule:
        kind, every = family_named(family), self.every
        if kind.searches_history:
            # Its fits cost the most and age the least.
            every = max(every, int(self.rows[-1] - self.rows[0]) // self.settings.max_fits + 1)
        return RefitSchedule(every, min(kind.refit_schedule.window, self.settings.fit_jobs))

    def replay(self, model: Model, history: History, rows: Rows, schedule: RefitSchedule) -> Replay:
        recall = as_served(history, self.history_jobs, self.every) if model.searches_history else None
        return replay(model, history, rows, schedule, self.settings.ingest_lag_seconds, recall=recall)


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
    replayed = contest.replay(model, history, contest.rows, contest.refit_schedule(family))
    with tempfile.TemporaryDirectory() as folder:
        model.save(Path(folder))
        files = {path.name: path.read_bytes() for path in Path(folder).iterdir()}
    return Entry(replayed, model.options, files)


def plan_contests(
    history: History,
    settings: TrainingSettings,
    incumbents: Mapping[str, str],
    history_jobs: int = SiteSettings().history_jobs,
) -> tuple[list[Contest], dict[str, str]]:
    """The contests, and for each target or family that is left out, why."""
    for family in (*(settings.models or ()), *settings.options):
        family_named(family)
    contests, left_out = [], {}
    for target in map(target_named, dict.fromkeys(settings.targets or TARGETS)):
        rows = scored_rows(history, target)
        if reason := lack_of_data(target, history) or (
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
        held = choose_holdout(history, target, rows, settings)
        warning = (doubt_about_waits(history.table) if target is WAIT else None) or held.warning
        contests.append(
            Contest(target.name, tuple(families), held.rows, held.every, settings, history_jobs, warning)
        )
    entered = {family for contest in contests for family in contest.families}
    return contests, {name: reason for name, reason in left_out.items() if name not in entered}


def lack_of_data(target: Target, history: History, least: int = MIN_JOBS) -> str | None:
    reason = lack(target, history.table, least)
    if reason and target.name == "gpu" and np.isfinite(history.column("gpu_peak_share")).any():
        return f"{reason} (Slurm's gres/gpuutil is only a peak; jobstats records the mean)"
    return reason or (lack_of_waits(history.table) if target is WAIT else None)


def _wanted_families(target: Target, settings: TrainingSettings, incumbent: str | None) -> Sequence[str]:
    """A list of `models` that names no family of waits says nothing about them."""
    own = families_of(target)
    chosen = set(settings.models or own)
    if target is WAIT and chosen.isdisjoint(own):
        chosen = set(own)
    if settings.budget == "standard" and not settings.models:
        chosen -= set(NETWORKS) - ({"cnn2d"} if target.name in STANDARD_NETWORK_TARGETS else set())
    return [family for family in own if family in {*baselines_of(target), *chosen, incumbent}]


def narrowed(settings: TrainingSettings, **given: Any) -> TrainingSettings:
    """The settings, with what a command's flags say instead. Its `models` hold for waits too."""
    chosen = {key: value for key, value in given.items() if value}
    if "models" in chosen:
        chosen["models"] = [*chosen["models"], *baselines_of(WAIT)]
    return settings.model_copy(update=chosen)


def frozen_replay(model: Model, contest: Contest, history: History, after: float) -> Replay | None:
    """A serving model's answers, with no refit, for the held-out jobs submitted after it was trained."""
    rows = contest.rows[history.jobs.submit[contest.rows] > after]
    if not len(rows):
        return None
    no_examples = replace(contest.refit_schedule(model.name), window=0)
    return contest.replay(model, history, rows, no_examples)
