"""Charts with a row for each label: bars, box plots and timelines. Rows keep long labels level on a phone."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from markupsafe import Markup
from numpy.typing import ArrayLike

from jobcast.forecast import clock
from jobcast.reports.charts.axes import NUMBER, Axis, plain, time_axis, time_pattern, wall_clock
from jobcast.reports.charts.figure import (
    Colour,
    Series,
    Spec,
    Style,
    coloured,
    figure,
    floats,
    numbers,
    paint,
)

LONGEST_LABEL = 18
_AXIS_PIXELS = 62


@dataclass(frozen=True)
class Interval:
    """A bar from `start` to `end`, inside a paler one from `earliest` to `latest`. `kind` names its colour."""

    label: str
    start: float
    end: float
    earliest: float
    latest: float
    kind: str
    colour: Colour = "blue"


def bars(
    title: str,
    labels: Sequence[str],
    series: Sequence[Series],
    axis: Axis = NUMBER,
    *,
    stacked: bool = False,
    heading: str = "Name",
) -> Markup:
    """The first label is at the top. `heading` says what the labels are."""
    if not labels:
        return Markup()
    series = coloured(series)
    amounts = np.array([floats(each.values) for each in series])
    table = [[label, *map(axis.text, own)] for label, own in zip(labels, amounts.T.tolist(), strict=True)]
    names = [each.name for each in series]
    hover = [_hover(row[0], names, row[1:]) for row in table]
    traces = [_bars(numbers(each.values), paint(each.colour), hover) for each in series]
    layout = {
        "xaxis": axis.spec(np.nansum(amounts, axis=0) if stacked else amounts.ravel()),
        "yaxis": _labels(labels),
        "barmode": "stack" if stacked else "group",
    }
    key: list[tuple[str, Colour | None, Style]] = [(each.name, each.colour, "bar") for each in series]
    height = _AXIS_PIXELS + len(labels) * (24 if stacked else 12 + 12 * len(series))
    return figure(title, traces, layout, key, [[heading, *names], *table], height)


def boxes(
    title: str, groups: Mapping[str, ArrayLike], axis: Axis = NUMBER, *, heading: str = "Name"
) -> Markup:
    """Quartiles, the median, the mean, and whiskers at 5 and 95 %. Only these figures reach the page."""
    known = {name: own[np.isfinite(own)] for name, values in groups.items() if len(own := floats(values))}
    known = {name: values for name, values in known.items() if len(values)}
    if not known:
        return Markup()
    found = np.array(
        [[*np.quantile(own, (0.05, 0.25, 0.5, 0.75, 0.95)), own.mean()] for own in known.values()]
    )
    table = [
        [
            name,
            axis.text(mean),
            axis.text(p50),
            *(f"{axis.text(a)} to {axis.text(b)}" for a, b in ((p25, p75), (p5, p95))),
        ]
        for name, (p5, p25, p50, p75, p95, mean) in zip(known, found.tolist(), strict=True)
    ]
    names, rows = ["mean", "median", "middle half", "middle 90 %"], list(range(len(known)))
    figures = dict(
        zip(("lowerfence", "q1", "median", "q3", "upperfence"), map(numbers, found.T), strict=False)
    )
    box: Spec = {"type": "box", "orientation": "h", "y": rows, "hoverinfo": "skip", "width": 0.6}
    box |= {"line": {"color": paint("blue"), "width": 1.6}, "fillcolor": paint("blue", 0.2)}
    means: Spec = {
        "type": "scatter",
        "mode": "markers",
        "orientation": "h",
        "x": numbers(found[:, -1]),
        "y": rows,
    }
    means |= {"marker": {"color": paint("orange"), "size": 9}, "hoverinfo": "text"}
    means["hovertext"] = [_hover(row[0], names, row[1:]) for row in table]
    layout = {"xaxis": axis.spec(found.ravel()), "yaxis": _labels(list(known)), "hovermode": "y"}
    key: list[tuple[str, Colour | None, Style]] = [
        ("the middle half, split at the median", "blue", "band"),
        ("the middle 90 %", "blue", "line"),
        ("mean", "orange", "points"),
    ]
    height = _AXIS_PIXELS + 32 * len(known)
    return figure(title, [box | figures, means], layout, key, [[heading, *names], *table], height)


def timeline(
    title: str,
    intervals: Sequence[Interval],
    first: float,
    last: float,
    *,
    timezone: str | None = None,
    heading: str = "Job",
) -> Markup:
    """It shows the time from `first` to `last`. What starts later has its start written at the right edge."""
    if not intervals:
        return Markup()
    pattern, names = time_pattern(last - first), ["start", "end", "early start", "late end"]
    times = np.array([[each.start, each.end, each.earliest, each.latest] for each in intervals])
    table = [
        [each.label, *(clock(moment, timezone, pattern) for moment in own)]
        for each, own in zip(intervals, times.tolist(), strict=True)
    ]
    hover = [_hover(row[0], names, row[1:]) for row in table]
    start, end, earliest, latest = wall_clock(times.ravel(), timezone).reshape(times.shape).T
    thinnest = 1000 * (last - first) / 300
    traces = [
        _bars(
            np.maximum(right - left, thinnest).tolist(),
            [paint(each.colour, opacity) for each in intervals],
            hover,
        )
        | {"base": left.tolist()}
        for left, right, opacity in ((earliest, latest, 0.25), (start, end, 1))
    ]
    edge = {"xref": "paper", "x": 1, "xanchor": "right", "showarrow": False}
    layout = {
        "xaxis": time_axis(first, last, timezone),
        "yaxis": _labels([each.label for each in intervals]),
        "barmode": "overlay",
        "annotations": [
            edge | {"y": row, "text": f"starts {table[row][1]}"}
            for row in np.flatnonzero(times[:, 0] > last).tolist()
        ],
    }
    key: list[tuple[str, Colour | None, Style]] = [(each.kind, each.colour, "bar") for each in intervals]
    key = [*dict.fromkeys(key), ("early start to late end", intervals[-1].colour, "band")]
    return figure(title, traces, layout, key, [[heading, *names], *table], _AXIS_PIXELS + 17 * len(intervals))


def _bars(lengths: Sequence[float | None], colour: str | list[str], hover: list[str]) -> Spec:
    return {
        "type": "bar",
        "orientation": "h",
        "x": lengths,
        "y": list(range(len(lengths))),
        "marker": {"color": colour, "line": {"width": 0}},
        "hovertext": hover,
        "hoverinfo": "text",
    }


def _hover(label: str, names: Sequence[str], texts: Sequence[str]) -> str:
    lines = (plain(f"{name}: {text}") for name, text in zip(names, texts, strict=True))
    return "<br>".join([f"<b>{plain(_shortened(label, 2 * LONGEST_LABEL))}</b>", *lines])


def _labels(labels: Sequence[str]) -> Spec:
    """Rows are numbered, since Plotly would join equal labels and read some as numbers or dates."""
    return {
        "type": "linear",
        "range": [len(labels) - 0.5, -0.5],
        "tickvals": list(range(len(labels))),
        "ticktext": [plain(_shortened(label, LONGEST_LABEL)) for label in labels],
        "showgrid": False,
    }


def _shortened(label: str, most: int) -> str:
    """Ids and names of a series differ at their ends, so the middle goes."""
    half = (most - 1) // 2
    return label if len(label) <= most else f"{label[:half]}\N{HORIZONTAL ELLIPSIS}{label[-half:]}"
