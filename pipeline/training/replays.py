"""Replays of a site's whole history: one model's, and PRIONN's comparisons."""

import time
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from jobcast.errors import JobcastError
from jobcast.features.history import History
from jobcast.features.scripts import EMBEDDINGS
from jobcast.home import Home
from jobcast.models.contract import RefitSchedule
from jobcast.models.families import baselines_of, family_named, obstacle
from jobcast.models.registry.tracking import NOTE
from jobcast.models.replay import Replay, replay
from jobcast.pipeline.training.contest import lack_of_data
from jobcast.pipeline.training.data import fingerprint
from jobcast.pipeline.training.leftovers import owner_tags, working_on
from jobcast.pipeline.training.runs import log_replay
from jobcast.reports.figures import png
from jobcast.reports.scores import accuracy_boxes, time_bars
from jobcast.store.database import open_database
from jobcast.store.jobs import load_jobs
from jobcast.targets import WAIT, Target, target_named

PAPER_MODELS = ("cnn2d", "cnn1d", "mlp", "rf")


class Replayer:
    """`every` and `window` replace a model's own refit schedule."""

    def __init__(
        self,
        home: Home,
        site: str,
        every: int | None = None,
        window: int | None = None,
        lag_seconds: float = 0,
    ) -> None:
        self.home, self.site, self.history = home, site, History(load_jobs(open_database(home), site))
        self._every, self._window, self._lag_seconds = every, window, lag_seconds
        self._settings = home.settings.site(site).training

    def refit_schedule(self, family: str) -> RefitSchedule:
        own = family_named(family).refit_schedule
        own = replace(own, every=self._every, growth=0) if self._every else own
        return replace(own, window=self._window or own.window)

    def replay(self, family: str, target: Target, options: Mapping[str, Any] | None = None) -> Replay:
        family_named(family)
        if reason := lack_of_data(target, self.history, least=1) or obstacle(family, target, self.history):
            raise JobcastError(f"{family} cannot predict {target.name} at {self.site}: it {reason}.")
        chosen = self._settings.options.get(family, {}) | dict(options or {})
        model = family_named(family)(target, self._settings.seed, chosen)
        stage = " ".join(["Replaying", family, *map(str, (options or {}).values())])
        return replay(model, self.history, None, self.refit_schedule(family), self._lag_seconds, stage)

    def beside_baselines(self, family: str, target: str, options: Mapping[str, Any]) -> dict[str, Replay]:
        own = self.replay(family, target_named(target), options)
        return {family: own} | {
            name: self.replay(name, own.target) for name in baselines_of(own.target) if name != family
        }

    def compare(self, target_name: str) -> tuple[dict[str, dict[str, float]], dict[str, bytes]]:
        """The paper's four embeddings and four models as MLflow runs. Returns their scores, and the plots."""
        target, began = target_named(target_name), time.time()
        if target is WAIT:
            raise JobcastError(
                "PRIONN's models do not predict waits. "
                f"To compare those that do, run: jobcast replay --site {self.site} --target wait"
            )
        entries = {f"cnn2d {name}": ("cnn2d", {"embedding": name}) for name in EMBEDDINGS}
        entries |= {f"{name} word2vec": (name, {"embedding": "word2vec"}) for name in ("cnn1d", "mlp")}
        entries |= {name: (name, {}) for name in ("rf", "last2")}
        replays = {
            label: self.replay(family, target, options) for label, (family, options) in entries.items()
        }
        models = {
            family: replays[f"{family} word2vec" if family != "rf" else family] for family in PAPER_MODELS
        }
        embeddings = {name: replays[f"cnn2d {name}"] for name in EMBEDDINGS}
        actual = replays["rf"].actual
        plots = {
            f"{name}.png": png(
                accuracy_boxes(
                    title, actual, {key: each.prediction.estimate for key, each in group.items()}, kind
                )
            )
            for name, kind, title, group in [
                ("embeddings", "embedding", f"cnn2d by embedding: {target.label}", embeddings),
                ("models", "model", f"By model: {target.label}", models),
            ]
        }
        times = {family: float(np.mean(each.fit_seconds)) for family, each in models.items()}
        plots["training_times.png"] = png(time_bars("Mean time of a retraining", times))
        tags = {"purpose": "comparison"} | owner_tags(self.home)
        data = {"data_fingerprint": fingerprint(self.history), "ingest_lag_seconds": self._lag_seconds}
        with working_on(self.home, self.site, "compare") as registry:
            run_ids, tracking, risk = [], registry.tracking, self.home.settings.site(self.site).advice_risk
            for label, (family, options) in entries.items():
                refit_schedule = self.refit_schedule(family)
                parameters = (
                    data
                    | options
                    | {"refit_every_jobs": refit_schedule.every, "fit_window_jobs": refit_schedule.window}
                )
                suffix = f"{label.removeprefix(family)} (comparison)"
                run_ids.append(
                    log_replay(tracking, replays[label], self.history, tags, parameters, risk, suffix)
                )
            note = {NOTE: "The plots of one `jobcast compare`. Its other runs have the same `training` tag."}
            last = tracking.log(f"{target.name}/comparison plots", tags | note, data, {}, plots, began)
            for run_id in run_ids:
                tracking.end(run_id, "FINISHED")
            tracking.end(last, "FINISHED", time.time() - began)
        scores = {
            label: each.scores | {"fit_seconds": float(np.mean(each.fit_seconds))}
            for label, each in replays.items()
        }
        return scores, plots
