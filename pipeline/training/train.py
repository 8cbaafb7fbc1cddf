"""Training: each target's contest in turn. One that fails does not stop the others."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field
from functools import partial
from typing import Any

from jobcast import progress
from jobcast.errors import JobcastError
from jobcast.home import Home
from jobcast.models.registry.ledger import Ledger, Round
from jobcast.models.registry.versions import Registry
from jobcast.pipeline.training.contest import Contest, Entry, enter, lack_of_data, narrowed, plan_contests
from jobcast.pipeline.training.data import fingerprint, past_sample, training_history
from jobcast.pipeline.training.judging import Decision, Judge
from jobcast.pipeline.training.leftovers import correct_past_outcomes, working_on
from jobcast.store.database import open_database
from jobcast.store.jobs import job_counts
from jobcast.targets import RUNTIME, TARGETS, WAIT
from jobcast.units import iso

Entrant = Callable[[Contest, str], Entry]
Step = Callable[[str, Callable[[], Decision]], Decision]

_CAUSE_CHARACTERS = 300


@dataclass(frozen=True)
class TrainingResult:
    """`failed` has the cause for each target whose training failed, and `warnings` what a holdout cannot show."""

    site: str
    jobs: int
    decisions: list[Decision]
    left_out: dict[str, str]
    failed: dict[str, str] = field(default_factory=dict)
    warnings: dict[str, str] = field(default_factory=dict)

    def to_json(self) -> dict[str, Any]:
        return asdict(self)


class TrainingError(JobcastError):
    """Some targets failed. The others have been trained, as `result` tells."""

    def __init__(self, result: TrainingResult) -> None:
        super().__init__(result)
        self.result = result

    def __repr__(self) -> str:
        return f"TrainingError({str(self)!r})"

    def __str__(self) -> str:
        failed = self.result.failed
        causes = " ".join(f"The training of {target} failed: {cause}." for target, cause in failed.items())
        flags = " ".join(f"--target {target}" for target in failed)
        return f"{causes} When the cause is mended, run: jobcast train --site {self.result.site} {flags}"


class Training:
    """One training of one site. With `until`, it knows nothing later and leaves the champions alone."""

    def __init__(self, home: Home, registry: Registry, until: float | None, **choices: object) -> None:
        site, own = registry.site, home.settings.site(registry.site)
        self.home, self.site, self.until = home, site, until
        counts = job_counts(open_database(home), site)
        self.history = training_history(home, site, until)
        self.jobs = counts.jobs if until is None else len(self.history)
        finished = counts.ran if until is None else len(self.history.finished(RUNTIME)[0])
        self.settings = narrowed(own.training, **choices)
        champions = map(registry.champion, registry.aliases() if until is None else ())
        incumbents = {version.target: version.family for version in champions if version}
        self.contests, self.left_out = plan_contests(
            self.history, self.settings, incumbents, own.history_jobs
        )
        self._outcomes: dict[str, Decision | str] = {}
        self._ledger = Ledger.load(home, site) if until is None else Ledger()
        self._take_on(Round(began=time.time(), finished_jobs=finished), is_round=not choices.get("targets"))
        if not self.contests and until is None:
            target, reason = next(iter(self.left_out.items()))
            raise JobcastError(f"{site} has too little data to train: {target} {reason}. Ingest more logs.")
        self._judge = Judge(home, registry, self.history, finished, until)

    def attempt(self, contest: Contest, entrant: Entrant, step: Step | None = None) -> Decision | str:
        """The target's decision, or why it failed.

        `entrant` gives a family's replay, wherever it has that computed. `step` runs the judging under a name.
        """
        when = "" if self.until is None else f" as of {iso(self.until)}"
        stage, steps = f"Training {TARGETS[contest.target].label}{when}", len(contest.families) + 1
        self._ledger.begin(contest.target)
        self._save_ledger()
        began, part, entries = time.time(), "", dict[str, Entry]()
        outcome: Decision | str
        try:
            for part in contest.families:
                progress.report(stage, len(entries), steps)
                entries[part] = entrant(contest, part)
            part, decide = "the gate", partial(self._judge.decide, contest, entries)
            outcome = step(f"{contest.target}/gate", decide) if step else decide()
        except Exception as error:  # Whatever it is, the other targets are trained all the same.
            outcome = f"{_cause(error)} (in {part})"
            with suppress(Exception):  # MLflow may be what failed.
                self._judge.record_failure(contest.target, outcome, began)
        self._ledger.end(contest.target, outcome if isinstance(outcome, str) else None)
        self._save_ledger()
        progress.report(stage, steps, steps)
        self._outcomes[contest.target] = outcome
        return outcome

    def result(self) -> TrainingResult:
        """Raises `TrainingError` if a target failed."""
        outcomes = {
            target: self._outcomes[target] for target in self._asked_order if target in self._outcomes
        }
        result = TrainingResult(
            self.site,
            self.jobs,
            [outcome for outcome in outcomes.values() if isinstance(outcome, Decision)],
            self.left_out,
            {target: outcome for target, outcome in outcomes.items() if isinstance(outcome, str)},
            {contest.target: contest.warning for contest in self.contests if contest.warning},
        )
        if result.failed:
            raise TrainingError(result)
        return result

    def _take_on(self, now: Round, is_round: bool) -> None:
        """Notes every target as owed before any is begun, so that a kill loses none."""
        ledger, planned = self._ledger, {contest.target: contest for contest in self.contests}
        self._asked_order = list(planned)
        ledger.note_kills()
        if planned and (is_round or ledger.last_round is None):
            ledger.last_round = now
        order = ledger.owe(planned, instead_of=list(ledger.owed if is_round else self.left_out))
        self.contests = [planned[target] for target in order]
        self._save_ledger()

    def _save_ledger(self) -> None:
        if self.until is None:
            self._ledger.save(self.home, self.site)


def _cause(error: Exception) -> str:
    said = str(error).strip().partition("\n")[0].rstrip(".")[:_CAUSE_CHARACTERS]
    return said if isinstance(error, JobcastError) else ": ".join(filter(None, [type(error).__name__, said]))


@contextmanager
def training_of(home: Home, site: str, until: float | None = None, **choices: object) -> Iterator[Training]:
    with working_on(home, site, "train") as registry:
        correct_past_outcomes(registry)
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
        for contest in training.contests:
            training.attempt(contest, partial(enter, history=training.history))
        return training.result()


def ensure_past_models(home: Home, site: str, until: float, targets: Sequence[str]) -> None:
    """Trains models on what was known at `until`, for those of `targets` that have none from that data.

    `wait` is passed over at a site that does not train it, or whose log had no waits to learn from.
    """
    sample, trained = past_sample(home, site, until), home.settings.site(site).training.targets or TARGETS
    if WAIT.name not in trained or lack_of_data(WAIT, sample):
        targets = [target for target in targets if target != WAIT.name]
    data, stored = fingerprint(sample), Registry(home, site).as_of(until)
    current = {target for target, (version, _) in stored.items() if version.fingerprint.startswith(data)}
    if missing := [target for target in targets if target not in current]:
        train_site(home, site, until, missing)


def champion_family(home: Home, site: str, target: str) -> str | None:
    champion = Registry(home, site).champion(target)
    return champion.family if champion else None
