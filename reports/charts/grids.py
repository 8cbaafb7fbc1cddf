"""Counts in a grid, such as predicted against actual amounts."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from markupsafe import Markup

from jobcast.jobs import Floats
from jobcast.reports.charts.axes import Axis, plain
from jobcast.reports.charts.figure import Colour, Spec, Style, figure, numbers, paint

TABLE_ROWS = 12


def heat_map(
    title: str, counts: Floats, edges: Floats, x_axis: Axis, y_axis: Axis, unit: str = "jobs"
) -> Markup:
    """`counts[row, column]` lie between the same `edges` on both axes. A line marks where the two are equal."""
    xs, ys = (_ranges(axis, edges) for axis in (x_axis, y_axis))
    hover = [
        [
            f"{count:,.0f} {plain(unit)}<br>{plain(f'{x_axis.title}: {x}')}<br>{plain(f'{y_axis.title}: {y}')}"
            if count
            else ""
            for count, x in zip(row, xs, strict=True)
        ]
        for row, y in zip(counts.tolist(), ys, strict=True)
    ]
    low, high = float(edges[0]), float(edges[-1])
    trace: Spec = {
        "type": "heatmap",
        "x": numbers(edges),
        "y": numbers(edges),
        "z": [numbers(row) for row in np.log(np.where(counts > 0, counts, np.nan))],
        "zmin": 0,
        "zmax": float(np.log(max(counts.max(), 2))),
        "colorscale": [[0, paint("blue", 0.12)], [1, paint("blue")]],
        "showscale": False,
        "hoverongaps": False,
        "hovertext": hover,
        "hoverinfo": "text",
    }
    equal = {
        "type": "line",
        "x0": low,
        "x1": high,
        "y0": low,
        "y1": high,
        "line": {"color": paint("red"), "width": 1},
    }
    x_spec, y_spec = (axis.but(limits=(low, high)).spec(edges) for axis in (x_axis, y_axis))
    key: list[tuple[str, Colour | None, Style]] = [
        (f"few {unit}", "blue", "band"),
        (f"{counts.max():,.0f} {unit}", "blue", "bar"),
        ("exactly right", "red", "line"),
    ]
    table = [[x_axis.title, unit, f"{y_axis.title}, most often"]]
    for columns in np.array_split(np.arange(len(xs)), min(TABLE_ROWS, len(xs))):
        if (own := counts[:, columns].sum(axis=1)).any():
            (stretch,) = _ranges(x_axis, edges[[columns[0], columns[-1] + 1]])
            table.append([stretch, f"{own.sum():,.0f}", ys[own.argmax()]])
    return figure(title, [trace], {"xaxis": x_spec, "yaxis": y_spec, "shapes": [equal]}, key, table, 320)


def _ranges(axis: Axis, edges: Floats) -> Sequence[str]:
    return [f"{axis.text(low)} to {axis.text(high)}" for low, high in pairwise(edges.tolist())]
