"""Training: replay the challengers, log each as an MLflow run, and promote what the gate lets through."""

import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass
from functools import partial
from typing import Any

import numpy as np
from filelock import FileLock

from jobcast import progress
from jobcast.errors import JobcastError
from jobcast.features.history import History
from jobcast.home import Home
from jobcast.jobs import as_it_stood, latest_moment
from jobcast.models.contract import Model, check_answers
from jobcast.models.gate import Gate, Verdict
from jobcast.models.registry.tracking import explained
from jobcast.models.registry.versions import Registry, Version, past_alias
from jobcast.pipeline.training.contest import (
    Contest,
    Entry,
    enter,
    fingerprint,
    frozen_replay,
    narrowed,
    plan_contests,
)
from jobcast.pipeline.training.runs import log_replay
from jobcast.store.database import open_database
from jobcast.store.jobs import load_jobs
from jobcast.store.sites import site_info
from jobcast.targets import RUNTIME, TARGETS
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


@dataclass(frozen=True)
class TrainingResult:
    site: str
    jobs: int
    decisions: list[Decision]
    left_out: dict[str, str]

    def to_json(self) -> dict[str, Any]:
        return asdict(self)


class Training:
    """One training of one site. With `until`, it knows nothing later and leaves the champions alone."""

    def __init__(self, home: Home, registry: Registry, until: float | None, **choices: object) -> None:
        site = registry.site
        jobs = load_jobs(open_database(home), site)
        self.home, self.site, self.until = home, site, until
        self.history = History(jobs if until is None else as_it_stood(jobs, until))
        self.registry = registry
        self.settings = narrowed(home.settings.site(site).training, **choices)
        champions = map(self.registry.champion, self.registry.aliases() if until is None else ())
        self._champions = {version.target: version for version in champions if version}
        incumbents = {target: version.family for target, version in self._champions.items()}
        self.contests, self.left_out = plan_contests(self.history, self.settings, incumbents)
        self._fingerprint = fingerprint(self.history)
        self._id = uuid.uuid4().hex[:12]

    def run(self, entry: Callable[[Contest, str], Entry]) -> TrainingResult:
        """`entry` gives a family's replay in a contest, wherever it has that computed."""
        if not self.contests and self.until is None:
            target, reason = next(iter(self.left_out.items()))
            raise JobcastError(
                f"{self.site} has too little data to train: {target} {reason}. Ingest more logs."
            )
        decisions = []
        for contest in self.contests:
            when = "" if self.until is None else f" as of {iso(self.until)}"
            stage, steps = f"Training {TARGETS[contest.target].label}{when}", len(contest.families) + 1
            entries: dict[str, Entry] = {}
            for family in contest.families:
                progress.report(stage, len(entries), steps)
                entries[family] = entry(contest, family)
            decisions.append(self._decide(contest, entries))
            progress.report(stage, steps, steps)
        return TrainingResult(self.site, len(self.history), decisions, self.left_out)

    def _decide(self, contest: Contest, entries: Mapping[str, Entry]) -> Decision:
        target, champion = TARGETS[contest.target], self._champions.get(contest.target)
        score = self.settings.score_of(target.is_class)
        run_ids = {family: self._log(contest, entry) for family, entry in entries.items()}
        gate = Gate({family: entry.replay for family, entry in entries.items()}, self.history, score)
        verdict = self._verdict(gate, contest, entries, champion)
        promoted = None
        if verdict.family:
            try:
                promoted = self._register(
                    contest, entries[verdict.family], run_ids[verdict.family], verdict.reason
                )
            except JobcastError as error:
                verdict = Verdict(None, str(error))
        if promoted and self.until is not None:
            self.registry.set_alias(promoted, past_alias(self.until))
        elif promoted and self.registry.is_held(target.name):
            held = f"version {promoted.number} is not promoted, because the champion was chosen by hand"
            promoted, verdict = None, Verdict(None, f"{held}: {verdict.reason}")
        elif promoted:
            self.registry.promote(promoted)
        serving = promoted or champion
        for family, run_id in run_ids.items():
            outcome = "promoted" if promoted and family == promoted.family else "not promoted"
            self.registry.tracking.tag(run_id, outcome=outcome, decision=verdict.reason)
        # Written last, on one run: a training that was killed before this is never shown as the latest.
        self.registry.tracking.tag(run_id, closes="yes")
        scores = {family: entry.replay.scores for family, entry in entries.items()}
        served = (serving.family, serving.number) if serving else (None, None)
        return Decision(
            target.name, served[0], served[1], promoted is not None, verdict.reason, score, scores
        )

    def _register(self, contest: Contest, entry: Entry, run_id: str, reason: str) -> Version:
        """Brings a challenger up to date and registers it, if it answers after loading from the registry."""
        recipe = self._data_and_options(entry)
        # A training that was killed, or held back, may have registered this very model already.
        for version in self.registry.versions(contest.target):
            if version.fingerprint == recipe and self.until is None:
                with suppress(JobcastError):
                    tested_model(self.registry, version, self.history)
                    return version
        model, lag = entry.model(), self.settings.ingest_lag_seconds
        window = contest.refit_schedule(model.name).window
        model.fit(self.history.examples(model.target, np.inf, window, lag), self.history)
        known_until = latest_moment(self.history.table)
        version = self.registry.register(model, run_id, known_until, recipe, reason)
        try:
            tested_model(self.registry, version, self.history)
        except JobcastError:
            self.registry.delete(version)
            raise
        return version

    def _verdict(
        self, gate: Gate, contest: Contest, entries: Mapping[str, Entry], champion: Version | None
    ) -> Verdict:
        verdict = gate.choose(champion.family if champion else None)
        if champion is None or verdict.family is None:
            return verdict
        try:
            serving = tested_model(self.registry, champion, self.history)
        except JobcastError:
            return Verdict(verdict.family, f"{verdict.reason}; the champion cannot be loaded")
        if champion.fingerprint == self._data_and_options(entries[verdict.family]):
            return Verdict(None, f"nothing has changed since version {champion.number}: {champion.reason}")
        unseen = frozen_replay(serving, contest, self.history, champion.known_until)
        shortfall = unseen and gate.falls_short(verdict.family, unseen)
        return Verdict(None, shortfall) if shortfall else verdict

    def _data_and_options(self, entry: Entry) -> str:
        settings = self.settings
        recipe = (
            entry.replay.model,
            entry.options,
            settings.seed,
            settings.fit_jobs,
            settings.ingest_lag_seconds,
        )
        return f"{self._fingerprint}-{uuid.uuid5(uuid.NAMESPACE_OID, repr(recipe)).hex[:8]}"

    def _log(self, contest: Contest, entry: Entry, purpose: str | None = None) -> str:
        past = {} if self.until is None else {"as_of": iso(self.until)}
        tags = past | {"purpose": purpose or ("past" if past else "contest"), "training": self._id}
        tags["finished_jobs"] = str(len(self.history.finished(RUNTIME)[0]))
        parameters = {
            **entry.options,
            "seed": self.settings.seed,
            "data_fingerprint": self._fingerprint,
            "data_jobs": len(self.history),
            "refit_every_jobs": contest.every,
            "fit_window_jobs": contest.refit_schedule(entry.replay.model).window,
            "ingest_lag_seconds": self.settings.ingest_lag_seconds,
        }
        suffix = f" as of {past['as_of']}" if past else ""
        risk = self.home.settings.site(self.site).advice_risk
        return log_replay(self.registry.tracking, entry.replay, self.history, tags, parameters, risk, suffix)

    def register_by_hand(self, contest: Contest, family: str) -> Version:
        entry = enter(contest, family, self.history)
        return self._register(contest, entry, self._log(contest, entry, "by hand"), "chosen by hand")


def tested_model(registry: Registry, version: Version, history: History) -> Model:
    """A version, loaded from the registry, once it has answered a test request."""
    try:
        model = registry.load(version)
        check_answers(model, history)
    except Exception as error:  # Whatever is wrong with it, it must not be served.
        raise JobcastError(
            f"version {version.number} ({version.family}) fails a test request: {error!r}"
        ) from error
    return model


@contextmanager
def registry_of(home: Home, site: str) -> Iterator[Registry]:
    """For changing a site's models, which one process does at a time."""
    site_info(open_database(home), site)
    with FileLock(home.folder("locks") / f"train-{site}.lock"), explained():
        yield Registry(home, site)


@contextmanager
def training_of(home: Home, site: str, until: float | None = None, **choices: object) -> Iterator[Training]:
    with registry_of(home, site) as registry:
        yield Training(home, registry, until, **choices)


def train_site(
    home: Home,
    site: str,
    until: float | None = None,
    targets: Sequence[str] | None = None,
    models: Sequence[str] | None = None,
) -> TrainingResult:
    """The whole training in this process. The flow takes the same steps as tasks."""
    with training_of(home, site, until, targets=targets, models=models) as training:
        return training.run(partial(enter, history=training.history))


def ensure_past_models(home: Home, site: str, until: float, targets: Sequence[str]) -> None:
    """Trains models on what was known at `until`, for those of `targets` that have none from that data."""
    registry = Registry(home, site)
    data = fingerprint(History(as_it_stood(load_jobs(open_database(home), site), until)))
    numbers = {target: aliases.get(past_alias(until)) for target, aliases in registry.aliases().items()}
    current = {
        target
        for target, number in numbers.items()
        if number and registry.version(target, number).fingerprint.startswith(data)
    }
    if missing := [target for target in targets if target not in current]:
        train_site(home, site, until, missing)


def champion_family(home: Home, site: str, target: str) -> str | None:
    champion = Registry(home, site).champion(target)
    return champion.family if champion else None
