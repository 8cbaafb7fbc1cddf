"""Scores the hourly burst forecasts by lead, beside three simple rules on the same minutes, and gives a verdict."""

from dataclasses import asdict, dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from jobcast.forecasting.scores import MinuteForecasts, finite, mean
from jobcast.jobs import Floats, Mask

LEAD_HOURS = (0, 1, 6, 24, 168)
METHODS = {
    "forecast": "the forecast",
    "base_rate": "the base rate",
    "unchanged": '"nothing changes"',
    "fading": '"fading"',
}
# Of the minutes that are given `SURE` or more, `SURE_ENOUGH` must be bursts.
SURE, SURE_ENOUGH = 0.8, 0.7
GOOD_COVERAGE = (0.72, 0.88)
# With bursts on fewer days than this, a score is mostly luck.
FEWEST_BURST_DAYS = 3
_RESAMPLES = 1000


@dataclass(frozen=True)
class LeadScores:
    """`brier` is by method. `rival` is the best rule that the site could use, and `gain` the share of its score
    that the forecast saves. `gain_range` is an 80 % range for that, from resampling the days.
    """

    from_hours: int
    to_hours: int
    minutes: int
    burst_minutes: int
    brier: dict[str, float]
    winner: str
    rival: str
    gain: float | None
    gain_range: tuple[float, float] | None
    coverage: float

    @property
    def name(self) -> str:
        return f"{self.from_hours} to {self.to_hours} h" if self.from_hours else "the first hour"


@dataclass(frozen=True)
class HourlyForecasts:
    """A row for each forecast. `fading` is that rule's probability, and the truth may be `measured` or the jobs'."""

    made_at: Floats
    minutes: MinuteForecasts
    fading: Floats
    is_measured: bool

    @cached_property
    def bursting(self) -> Mask:
        return self.minutes.actual > self.minutes.threshold

    @cached_property
    def leads(self) -> list[LeadScores]:
        hours = np.arange(self.fading.shape[1]) / 60
        edges = np.unique(np.minimum(LEAD_HOURS, len(hours) // 60)).tolist()
        parts = [
            (*ends, self.minutes.scored & (hours >= ends[0]) & (hours < ends[1])) for ends in pairwise(edges)
        ]
        return [self._lead(low, high, own) for low, high, own in parts if own.any()]

    def figures(self) -> dict[str, float]:
        own = self.minutes
        sure = own.scored & (own.probability >= SURE)
        rows, leads = np.nonzero(self.bursting)
        return finite(
            {
                "forecasts": len(self.made_at),
                "threshold_bytes_per_second": np.median(own.threshold[:, 0]),
                "minutes": own.scored.sum(),
                "burst_days": len(np.unique((self.made_at[rows] + 60 * leads) // 86_400)),
                "sure_minutes": sure.sum(),
                "sure_forecasts": sure.any(axis=1).sum(),
                "sure_burst_share": mean(self.bursting[sure]),
                "coverage": mean(self._inside[own.scored]),
                "busy_coverage": mean(self._inside[own.busy]),
                "idle_share": mean(~own.busy[own.scored]),
            }
        )

    def to_json(self) -> dict[str, Any]:
        return self.figures() | {"measured": self.is_measured, "leads": [asdict(lead) for lead in self.leads]}

    def verdict(self) -> list[str]:
        figures = self.figures()
        if figures["burst_days"] < FEWEST_BURST_DAYS:
            seen = (
                f"they came on fewer than {FEWEST_BURST_DAYS} days" if figures["burst_days"] else "none came"
            )
            advice = "Ingest a longer history, or lower the threshold."
            return [f"The forecast of bursts cannot be judged, since {seen}. {advice}", self._band_verdict()]
        return [
            self._skill_verdict(),
            *map(_lead_verdict, self.leads),
            self._sure_verdict(),
            self._band_verdict(),
        ]

    @cached_property
    def _inside(self) -> Mask:
        return (self.minutes.p10 <= self.minutes.actual) & (self.minutes.actual <= self.minutes.p90)

    def _lead(self, low: int, high: int, own: Mask) -> LeadScores:
        minutes, outcome = self.minutes, self.bursting[own].astype(np.float64)
        chances = {
            "forecast": minutes.probability[own],
            "base_rate": outcome.mean(),
            "unchanged": (minutes.unchanged > minutes.threshold)[own],
            "fading": self.fading[own],
        }
        _, days = np.unique(self.made_at[np.nonzero(own)[0]] // 86_400, return_inverse=True)
        errors = {name: np.bincount(days, (chance - outcome) ** 2) for name, chance in chances.items()}
        brier = {name: float(by_day.sum() / len(outcome)) for name, by_day in errors.items()}
        # Without a series, a site does not know whether there is a burst now.
        rival = min(list(METHODS)[1:] if self.is_measured else ["base_rate"], key=brier.__getitem__)
        drawn = np.random.default_rng(0).integers(days.max() + 1, size=(_RESAMPLES, days.max() + 1))
        ours, theirs = (errors[name][drawn].sum(axis=1) for name in ("forecast", rival))
        gain = gain_range = None
        if brier[rival] > 0:
            gain = 1 - brier["forecast"] / brier[rival]
            least, most = np.quantile(1 - ours[theirs > 0] / theirs[theirs > 0], [0.1, 0.9]).tolist()
            gain_range = least, most
        winner, sizes = min(brier, key=brier.__getitem__), (len(outcome), int(outcome.sum()))
        return LeadScores(low, high, *sizes, brier, winner, rival, gain, gain_range, mean(self._inside[own]))

    def _skill_verdict(self) -> str:
        rules = "every simple rule" if self.is_measured else "the base rate"
        reached = 0
        for lead in self.leads:
            if lead.gain is None or lead.gain <= 0:
                break
            reached = lead.to_hours
        outcome = (
            f"beat {rules} up to {reached} h ahead" if reached else f"did not beat {rules} in its first hour"
        )
        return f"At {len(self.made_at):,} past moments, the burst forecast {outcome}."

    def _sure_verdict(self) -> str:
        figures, given = self.figures(), f"{100 * SURE:.0f} % or more"
        if not figures["sure_minutes"]:
            return f"No minute was given {given}."
        share = figures["sure_burst_share"]
        count = (
            f"{figures['sure_minutes']:,} minutes given {given}, in {figures['sure_forecasts']:,} forecasts"
        )
        judgement = "" if share >= SURE_ENOUGH else " That is too few to be woken by."
        return f"Of the {count}, {100 * share:.0f} % were bursts.{judgement}"

    def _band_verdict(self) -> str:
        share, (least, most) = self.figures()["coverage"], GOOD_COVERAGE
        judgement = "too narrow" if share < least else "too wide" if share > most else "about right"
        return f"The 80 % band held {100 * share:.0f} % of the minutes, so it is {judgement}."


def _lead_verdict(lead: LeadScores) -> str:
    where, rival = f"At {lead.name}" if lead.from_hours else "In the first hour", METHODS[lead.rival]
    if lead.gain is None or lead.gain_range is None:
        return f"{where}, {rival} made no error."
    doubt = " That may be luck." if lead.gain_range[0] <= 0 <= lead.gain_range[1] else ""
    side = "better" if lead.gain > 0 else "worse"
    return f"{where}, its Brier score was {abs(100 * lead.gain):.0f} % {side} than that of {rival}.{doubt}"
