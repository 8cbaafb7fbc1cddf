"""A backtest as tables, and as a page with the plots of the PRIONN paper's Figures 10 to 14."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from markupsafe import Markup
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, PercentFormatter

from jobcast.forecasting.burst_scores import HourlyForecasts
from jobcast.forecasting.scores import (
    SLACK_SECONDS,
    WINDOWS_MINUTES,
    Backtest,
    Figures,
    MinuteForecasts,
    Turnarounds,
)
from jobcast.jobs import Floats
from jobcast.reports.bursts_backtest import lead_figure
from jobcast.reports.figures import BLUE, GREEN, INK, MUTED, ORANGE, RED, inline_image, new_figure
from jobcast.reports.forecast import bandwidth_axis
from jobcast.reports.pages import percent, render
from jobcast.scores import relative_accuracy
from jobcast.units import format_bytes, format_duration

TITLES = {
    "simulated": "in the simulated system",
    "logged": "against the logged waits",
    "at_start": "true times, predicted at start",
    "at_submission": "true times, predicted at submission",
    "next_hour": "hourly forecast, its first hour",
    "whole_horizon": "hourly forecast, its whole horizon",
}
WINNER = "*"


@dataclass(frozen=True)
class Table:
    """A heading that begins with '>' is of numbers. A cell that begins with `WINNER` has the best score."""

    headings: list[str]
    rows: list[list[str]]
    notes: Sequence[str] = ()


def backtest_tables(backtest: Backtest) -> dict[str, Table]:
    tables = {"turnaround": _turnaround_table(backtest), "io": _io_table(backtest)}
    if backtest.hourly:
        tables["bursts"] = _burst_table(backtest.hourly)
    return {name: table for name, table in tables.items() if table.rows}


def _turnaround_table(backtest: Backtest) -> Table:
    rows = []
    for truth, test in backtest.turnarounds.items():
        figures, winner = test.figures(), test.winner
        methods = {
            "forecast": _method(backtest, truth),
            "request": "users' requests",
            "unchanged": "nothing changes",
        }
        for method, by in methods.items():
            names = "mean_accuracy", "median_accuracy", "coverage", "wait_accuracy", "wait_coverage"
            accuracy, *rest = _shares(figures, method, names)
            title = f"{TITLES[truth]}, {figures['jobs']:,} jobs" if method == "forecast" else ""
            rows.append([title, by, _marked(accuracy, method == winner), *rest])
    headings = [
        "Turnaround",
        "Method",
        ">Mean accuracy",
        ">Median",
        ">In range",
        ">Wait accuracy",
        ">Wait in range",
    ]
    note = f"{WINNER} marks the best mean accuracy. A time within {SLACK_SECONDS} s of its range counts as in it."
    return Table(headings, rows, [note])


def _io_table(backtest: Backtest) -> Table:
    rows = []
    for case, test in backtest.io.items():
        figures, winner = test.figures(backtest.burst_probability), test.winner
        methods = {
            "forecast": _method(backtest, case),
            "unchanged": "nothing changes",
            "base_rate": "the base rate so far",
        }
        titles = (
            TITLES[case],
            f"{figures['minutes']:,} minutes",
            f"{figures['burst_minutes']:,} of them bursts",
        )
        for title, (method, by) in zip(titles, methods.items(), strict=True):
            shares = _shares(figures, method, ("mean_accuracy", "coverage", "sensitivity", "precision"))
            brier = figures[_prefix(method) + "brier"]
            rows.append([title, by, *shares, _marked(f"{brier:.4f}", method == winner)])
    headings = ["System IO", "Method", ">Mean accuracy", ">In range", ">Sensitivity", ">Precision", ">Brier"]
    note = f"{WINNER} marks the best Brier score, which is the lowest. Accuracy and range leave out idle minutes."
    return Table(headings, rows, [note])


def _burst_table(hourly: HourlyForecasts) -> Table:
    figures, rows = hourly.figures(), []
    for lead in hourly.leads:
        briers = (_marked(f"{score:.4f}", method == lead.winner) for method, score in lead.brier.items())
        gain = ""
        if lead.gain is not None and lead.gain_range:
            # On days with no burst a rule makes almost no error, and the range then says nothing.
            pattern = "{:+.0f} % ({:+.0f} to {:+.0f})" if lead.gain_range[0] > -1 else "{:+.0f} %"
            gain = pattern.format(*100 * np.array([lead.gain, *lead.gain_range]))
        rows.append(
            [lead.name, f"{lead.minutes:,}", f"{lead.burst_minutes:,}", *briers, gain, percent(lead.coverage)]
        )
    truth = "the measured traffic" if hourly.is_measured else "the sum over the jobs"
    notes = [
        f"Brier scores of {figures['forecasts']:,} hourly forecasts of {truth}, with a threshold of "
        f"{format_bytes(figures['threshold_bytes_per_second'])}/s. {WINNER} marks the best, which is the lowest.",
        'The base rate and "fading" are fitted in hindsight. '
        + (
            "The gain is over the best of the three rules, with its 80 % range."
            if hourly.is_measured
            else '"Nothing changes" and "fading" need measured traffic, which these forecasts did not have. '
            "So the gain is over the base rate, with its 80 % range."
        ),
    ]
    if "busy_coverage" in figures:
        notes.append(
            f"Idle minutes count here, and are {percent(figures['idle_share'])} of all. The band held "
            f"{percent(figures['coverage'])} of all minutes, and {percent(figures['busy_coverage'])} of the busy ones."
        )
    methods = ">Forecast", ">Base rate", ">Nothing changes", ">Fading"
    return Table(["Bursts by lead", ">Minutes", ">Bursts", *methods, ">Gain", ">In band"], rows, notes)


def _prefix(method: str) -> str:
    return "" if method == "forecast" else f"{method}_"


def _shares(figures: Figures, method: str, names: Sequence[str]) -> list[str]:
    found = (figures.get(_prefix(method) + name) for name in names)
    return ["" if share is None else percent(share) for share in found]


def _marked(score: str, is_best: bool) -> str:
    return f"{WINNER} {score}" if is_best else score


def _method(backtest: Backtest, case: str) -> str:
    has_waits = backtest.wait_model and case in ("logged", "next_hour", "whole_horizon")
    families = [backtest.model, *(backtest.io_models.values() if case in backtest.io else ())]
    return " and ".join(dict.fromkeys([*families, str(backtest.wait_model)] if has_waits else families))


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
    if backtest.hourly:
        title = "Bursts: score by lead, and reliability"
        images["bursts"] = {title: inline_image(lead_figure(backtest.hourly), title)}
    tables = backtest_tables(backtest)
    return render(
        "backtest.html", backtest=backtest, generated=generated, tables=tables, images=images, winner=WINNER
    )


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
            {"nothing changes": test.unchanged[test.busy], "forecast": test.p50[test.busy]},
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
