"""Charts of the hourly burst forecasts of a backtest: their score at each lead, and their reliability."""

import numpy as np
from markupsafe import Markup

from jobcast.forecasting.burst_scores import HourlyForecasts
from jobcast.jobs import Floats
from jobcast.reports import charts
from jobcast.reports.charts import Series

_CHANCE_EDGES = np.array([0, 0.1, 0.2, 0.4, 0.6, 0.8, 1])
_TICK_HOURS = (0.25, 1, 3, 6, 12, 24, 72, 168)


def lead_charts(hourly: HourlyForecasts) -> list[Markup]:
    return [_scores(hourly), _reliability(hourly)]


def _scores(hourly: HourlyForecasts) -> Markup:
    minutes, outcomes = hourly.minutes, hourly.bursting.astype(np.float64)
    edges = np.unique(np.append(0, np.geomspace(10, outcomes.shape[1], 16).round())).astype(np.int64)
    hours = (edges[:-1] + edges[1:]) / 120
    counts = np.add.reduceat(minutes.scored.sum(axis=0), edges[:-1])

    def brier(chance: Floats) -> Floats:
        errors = np.add.reduceat(((chance - outcomes) ** 2 * minutes.scored).sum(axis=0), edges[:-1])
        return np.asarray(errors[counts > 0] / counts[counts > 0])

    series = [
        Series("base rate", brier(outcomes[minutes.scored].mean()), "muted"),
        Series(
            "nothing changes", brier((minutes.unchanged > minutes.threshold).astype(np.float64)), "orange"
        ),
        Series("fading", brier(hourly.fading), "green"),
        Series("forecast", brier(minutes.probability), "blue", "bold"),
    ]
    ahead = charts.NUMBER.but(title="hours ahead", log=True, log_ticks=_TICK_HOURS)
    return charts.lines("Brier score (lower is better)", hours[counts > 0], series, ahead)


def _reliability(hourly: HourlyForecasts) -> Markup:
    scored = hourly.minutes.scored
    given = hourly.minutes.probability[scored]
    counts, chances, bursts = (
        np.histogram(given, _CHANCE_EDGES, weights=weights)[0]
        for weights in (None, given, hourly.bursting[scored].astype(np.float64))
    )
    seen = counts > 0
    chance, sizes = chances[seen] / counts[seen], [f"of {count:,} minutes" for count in counts[seen]]
    series = [
        Series("if the chances were right", chance, "muted", "dotted"),
        Series("minutes that were bursts", bursts[seen] / counts[seen], "blue", "marked", notes=sizes),
    ]
    whole = charts.SHARE.but(limits=(0, 1))
    return charts.lines("Reliability", chance, series, whole.but(title="chance given"), whole)
