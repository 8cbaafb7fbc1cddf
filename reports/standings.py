"""A target's latest contest, and the report's charts of it."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from markupsafe import Markup

from jobcast.jobs import Floats
from jobcast.models.families import baselines_of
from jobcast.models.scores import confusion_matrix
from jobcast.models.wait_scores import LONG_WAIT_SECONDS
from jobcast.reports import charts
from jobcast.reports.scales import round_amounts, with_unit
from jobcast.scores import relative_accuracy
from jobcast.targets import CLASSES, RUNTIME, WAIT, Target

_BINS = 36


@dataclass(frozen=True)
class Standings:
    """A target's latest contest: by family, the scores, and the predictions for the held-out jobs."""

    target: Target
    score: str
    champion: str
    version: int
    decision: str
    scores: dict[str, dict[str, float]]
    predictions: dict[str, pd.DataFrame]

    @property
    def own(self) -> dict[str, float]:
        return self.scores.get(self.champion, {})

    @property
    def rows(self) -> list[dict[str, Any]]:
        return [{"family": family} | scores for family, scores in self.scores.items()]

    @property
    def summary(self) -> dict[str, Any]:
        """A row of the table of all targets."""
        return {
            "target": self.target.label,
            "served": f"{self.champion}, version {self.version}",
            "score": self.score.replace("_", " "),
            "jobs": self.scores[self.best_baseline]["jobs"],
            "own": self.own.get(self.score),
        } | {family: self.scores[family].get(self.score) for family in self.baselines}

    @property
    def long_waits(self) -> int:
        return int((self.predictions[self.best_baseline]["actual"] > LONG_WAIT_SECONDS).sum())

    @property
    def baselines(self) -> tuple[str, ...]:
        return baselines_of(self.target)

    @property
    def best_baseline(self) -> str:
        return max(self.baselines, key=lambda family: self.scores[family][self.score])


def contest_charts(standings: Standings, has_requests: bool) -> list[Markup]:
    """The champion's predictions against the outcomes, beside those of its most telling rival."""
    target, champion = standings.target, standings.champion
    actual = standings.predictions[champion]["actual"].to_numpy(dtype=float)
    estimates = {
        family: table["predicted"].to_numpy(dtype=float) for family, table in standings.predictions.items()
    }
    are_requests = target is RUNTIME and has_requests
    rival = "request" if are_requests else standings.best_baseline
    if target is WAIT:  # The chart of `no_wait` is one flat line.
        rival = "last_wait"
    panels = {"What users requested" if are_requests else f"What {rival} predicted": estimates[rival]}
    if champion != rival:
        panels[f"What {champion} predicted"] = estimates[champion]
    if target.is_class:
        return [_confusion(title, target, actual, estimate) for title, estimate in panels.items()]
    drawn = _heat_maps(target, actual, panels)
    if target is RUNTIME:
        scores = {family: relative_accuracy(actual, estimate) for family, estimate in estimates.items()}
        drawn.append(
            charts.boxes("Each job's accuracy", scores, charts.SHARE.but(limits=(0, 1)), heading="Model")
        )
    return drawn


def _heat_maps(target: Target, actual: Floats, panels: dict[str, Floats]) -> list[Markup]:
    truth, *guesses = logs = [target.to_log(amounts) for amounts in (actual, *panels.values())]
    edges = np.linspace(min(map(np.min, logs)) - 0.2, max(map(np.max, logs)) + 0.2, _BINS + 1)
    axis = charts.Axis(
        lambda place: target.format(max(float(target.from_log(np.array([place]))[0]), 0)),
        ticks=target.to_log(round_amounts(target, edges[0], edges[-1])).tolist(),
    )
    x_axis, y_axis = (axis.but(title=side) for side in (f"actual {target.label}", "predicted"))
    return [
        charts.heat_map(title, np.histogram2d(guess, truth, (edges, edges))[0], edges, x_axis, y_axis)
        for title, guess in zip(panels, guesses, strict=True)
    ]


def _confusion(title: str, target: Target, actual: Floats, estimate: Floats) -> Markup:
    counts = confusion_matrix(actual, estimate)
    series = [
        charts.Series(f"class {number}: {target.format_class(number)}", counts[:, place])
        for place, number in enumerate(CLASSES)
    ]
    labels, jobs = [f"really class {number}" for number in CLASSES], charts.COUNT.but(title="jobs")
    return charts.bars(f"{title}: {with_unit(target)}", labels, series, jobs, stacked=True, heading="Jobs")
