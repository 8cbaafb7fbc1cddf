"""A backtest as tables, and as a page with the plots of the PRIONN paper's Figures 10 to 14."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from markupsafe import Markup
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, PercentFormatter

from jobcast.forecasting.scores import WINDOWS_MINUTES, Backtest, Figures, MinuteForecasts, Turnarounds
from jobcast.jobs import Floats
from jobcast.reports.figures import BLUE, GREEN, INK, MUTED, ORANGE, RED, inline_image, new_figure
from jobcast.reports.forecast import bandwidth_axis
from jobcast.reports.pages import percent, render
from jobcast.scores import relative_accuracy
from jobcast.units import format_duration

TITLES = {
    "simulated": "in the simulated system",
    "logged": "against the logged waits",
    "at_start": "true times, predicted at start",
    "at_submission": "true times, predicted at submission",
    "next_hour": "hourly forecast, its first hour",
    "whole_horizon": "hourly forecast, its whole horizon",
}


@dataclass(frozen=True)
class Table:
    """A heading that begins with '>' is of numbers."""

    headings: list[str]
    rows: list[list[str]]


def backtest_tables(backtest: Backtest) -> dict[str, Table]:
    def shares(figures: Figures, *names: str) -> list[str]:
        return [percent(figures[name]) if name in figures else "" for name in names]

    turnaround = Table(
        [
            "Turnaround",
            "Method",
            ">Mean accuracy",
            ">Median",
            ">In range",
            ">Wait accuracy",
            ">Wait in range",
        ],
        [],
    )
    for truth, turnarounds in backtest.turnarounds.items():
        figures = turnarounds.figures()
        for prefix, by in (
            ("", _method(backtest, truth)),
            ("request_", "users' requests"),
            ("unchanged_", "nothing changes"),
        ):
            names = (
                prefix + name
                for name in ("mean_accuracy", "median_accuracy", "coverage", "wait_accuracy", "wait_coverage")
            )
            title = "" if prefix else f"{TITLES[truth]}, {figures['jobs']:,} jobs"
            turnaround.rows.append([title, by, *shares(figures, *names)])
    io = Table(
        ["System IO", "Method", ">Mean accuracy", ">In range", ">Sensitivity", ">Precision", ">Brier"], []
    )
    for case, minutes in backtest.io.items():
        figures = minutes.figures(backtest.burst_probability)
        for prefix, by in (
            ("", _method(backtest, case)),
            ("unchanged_", "nothing changes"),
            ("base_rate_", "the base rate"),
        ):
            names = (prefix + name for name in ("mean_accuracy", "coverage", "sensitivity", "precision"))
            title = "" if prefix else TITLES[case]
            io.rows.append([title, by, *shares(figures, *names), f"{figures[prefix + 'brier']:.3f}"])
    return {name: table for name, table in (("turnaround", turnaround), ("io", io)) if table.rows}


def _method(backtest: Backtest, case: str) -> str:
    has_waits = backtest.wait_model and case in ("logged", "next_hour", "whole_horizon")
    return f"{backtest.model} and {backtest.wait_model}" if has_waits else backtest.model


def backtest_page(backtest: Backtest, generated: bool) -> Markup:
    turnarounds = {
        f"Turnaround {TITLES[truth]}": _turnaround_figure(test, backtest.model)
        for truth, test in backtest.turnarounds.items()
    }
    io = {f"System IO: {TITLES[case]}": _io_figure(test, backtest) for case, test in backtest.io.items()}
    images = {
        part: {title: inline_image(figure, title) for title, figure in figures.items()}
        for part, figures in (("turnaround", turnarounds), ("io", io))
    }
    tables = backtest_tables(backtest)
    return render("backtest.html", backtest=backtest, generated=generated, tables=tables, images=images)


def _turnaround_figure(test: Turnarounds, model: str) -> Figure:
    figure, (spread, accuracy) = new_figure(columns=2, height=3)
    _histogram(spread, test.actual, "Actual turnaround", "jobs")
    ticks = [
        tick for tick in (10, 60, 600, 3600, 6 * 3600, 2 * 86_400, 14 * 86_400) if tick < test.actual.max()
    ]
    spread.set_xticks(ticks)
    spread.set_xticks([], minor=True)
    spread.xaxis.set_major_formatter(FuncFormatter(lambda seconds, _: format_duration(seconds)))
    guesses = {
        "nothing changes": test.unchanged,
        "users' requests": test.by_request,
        model: test.turnarounds[:, 1],
    }
    _boxes(accuracy, test.actual, guesses)
    return figure


def _io_figure(test: MinuteForecasts, backtest: Backtest) -> Figure:
    figure, (spread, accuracy, windows) = new_figure(columns=3, height=3.3)
    actual = test.actual[test.busy]
    if len(actual):
        _histogram(spread, np.maximum(actual, np.quantile(actual, 0.005)), "Actual bandwidth", "minutes")
        spread.axvline(np.median(test.threshold[test.busy]), color=RED, linestyle="--", label="threshold")
        bandwidth_axis(spread.xaxis, most=4)
        spread.legend(loc="upper left")
        _boxes(
            accuracy,
            actual,
            {"nothing changes": test.unchanged[test.busy], backtest.model: test.p50[test.busy]},
        )
    found = [test.detection(backtest.burst_probability, size) for size in WINDOWS_MINUTES]
    for name, colour in ("sensitivity", GREEN), ("precision", ORANGE):
        windows.plot(WINDOWS_MINUTES, _column(found, name), ".-", color=colour, label=name)
        windows.plot(WINDOWS_MINUTES, _column(found, f"unchanged_{name}"), ":", color=colour)
    windows.plot([], ":", color=MUTED, label="nothing changes")
    windows.set(title="Bursts", xlabel="window, minutes", ylim=(0, 1.02))
    windows.yaxis.set_major_formatter(PercentFormatter(1))
    windows.legend(fontsize=8)
    return figure


def _column(rows: Sequence[Figures], name: str) -> list[float]:
    return [row.get(name, np.nan) for row in rows]


def _histogram(axes: Any, amounts: Floats, title: str, unit: str) -> None:
    axes.hist(amounts, np.geomspace(amounts.min() / 1.1, amounts.max() * 1.1, 40), color=BLUE, alpha=0.8)
    axes.set(xscale="log", title=title, ylabel=unit)


def _boxes(axes: Any, actual: Floats, guesses: Mapping[str, Floats]) -> None:
    axes.boxplot(
        [relative_accuracy(actual, guess) for guess in guesses.values()],
        tick_labels=list(guesses),
        widths=0.5,
        showmeans=True,
        showfliers=False,
        medianprops={"color": BLUE, "linewidth": 2},
        meanprops={"marker": "D", "markerfacecolor": INK, "markeredgecolor": INK, "markersize": 4},
    )
    axes.set(title="Relative accuracy (\N{BLACK DIAMOND} mean)", ylim=(-0.02, 1.02))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
