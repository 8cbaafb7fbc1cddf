"""A site's report. Its first screen answers whether jobcast is worth deploying there."""

from dataclasses import dataclass

import pandas as pd
from markupsafe import Markup

from jobcast.features.history import History
from jobcast.forecast import Forecast
from jobcast.models.families import baselines_of
from jobcast.models.wait_scores import LONG_WAIT_SECONDS
from jobcast.reports.figures import inline_image
from jobcast.reports.forecast import forecast_section
from jobcast.reports.gains import NoGainKnown, SoftLimitGain, gains_section
from jobcast.reports.pages import render
from jobcast.reports.scores import accuracy_boxes, against_actual
from jobcast.reports.usage import usage_section
from jobcast.store.health import Health
from jobcast.store.sites import SiteInfo
from jobcast.targets import RUNTIME, WAIT, Target, lack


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
    def long_waits(self) -> int:
        return int((self.predictions[self.best_baseline]["actual"] > LONG_WAIT_SECONDS).sum())

    @property
    def baselines(self) -> tuple[str, ...]:
        return baselines_of(self.target)

    @property
    def best_baseline(self) -> str:
        return max(self.baselines, key=lambda family: self.scores[family][self.score])


def site_report(
    site: SiteInfo,
    history: History,
    standings: list[Standings],
    left_out: dict[str, str],
    forecast: Forecast | None,
    health: Health,
    gain: SoftLimitGain | NoGainKnown | None = None,
) -> Markup:
    has_requests = bool((history.jobs.requested_seconds > 0).any())
    scored = {each.target.name: each for each in standings if each.own}
    return render(
        "site.html",
        site=site,
        jobs=len(history),
        first=history.jobs.submit[0],
        last=history.jobs.submit[-1],
        has_requests=has_requests,
        standings=standings,
        runtime=scored.get("runtime"),
        wait=scored.get("wait"),
        memory=scored.get("mem_max_node"),
        figures={name: _figures(each, has_requests) for name, each in scored.items()},
        left_out=left_out,
        untrainable=lack(RUNTIME, history.table),
        forecast=forecast and forecast_section(forecast),
        usage=usage_section(history),
        health=health,
        gains=gain and gains_section(site.name, gain),
    )


def _figures(standings: Standings, has_requests: bool) -> list[Markup]:
    target, champion = standings.target, standings.champion
    actual = standings.predictions[champion]["actual"].to_numpy(dtype=float)
    estimates = {
        family: table["predicted"].to_numpy(dtype=float) for family, table in standings.predictions.items()
    }
    rival = "request" if target is RUNTIME and has_requests else standings.best_baseline
    if target is WAIT:  # The panel of `no_wait` is one flat line.
        rival = "last_wait"
    panels = {"what users requested" if target is RUNTIME and rival == "request" else rival: estimates[rival]}
    if champion != rival:
        panels[f"what {champion} predicted"] = estimates[champion]
    figures = [
        inline_image(against_actual(target, actual, panels), f"Predicted against actual {target.label}")
    ]
    if target is RUNTIME:
        boxes = accuracy_boxes(
            "Each job's accuracy: quartiles, median (red) and mean (dot)", actual, estimates
        )
        figures.append(inline_image(boxes, "Relative accuracy by model"))
    return figures
