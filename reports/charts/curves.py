"""Lines, bands, areas and points, over time or over another amount."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from markupsafe import Markup
from numpy.typing import ArrayLike

from jobcast.forecast import clock
from jobcast.jobs import Floats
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

# A month of days is listed whole.
TABLE_ROWS = 32

_DASHES = {"dashed": "dash", "dotted": "dot"}
_MODES = {"points": "markers", "marked": "lines+markers"}


@dataclass(frozen=True)
class Rule:
    """A dashed line across the chart."""

    name: str
    value: float
    colour: Colour = "red"


@dataclass(frozen=True)
class Span:
    """A shaded stretch of the horizontal axis. With a `level`, it is a line at that height."""

    name: str
    start: float
    end: float
    colour: Colour = "muted"
    level: float | None = None


def over_time(
    title: str,
    moments: ArrayLike,
    series: Sequence[Series],
    axis: Axis = NUMBER,
    *,
    timezone: str | None = None,
    stacked: bool = False,
    rules: Sequence[Rule] = (),
    spans: Sequence[Span] = (),
    height: int = 240,
) -> Markup:
    """`moments` are seconds since the epoch, in order. With none, there is no chart."""
    moments = floats(moments)
    if not len(moments):
        return Markup()
    pattern = time_pattern(moments[-1] - moments[0])
    across = _Across(
        f"Time ({timezone or 'UTC'})",
        moments,
        time_axis(moments[0], moments[-1], timezone),
        # When the clocks go back, the line waits for them.
        lambda values: np.maximum.accumulate(wall_clock(values, timezone)).tolist(),
        lambda moment: clock(moment, timezone, pattern),
    )
    return _curves(title, across, series, axis, stacked, rules, spans, height)


def lines(
    title: str,
    x: ArrayLike,
    series: Sequence[Series],
    x_axis: Axis = NUMBER,
    axis: Axis = NUMBER,
    *,
    rules: Sequence[Rule] = (),
    spans: Sequence[Span] = (),
    height: int = 260,
) -> Markup:
    """A series in the style `points` makes it a scatter plot."""
    x = floats(x)
    if not len(x):
        return Markup()
    across = _Across(x_axis.title or "At", x, x_axis.spec(x), numbers, x_axis.text)
    return _curves(title, across, series, axis, False, rules, spans, height)


@dataclass(frozen=True)
class _Across:
    """The horizontal axis."""

    heading: str
    values: Floats
    spec: Spec
    place: Callable[[Floats], Sequence[float | None]]
    text: Callable[[float], str]


def _curves(
    title: str,
    across: _Across,
    series: Sequence[Series],
    axis: Axis,
    stacked: bool,
    rules: Sequence[Rule],
    spans: Sequence[Span],
    height: int,
) -> Markup:
    series, x = coloured(series), across.place(across.values)
    texts, is_time = [_texts(each, axis) for each in series], across.spec["type"] == "date"
    traces = [trace for each in series for trace in _band(each, x, axis)]
    for each, own in zip(series, texts, strict=True):
        name = f"{plain(each.name)}: %{{text}}<extra></extra>"
        hover = {"text": [plain(text) for text in own], "hovertemplate": name}
        if not is_time:
            hover["customdata"] = [plain(across.text(value)) for value in across.values]
            hover["hovertemplate"] = f"{plain(across.heading)}: %{{customdata}}<br>{name}"
        traces.append(_trace(each, x, axis, stacked) | hover)
    drawn = [floats(values) for each in series for values in (each.values, each.low, each.high)]
    if stacked:
        drawn.append(np.nansum([floats(each.values) for each in series], axis=0))
    layout = {
        "xaxis": across.spec,
        "yaxis": axis.spec(np.concatenate([*drawn, [rule.value for rule in rules]])),
        "hovermode": "x unified" if is_time else "closest",
        "shapes": [*map(_rule, rules), *(_span(span, across) for span in spans)],
    }
    key: list[tuple[str, Colour | None, Style]] = [
        (each.name, each.colour, "area" if stacked else each.style) for each in series
    ]
    key += [(f"{rule.name}: {axis.text(rule.value)}", rule.colour, "dashed") for rule in rules]
    key += dict.fromkeys((span.name, span.colour, "band" if span.level is None else "bold") for span in spans)
    rows = range(0, len(x), -(-len(x) // TABLE_ROWS))
    table = [[across.heading, *(each.name for each in series)]]
    table += [[across.text(across.values[row]), *(own[row] for own in texts)] for row in rows]
    return figure(title, traces, layout, key, table, height, len(x))


def _texts(series: Series, axis: Axis) -> list[str]:
    texts = [axis.text(value) for value in floats(series.values).tolist()]
    if series.low is not None:
        ends = zip(texts, floats(series.low).tolist(), floats(series.high).tolist(), strict=True)
        texts = [f"{text} ({axis.text(low)} to {axis.text(high)})" for text, low, high in ends]
    if series.notes:
        texts = [f"{text}, {note}" if note else text for text, note in zip(texts, series.notes, strict=True)]
    return texts


def _heights(values: ArrayLike | None, axis: Axis) -> list[float | None]:
    """A logarithmic axis has no place for 0, so what is under its lower limit lies on that limit."""
    return numbers(np.maximum(floats(values), axis.limits[0]) if axis.log and axis.limits else values)


def _band(series: Series, x: Sequence[float | None], axis: Axis) -> list[Spec]:
    if series.low is None:
        return []
    edge = {"type": "scatter", "mode": "lines", "x": x, "line": {"width": 0}, "hoverinfo": "skip"}
    fill = {"fill": "tonexty", "fillcolor": paint(series.colour, 0.2)}
    return [edge | {"y": _heights(series.low, axis)}, edge | fill | {"y": _heights(series.high, axis)}]


def _trace(series: Series, x: Sequence[float | None], axis: Axis, stacked: bool) -> Spec:
    is_area = stacked or series.style in ("area", "band")
    width = 1 if is_area else 2.8 if series.style == "bold" else 1.6
    trace: Spec = {
        "type": "scatter",
        "mode": _MODES.get(series.style, "lines" if len(x) > 1 else "markers"),
        "x": x,
        "y": _heights(series.values, axis),
        "cliponaxis": False,
        "line": {"color": paint(series.colour), "width": width, "dash": _DASHES.get(series.style, "solid")},
        "marker": {"color": paint(series.colour), "size": 7},
    }
    if is_area:
        trace["fillcolor"] = paint(series.colour, 0.2 if series.style == "band" else 0.6)
        trace |= {"stackgroup": "all"} if stacked else {"fill": "tozeroy"}
    return trace


def _rule(rule: Rule) -> Spec:
    line = {"color": paint(rule.colour), "width": 1.3, "dash": "5px,4px"}
    return {
        "type": "line",
        "xref": "paper",
        "x0": 0,
        "x1": 1,
        "y0": rule.value,
        "y1": rule.value,
        "line": line,
    }


def _span(span: Span, across: _Across) -> Spec:
    start, end = across.place(np.array([span.start, span.end]))
    if span.level is not None:
        line = {"color": paint(span.colour), "width": 3}
        return {"type": "line", "x0": start, "x1": end, "y0": span.level, "y1": span.level, "line": line}
    shade = {"fillcolor": paint(span.colour, 0.16), "line": {"width": 0}, "layer": "below"}
    return {"type": "rect", "x0": start, "x1": end, "yref": "paper", "y0": 0, "y1": 1} | shade
