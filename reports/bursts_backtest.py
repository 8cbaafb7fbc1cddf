"""Plots of the hourly burst forecasts of a backtest: their score at each lead, and their reliability."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from jobcast.forecasting.burst_scores import HourlyForecasts
from jobcast.reports.figures import BLUE, GREEN, MUTED, ORANGE, new_figure

_CHANCE_EDGES = np.array([0, 0.1, 0.2, 0.4, 0.6, 0.8, 1])
_TICK_HOURS = (0.25, 1, 3, 6, 12, 24, 72, 168)


def lead_figure(hourly: HourlyForecasts) -> Figure:
    figure, (scores, reliability) = new_figure(columns=2, height=3.6)
    _scores(scores, hourly)
    _reliability(reliability, hourly)
    return figure


def _scores(axes: Any, hourly: HourlyForecasts) -> None:
    minutes, outcomes = hourly.minutes, hourly.bursting.astype(np.float64)
    edges = np.unique(np.append(0, np.geomspace(10, outcomes.shape[1], 16).round())).astype(np.int64)
    hours = (edges[:-1] + edges[1:]) / 120
    counts = np.add.reduceat(minutes.scored.sum(axis=0), edges[:-1])
    for name, colour, chance in (
        ("base rate", MUTED, outcomes[minutes.scored].mean()),
        ("nothing changes", ORANGE, minutes.unchanged > minutes.threshold),
        ("fading", GREEN, hourly.fading),
        ("forecast", BLUE, minutes.probability),
    ):
        errors = np.add.reduceat(((chance - outcomes) ** 2 * minutes.scored).sum(axis=0), edges[:-1])
        width = 2.4 if name == "forecast" else 1.2
        axes.plot(
            hours[counts > 0], errors[counts > 0] / counts[counts > 0], color=colour, lw=width, label=name
        )
    axes.set(title="Brier score (lower is better)", xlabel="hours ahead", xscale="log", ylim=(0, None))
    axes.set_xticks([tick for tick in _TICK_HOURS if 60 * tick <= edges[-1]])
    axes.set_xticks([], minor=True)
    axes.xaxis.set_major_formatter("{x:g}")
    axes.legend(fontsize=8)


def _reliability(axes: Any, hourly: HourlyForecasts) -> None:
    scored = hourly.minutes.scored
    given = hourly.minutes.probability[scored]
    counts, chances, bursts = (
        np.histogram(given, _CHANCE_EDGES, weights=weights)[0]
        for weights in (None, given, hourly.bursting[scored].astype(np.float64))
    )
    seen = counts > 0
    points = chances[seen] / counts[seen], bursts[seen] / counts[seen]
    axes.plot([0, 1], [0, 1], ":", color=MUTED)
    axes.plot(*points, "o-", color=BLUE, clip_on=False)
    for count, *point in zip(counts[seen], *points, strict=True):
        axes.annotate(f"{count:,}", point, (7, -3), textcoords="offset points", fontsize=7, color=MUTED)
    axes.set(title="Reliability (with the number of minutes)", xlim=(0, 1.02), ylim=(0, 1.02))
    axes.set(xlabel="chance given", ylabel="minutes that were bursts")
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(PercentFormatter(1))
