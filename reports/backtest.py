"""A backtest as tables, and as a page with the plots of the PRIONN paper's Figures 10 to 14."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from markupsafe import Markup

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
from jobcast.reports import charts
from jobcast.reports.bursts_backtest import lead_charts
from jobcast.reports.charts import Colour, Series, Span
from jobcast.reports.pages import percent, render
from jobcast.reports.shell import Link, Shell
from jobcast.reports.tables import Column
from jobcast.scores import relative_accuracy
from jobcast.units import format_bytes

TITLES = {
    "simulated": "in the simulated system",
    "logged": "against the logged waits",
    "at_start": "true times, predicted at start",
    "at_submission": "true times, predicted at submission",
    "next_hour": "hourly forecast, its first hour",
    "whole_horizon": "hourly forecast, its whole horizon",
}
WINNER = "*"

# Each case scores the forecast and two baselines.
_METHODS = 3
_CONTENTS = {"turnaround": "Turnaround", "bursts": "Bursts", "io": "Bandwidth"}
_DETECTION_COLOURS: dict[str, Colour] = {"sensitivity": "green", "precision": "orange"}
_WHOLE = charts.SHARE.but(limits=(0, 1))


@dataclass(frozen=True)
class Table:
    """A heading that begins with '>' is of numbers. A cell that begins with `WINNER` has the best score."""

    headings: list[str]
    rows: list[list[str]]
    notes: Sequence[str] = ()

    @property
    def columns(self) -> list[Column]:
        """For a page."""
        return [
            Column(name, name.lstrip(">"), show=partial(_cell, place), number=name[0] == ">", sortable=False)
            for place, name in enumerate(self.headings)
        ]


def _cell(place: int, row: list[str]) -> str:
    return (
        Markup('<span class="badge info">{}</span>').format(row[place])
        if row[place][:1] == WINNER
        else row[place]
    )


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
    tables = backtest_tables(backtest)
    drawn = {
        "turnaround": [_turnaround_charts(test, backtest.model) for test in backtest.turnarounds.values()],
        "io": [_io_charts(test, backtest) for test in backtest.io.values()],
        "bursts": [lead_charts(backtest.hourly)] if backtest.hourly else [],
    }
    cases = {part: list(zip(_cases(table, part), drawn[part], strict=True)) for part, table in tables.items()}
    links = [Link(label, f"#{part}") for part, label in _CONTENTS.items() if part in tables]
    shell = Shell(backtest.site, links=[Link("Verdict", "#verdict"), *links])
    values = {"backtest": backtest, "generated": generated, "tables": tables, "cases": cases}
    return render("backtest.html", shell, **values)


def _cases(table: Table, part: str) -> list[tuple[str, Table]]:
    """In a terminal, the first column names each case beside its methods. A page has a titled table for each."""
    if part == "bursts":
        return [("", table)]
    groups = [table.rows[first : first + _METHODS] for first in range(0, len(table.rows), _METHODS)]
    return [
        (", ".join(row[0] for row in rows if row[0]), Table(table.headings[1:], [row[1:] for row in rows]))
        for rows in groups
    ]


def _turnaround_charts(test: Turnarounds, model: str) -> list[Markup]:
    guesses = {
        "nothing changes": test.unchanged,
        "users' requests": test.by_request,
        model: test.turnarounds[:, 1],
    }
    spread = _histogram("Actual turnaround", test.actual, charts.DURATION.but(title="turnaround"), "jobs")
    return [spread, _boxes(test.actual, guesses)]


def _io_charts(test: MinuteForecasts, backtest: Backtest) -> list[Markup]:
    found = [test.detection(backtest.burst_probability, size) for size in WINDOWS_MINUTES]
    series = []
    for name, colour in _DETECTION_COLOURS.items():
        series.append(Series(name, _column(found, name), colour, "marked"))
        series.append(
            Series(f"{name} of nothing changes", _column(found, f"unchanged_{name}"), colour, "dotted")
        )
    window = charts.COUNT.but(title="window, minutes")
    bursts = charts.lines("Bursts", WINDOWS_MINUTES, series, window, _WHOLE, height=220)
    if not len(actual := test.actual[test.busy]):
        return [bursts]
    amounts = np.maximum(actual, np.quantile(actual, 0.005))
    threshold, axis = float(np.median(test.threshold[test.busy])), charts.BANDWIDTH.but(title="bandwidth")
    over = Span(
        f"over the threshold, {axis.text(threshold)}", threshold, max(threshold, 2 * amounts.max()), "red"
    )
    guesses = {"nothing changes": test.unchanged[test.busy], "forecast": test.p50[test.busy]}
    return [_histogram("Actual bandwidth", amounts, axis, "minutes", [over]), _boxes(actual, guesses), bursts]


def _column(rows: Sequence[Figures], name: str) -> list[float]:
    return [row.get(name, np.nan) for row in rows]


def _histogram(
    title: str, amounts: Floats, axis: charts.Axis, unit: str, spans: Sequence[Span] = ()
) -> Markup:
    counts, edges = np.histogram(amounts, np.geomspace(amounts.min() / 1.1, amounts.max() * 1.1, 25))
    middles, series = np.sqrt(edges[:-1] * edges[1:]), [Series(unit, counts, style="area")]
    return charts.lines(title, middles, series, axis.but(log=True), charts.COUNT, spans=spans, height=220)


def _boxes(actual: Floats, guesses: Mapping[str, Floats]) -> Markup:
    scores = {name: relative_accuracy(actual, guess) for name, guess in guesses.items()}
    return charts.boxes("Relative accuracy", scores, _WHOLE, heading="Method")
