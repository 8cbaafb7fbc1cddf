"""From a target's replays to its champion: log each as an MLflow run, and promote what the gate lets through."""

import time
import uuid
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from jobcast.errors import JobcastError
from jobcast.features.history import History
from jobcast.home import Home
from jobcast.jobs import latest_moment
from jobcast.models.gate import Gate, Verdict
from jobcast.models.registry.locks import turn
from jobcast.models.registry.versions import Registry, Version, past_alias
from jobcast.pipeline.training.checks import tested_model
from jobcast.pipeline.training.contest import Contest, Entry, enter, frozen_replay
from jobcast.pipeline.training.data import fingerprint, past_sample
from jobcast.pipeline.training.leftovers import PAST_OUTCOME, drop_abandoned, end_unfinished, owner_tags
from jobcast.pipeline.training.runs import log_replay
from jobcast.targets import TARGETS, WAIT
from jobcast.units import iso


@dataclass(frozen=True)
class Decision:
    """`family` and `version` are what is served after it; `scores` are each challenger's."""

    target: str
    family: str | None
    version: int | None
    promoted: bool
    reason: str
    score: str
    scores: dict[str, dict[str, float]]


class Judge:
    """Decides the contests of one training. With `until`, it leaves the champions alone."""

    def __init__(
        self, home: Home, registry: Registry, history: History, finished_jobs: int, until: float | None = None
    ) -> None:
        self._home, self._site, self._history, self._until = home, registry.site, history, until
        self._registry, self._tracking = registry if until is None else registry.past, registry.tracking
        self._fingerprint = fingerprint(history if until is None else past_sample(home, self._site, until))
        self._tags = owner_tags(home) | {"finished_jobs": str(finished_jobs)}
        self._tags |= {"purpose": "contest"} if until is None else {"purpose": "past", "as_of": iso(until)}
        self._suffix = "" if until is None else f" as of {iso(until)}"

    def decide(self, contest: Contest, entries: Mapping[str, Entry]) -> Decision:
        target, champion = TARGETS[contest.target], self._registry.champion(contest.target)
        score = contest.settings.score_of(target.is_class)
        run_ids = {family: self._log(contest, entry) for family, entry in entries.items()}
        gate = Gate({family: entry.replay for family, entry in entries.items()}, self._history, score)
        verdict = self._verdict(gate, contest, entries, champion)
        began, chosen = time.time(), None
        if verdict.family:
            chosen = self._register(contest, entries[verdict.family], run_ids[verdict.family], verdict.reason)
        last_fit_seconds = {verdict.family: time.time() - began}
        with turn(self._home, self._site, "swap"):
            refusal = chosen and self._put_in_place(chosen, champion)
            drop_abandoned(self._registry, target.name, chosen)
            promoted = None if refusal else chosen
            serving = promoted or self._registry.champion(target.name)
        reason = f"{refusal}: {verdict.reason}" if refusal else verdict.reason
        won, lost = ("promoted", "not promoted") if self._until is None else (PAST_OUTCOME, "not used")
        for family, run_id in run_ids.items():
            outcome = won if promoted and family == promoted.family else lost
            self._tracking.end(
                run_id, "FINISHED", last_fit_seconds.get(family, 0), outcome=outcome, decision=reason
            )
        # Written last, on one run: a training that was killed before this is never shown as the latest.
        self._tracking.tag(run_id, closes="yes")
        scores = {family: entry.replay.scores for family, entry in entries.items()}
        served = (serving.family, serving.number) if serving else (None, None)
        return Decision(target.name, served[0], served[1], promoted is not None, reason, score, scores)

    def promote_by_hand(self, contest: Contest, family: str) -> Version:
        entry, reason = enter(contest, family, self._history), "chosen by hand"
        run_id, began = self._log(contest, entry, purpose="by hand"), time.time()
        version = self._register(contest, entry, run_id, reason)
        with turn(self._home, self._site, "swap"):
            self._registry.promote(version, hold=True)
        self._tracking.end(run_id, "FINISHED", time.time() - began, outcome="promoted", decision=reason)
        return version

    def record_failure(self, target: str, cause: str, began: float) -> None:
        """Ends the runs that the attempt left open. If it made none, a run of its own shows the failure."""
        runs = [run for run in self._tracking.running() if run.tags.get("training") == self._tags["training"]]
        for run in runs:
            end_unfinished(self._home, self._registry, run, "FAILED", cause)
        if not runs:
            tags = self._tags | {"site": self._site, "target": target}
            run_id = self._tracking.log(f"{target}/failed{self._suffix}", tags, {}, {}, {}, began)
            self._tracking.end(run_id, "FAILED", time.time() - began, outcome="failed", failure=cause)

    def _put_in_place(self, version: Version, judged_against: Version | None) -> str | None:
        """Returns why not, if it is not. A person may have swapped the champion since the contest was judged."""
        if self._until is not None:
            self._registry.set_alias(version, past_alias(self._until))
            return None
        if self._registry.is_held(version.target):
            return f"version {version.number} is not promoted, because the champion was chosen by hand"
        champion = self._registry.champion(version.target)
        if (champion and champion.number) != (judged_against and judged_against.number):
            return (
                f"version {version.number} is not promoted, because the champion changed during the training"
            )
        self._registry.promote(version)
        return None

    def _register(self, contest: Contest, entry: Entry, run_id: str, reason: str) -> Version:
        """Brings a challenger up to date and registers it, if it answers after loading from the registry."""
        recipe, registry, history = self._data_and_options(contest, entry), self._registry, self._history
        # A training that was killed, or held back, may have registered this very model already.
        for version in registry.versions(contest.target):
            if version.fingerprint == recipe and self._until is None:
                with suppress(JobcastError):
                    tested_model(registry, version, history)
                    return version
        model, lag = entry.model(), contest.settings.ingest_lag_seconds
        window = contest.refit_schedule(model.name).window
        # After one mistaken start in the future, every job in the queue would seem to have waited until then.
        before = time.time() if model.target is WAIT else np.inf
        model.fit(history.examples(model.target, before, window, lag), history)
        with turn(self._home, self._site, "swap"):
            version = registry.register(model, run_id, latest_moment(history.table), recipe, reason)
        try:
            tested_model(registry, version, history)
        except JobcastError:
            registry.delete(version)
            raise
        return version

    def _verdict(
        self, gate: Gate, contest: Contest, entries: Mapping[str, Entry], champion: Version | None
    ) -> Verdict:
        verdict = gate.choose(champion.family if champion else None)
        if champion is None or verdict.family is None:
            return verdict
        try:
            serving = tested_model(self._registry, champion, self._history)
        except JobcastError:
            return Verdict(verdict.family, f"{verdict.reason}; the champion cannot be loaded")
        if champion.fingerprint == self._data_and_options(contest, entries[verdict.family]):
            return Verdict(None, f"nothing has changed since version {champion.number}: {champion.reason}")
        unseen = frozen_replay(serving, contest, self._history, champion.known_until)
        shortfall = unseen and gate.falls_short(verdict.family, unseen)
        return Verdict(None, shortfall) if shortfall else verdict

    def _data_and_options(self, contest: Contest, entry: Entry) -> str:
        settings = contest.settings
        recipe = (
            entry.replay.model,
            entry.options,
            settings.seed,
            settings.fit_jobs,
            settings.ingest_lag_seconds,
        )
        return f"{self._fingerprint}-{uuid.uuid5(uuid.NAMESPACE_OID, repr(recipe)).hex[:8]}"

    def _log(self, contest: Contest, entry: Entry, **tags: str) -> str:
        schedule = contest.refit_schedule(entry.replay.model)
        parameters = {
            **entry.options,
            "seed": contest.settings.seed,
            "data_fingerprint": self._fingerprint,
            "data_jobs": len(self._history),
            "history_jobs": contest.history_jobs,
            "refit_every_jobs": schedule.every,
            "fit_window_jobs": schedule.window,
            "ingest_lag_seconds": contest.settings.ingest_lag_seconds,
        }
        risk = self._home.settings.site(self._site).advice_risk
        return log_replay(
            self._tracking, entry.replay, self._history, self._tags | tags, parameters, risk, self._suffix
        )
