"""What earlier forecasts teach: each member's weight, the levels of the band, and how far ahead there is skill.

A forecast leaves a record of its members at a few leads. The outcomes are not stored: they are looked up in
the traffic that is known at the later forecast's moment, so nothing can leak and nothing has to be scored first.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.optimize import nnls

from jobcast.forecasting.ensemble import AT_EVERY_LEAD, BY_LEAD, MEMBERS, QUANTILES, is_fresh
from jobcast.forecasting.past_traffic import PastTraffic
from jobcast.jobs import Floats, Rows

LEADS = np.r_[2, 7, 15, 25, 38, 52, 75:180:30, 200:360:45, 400:720:70, 760:1440:110, 1700:10_080:860]
# Records are stored in this layout. One of another size is passed over, so a change must alter the size.
RECORD = np.dtype(
    [
        *((name, "<f8") for name in ("first_minute", "threshold", "base_rate")),
        ("is_fresh", "?"),
        ("chance", "<f4", len(LEADS)),
        ("by_lead", "<f4", (len(LEADS), len(BY_LEAD), QUANTILES)),
        ("at_every_lead", "<f4", (len(AT_EVERY_LEAD), QUANTILES)),
    ]
)

# Weights and levels are fitted at these leads, and interpolated between them.
KNOTS = np.array([2, 30, 120, 360, 1080, 5000])
# The weights before any forecast has been checked: a row for each knot, and a column for each of the members.
FIRST_WEIGHTS_IF_FRESH = np.array(
    [
        [0.50, 0.05, 0.39, 0.04, 0.01, 0.01],
        [0.54, 0.10, 0.18, 0.10, 0.05, 0.03],
        [0.42, 0.28, 0.12, 0.03, 0.10, 0.05],
        [0.30, 0.26, 0.09, 0.00, 0.25, 0.10],
        [0.30, 0.15, 0.00, 0.00, 0.42, 0.13],
        [0.15, 0.10, 0.00, 0.00, 0.20, 0.55],
    ]
)
FIRST_WEIGHTS = np.array(
    [
        [0.25, 0.55, 0.00, 0.05, 0.10, 0.05],
        [0.25, 0.55, 0.00, 0.05, 0.10, 0.05],
        [0.25, 0.50, 0.00, 0.04, 0.13, 0.08],
        [0.30, 0.28, 0.00, 0.00, 0.30, 0.12],
        [0.30, 0.15, 0.00, 0.00, 0.42, 0.13],
        [0.15, 0.10, 0.00, 0.00, 0.20, 0.55],
    ]
)
# How far a site's weights are expected to be from the first ones.
WEIGHT_DEVIATION = 0.2
# The mixture's own Brier score is estimated as if this many outcomes had had the usual one.
USUAL_BRIER, USUAL_OUTCOMES, LEAST_BRIER = 0.15, 2, 0.02
# The weights are fitted at several thresholds, since bursts alone are too few.
THRESHOLD_FACTORS = np.array([1 / 9, 1 / 3, 1, 3])

BAND_LEVELS = np.array([0.1, 0.5, 0.9])
# The band's own levels count for this many outcomes, and it is never taken further than these.
LEVEL_OUTCOMES, LOWEST_LEVELS, HIGHEST_LEVELS = 20, (0.02, 0.5, 0.7), (0.3, 0.5, 0.98)

SKILL_HOURS = (0, 1, 3, 6, 12, 24, 48, 96, 168)
# Skill is a Brier score this far below the base rate's. It is judged once there were bursts on this many days.
LEAST_SKILL, FEWEST_FORECASTS, FEWEST_BURST_DAYS = 0.05, 24, 3
_SIMILAR_THRESHOLDS = 2


class Skill(NamedTuple):
    """`horizon_hours` is None while too few `forecasts` or bursts have been checked."""

    horizon_hours: float | None
    forecasts: int


def between_knots(leads: Rows) -> Floats:
    """How much each knot (a column) counts at each lead."""
    return np.array([np.interp(np.log(leads + 10), np.log(KNOTS + 10), own) for own in np.eye(len(KNOTS))]).T


class TrackRecord:
    """Of the `earlier` forecasts, oldest first, that knew as much as this one: a fresh measurement, or none."""

    def __init__(self, earlier: Sequence[bytes], past: PastTraffic) -> None:
        whole = [record for record in earlier if len(record) == RECORD.itemsize]
        records, self._is_fresh = np.frombuffer(b"".join(whole), RECORD), is_fresh(past)
        self._records = records = records[records["is_fresh"] == self._is_fresh]
        actual = past.at(records["first_minute"][:, None] + 60 * LEADS)
        self._rows, self._leads = cases = np.nonzero(np.isfinite(actual + records["chance"]))
        self._actual = actual[cases].astype(np.float32)
        self._quantiles = np.concatenate(
            [records["by_lead"][cases], records["at_every_lead"][self._rows]], axis=1
        )
        # Forecasts that follow each other closely meet the same bursts, and so are not independent.
        apart = np.diff(records["first_minute"], prepend=-np.inf)[self._rows] / 60
        independence = np.minimum(apart / np.clip(LEADS[self._leads], 60, 360), 1)
        knots = between_knots(LEADS)
        self._evidence = (knots / knots.sum(axis=0))[self._leads] * independence[:, None]

    def weights(self, threshold: float) -> Floats:
        """For each knot, the members' weights that would have had the best Brier score, near the first ones."""
        products = np.zeros((len(self._actual), len(MEMBERS), len(MEMBERS)))
        for level in (threshold * THRESHOLD_FACTORS).tolist():
            errors = (self._quantiles > level).mean(axis=2) - (self._actual > level)[:, None]
            products += errors[:, :, None] * errors[:, None] / len(THRESHOLD_FACTORS)
        first = FIRST_WEIGHTS_IF_FRESH if self._is_fresh else FIRST_WEIGHTS
        squares = np.tensordot(self._evidence.T, products, axes=1)
        return np.array(
            [_best_weights(*each) for each in zip(squares, self._evidence.sum(axis=0), first, strict=True)]
        )

    def levels(self, weights: Floats) -> Floats:
        """For each knot, the mixture's levels that would have left a tenth of the outcomes on either side."""
        own, actual = between_knots(LEADS)[self._leads] @ weights, self._actual[:, None, None]
        # An outcome on the band's edge is inside it. That matters at zero, where idle minutes tie.
        at_most, below = (
            (side.mean(axis=2) * own).sum(axis=1)
            for side in (self._quantiles <= actual, self._quantiles < actual)
        )
        low, middle, high = BAND_LEVELS
        found = [
            [_level(at_most, evidence, low), middle, _level(below, evidence, high)]
            for evidence in self._evidence.T
        ]
        return np.clip(found, LOWEST_LEVELS, HIGHEST_LEVELS)

    def skill(self, threshold: float, horizon_hours: float) -> Skill:
        """It is judged on the chances as they were given, each against its own threshold and base rate."""
        records, rows, leads = self._records, self._rows, LEADS[self._leads]
        thresholds = records["threshold"][rows]
        similar = np.abs(np.log(thresholds / threshold)) <= np.log(_SIMILAR_THRESHOLDS)
        bursting, forecasts = self._actual > thresholds, len(np.unique(rows[similar]))
        days = (records["first_minute"][rows] + 60 * leads) // 86_400
        if forecasts < FEWEST_FORECASTS or len(np.unique(days[bursting & similar])) < FEWEST_BURST_DAYS:
            return Skill(None, forecasts)
        chances = records["chance"][rows, self._leads], records["base_rate"][rows]
        reached = 0
        for low, high in pairwise(SKILL_HOURS):
            own = similar & (leads >= 60 * low) & (leads < 60 * high)
            ours, base_rate = (((chance - bursting)[own] ** 2).sum() for chance in chances)
            if ours >= (1 - LEAST_SKILL) * base_rate:
                break
            reached = high
        return Skill(min(reached, horizon_hours), forecasts)


def _best_weights(squares: Floats, outcomes: float, first: Floats) -> Floats:
    """Bayesian ridge regression: the less noise the best mixture leaves, the sooner the outcomes are believed."""
    best = _ridge(squares, first, LEAST_BRIER)
    brier = (float(best @ squares @ best) + USUAL_OUTCOMES * USUAL_BRIER) / (outcomes + USUAL_OUTCOMES)
    return _ridge(squares, first, max(brier, LEAST_BRIER) / WEIGHT_DEVIATION**2)


def _ridge(squares: Floats, first: Floats, penalty: float) -> Floats:
    """Minimises w' squares w + penalty |w - first|^2, over weights that are not negative and add up to 1."""
    root = np.linalg.cholesky(squares + penalty * np.eye(len(first)))
    # A heavy last equation holds the sum.
    heavy = np.full(len(first), 1e3 * np.abs(root).max())
    weights, _ = nnls(np.vstack([root.T, heavy]), np.append(np.linalg.solve(root, penalty * first), heavy[0]))
    return np.asarray(weights / weights.sum())


def _level(ranks: Floats, evidence: Floats, level: float) -> float:
    """The quantile of the `ranks` of the outcomes, among `LEVEL_OUTCOMES` more that are evenly spread."""
    grid = np.linspace(0, 1, 201)
    counts, _ = np.histogram(ranks.clip(0, 1), grid, weights=evidence)
    below = np.append(0, np.cumsum(counts)) + LEVEL_OUTCOMES * grid
    return float(np.interp(level * below[-1], below, grid))
