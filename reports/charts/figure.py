"""What all charts share: their series, their colours, and the HTML around them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
from markupsafe import Markup
from numpy.typing import ArrayLike

from jobcast.jobs import Floats
from jobcast.reports.pages import render

Colour = Literal["blue", "orange", "green", "purple", "red", "teal", "pink", "brown", "muted", "ink"]
Style = Literal["line", "bold", "dashed", "dotted", "area", "points", "marked", "band", "bar"]
Spec = dict[str, Any]

_ORDER: tuple[Colour, ...] = "blue", "orange", "green", "purple", "red", "teal", "pink", "brown", "muted"


@dataclass(frozen=True)
class Series:
    """NaN is a gap. `low` and `high` make a band. `notes` add a few words to each value."""

    name: str
    values: ArrayLike
    colour: Colour | None = None
    style: Style = "line"
    low: ArrayLike | None = None
    high: ArrayLike | None = None
    notes: Sequence[str] | None = None


def coloured(series: Sequence[Series]) -> list[Series]:
    free = [colour for colour in _ORDER if all(each.colour != colour for each in series)] or _ORDER
    colours = iter(list(free) * len(series))
    return [each if each.colour else replace(each, colour=next(colours)) for each in series]


def paint(colour: Colour | None, opacity: float = 1) -> str:
    """The script replaces it with the colour that the page's theme has."""
    return f"@{colour}/{opacity}"


def floats(values: ArrayLike | None) -> Floats:
    return np.asarray([] if values is None else values, dtype=np.float64)


def numbers(values: ArrayLike | None) -> list[float | None]:
    """For JSON, which has no NaN, and with no more digits than a screen can show."""
    return [float(f"{value:.5g}") if math.isfinite(value) else None for value in floats(values).tolist()]


def figure(
    title: str,
    traces: list[Spec],
    layout: Spec,
    key: Sequence[tuple[str, Colour | None, Style]],
    table: Sequence[Sequence[str]],
    height: int,
    sampled_from: int = 0,
) -> Markup:
    """The first row of `table` has the headings. `sampled_from` is how many rows it would have if it were whole."""
    spec = {"data": traces, "layout": layout}
    return render(
        "chart.html", title=title, spec=spec, key=key, table=table, height=height, whole=sampled_from
    )
