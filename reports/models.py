"""A site's models as a page tells of them: what is served, how good it is, and what has gone wrong."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from markupsafe import Markup

from jobcast.features.drift import LARGE_DRIFT
from jobcast.models.families import baselines_of
from jobcast.models.waste.record import Record
from jobcast.reports.pages import render
from jobcast.reports.shell import Shell
from jobcast.store.health import Health
from jobcast.targets import TARGETS, Target

# The warnings are scored on this many of the latest jobs.
REPLAYED_JOBS = 20_000

_DRIFT_LABELS = {"runtime": "Runtime", "cpus": "CPUs asked for", "requested_seconds": "Time asked for"}


@dataclass(frozen=True)
class Pedigree:
    """What the registry knows of a served version. `scores` are by family, all on the same held-out jobs.

    `since` is when it was promoted, if that is known. It `is_held` if a person chose it.
    """

    trained: float
    since: float | None
    is_held: bool
    scores: Mapping[str, Mapping[str, float]] = field(default_factory=dict)


@dataclass(frozen=True)
class ServedModel:
    """The fallback has no `version`. `score` names the one that champions are chosen on."""

    target: Target
    family: str
    version: int | None
    score: str
    pedigree: Pedigree | None = None

    @property
    def label(self) -> str:
        return capitalised(self.target.label)

    @property
    def since(self) -> float | None:
        return (self.pedigree.since or self.pedigree.trained) if self.pedigree else None

    @property
    def is_baseline(self) -> bool:
        return self.family in baselines_of(self.target)

    def score_of(self, family: str, name: str | None = None) -> float | None:
        return self.pedigree.scores.get(family, {}).get(name or self.score) if self.pedigree else None

    @property
    def own(self) -> float | None:
        return self.score_of(self.family)

    @property
    def baselines(self) -> dict[str, float]:
        """The scores of the simple rules other than itself, the best first."""
        found = {name: self.score_of(name) for name in baselines_of(self.target) if name != self.family}
        known = {name: score for name, score in found.items() if score is not None}
        return dict(sorted(known.items(), key=lambda each: -each[1]))

    @property
    def lead(self) -> float | None:
        """Over the best of those."""
        return self.own - max(self.baselines.values()) if self.own is not None and self.baselines else None


def capitalised(text: str) -> str:
    return text[:1].upper() + text[1:]


def health_section(shell: Shell, health: Health | None, records: Sequence[Record] = ()) -> Markup:
    """Live accuracy, drift, and how often the warnings were right. It has numbers only."""
    drift = [
        {"label": _DRIFT_LABELS.get(name, name), "index": index, "is_large": index > LARGE_DRIFT}
        for name, index in (health.drift if health else {}).items()
    ]
    return render(
        "models_health.html",
        shell,
        health=health,
        live=_live_rows(health) if health else [],
        starts=[{"by": by, **scores} for by, scores in (health.starts if health else {}).items()],
        drift=drift,
        large_drift=LARGE_DRIFT,
        records=[_record_row(each) for each in records if each.wasted or each.warning.warned],
    )


def _live_rows(health: Health) -> list[dict[str, Any]]:
    rows = []
    for target in (each for each in TARGETS.values() if each.name in health.live):
        name, scores = "accuracy" if target.is_class else "mean_accuracy", health.live[target.name]
        then = health.held_out.get(target.name, {}).get(name)
        rows.append({**scores, "label": capitalised(target.label), "live": scores.get(name), "then": then})
    return rows


def _record_row(record: Record) -> dict[str, Any]:
    own = {"label": capitalised(record.label), "is_on": record.is_on, "wasted": record.wasted}
    return (
        own
        | vars(record.warning)
        | {"rule_precision": record.last_job.precision, "rule_recall": record.last_job.recall}
    )
