"""Figures of how well models predict."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure

from jobcast.jobs import Floats
from jobcast.models.scores import confusion_matrix
from jobcast.reports.figures import BLUE, GRID, INK, MUTED, RED, new_figure
from jobcast.scores import relative_accuracy
from jobcast.targets import CLASSES, Target

_TICKS = {
    "seconds": (0, 10, 60, 600, 3600, 36_000, 432_000),
    "bytes": tuple(2.0**power for power in range(0, 60, 2)),
    "bytes/s": tuple(2.0**power for power in range(0, 40, 2)),
    "share": (0.01, 0.05, 0.1, 0.25, 0.5, 1),
    "watts": tuple(step * 10.0**power for power in range(8) for step in (1, 3)),
}
_AMOUNT_UNITS = {"seconds": "time", "bytes": "bytes", "share": "% of the time allocated", "watts": "watts"}
_CLASS_UNITS = {"share": "% of allocated CPU time", "bytes": "bytes per core", "bytes/s": "bytes/s per core"}


def against_actual(target: Target, actual: Floats, estimates: Mapping[str, Floats]) -> Figure:
    """A panel for each named estimate: a heat map of amounts, or the confusion matrix of classes."""
    figure, panels = new_figure(len(estimates), width=4.6 * len(estimates) + 0.6, height=4.2)
    for panel, name in zip(panels, estimates, strict=True):
        panel.set(title=name, xlabel=f"actual {_with_unit(target)}", ylabel=f"predicted {_with_unit(target)}")
        panel.grid(False)
    if target.is_class:
        for panel, estimate in zip(panels, estimates.values(), strict=True):
            _confusion(panel, target, confusion_matrix(actual, estimate))
        return figure
    logs = [target.to_log(amounts) for amounts in (actual, *estimates.values())]
    edges = np.linspace(min(map(np.min, logs)) - 0.2, max(map(np.max, logs)) + 0.2, 50)
    counts = [np.histogram2d(estimate, logs[0], (edges, edges))[0] for estimate in logs[1:]]
    scale = LogNorm(0.5, max(map(np.max, counts)))
    for panel, count in zip(panels, counts, strict=True):
        mesh = panel.pcolormesh(edges, edges, np.ma.masked_equal(count, 0), norm=scale, cmap="Blues")
        panel.plot(edges[[0, -1]], edges[[0, -1]], color=RED, linewidth=0.8)
        panel.set(xlim=edges[[0, -1]], ylim=edges[[0, -1]])
        for axis in panel.xaxis, panel.yaxis:
            log_ticks(axis, target)
    figure.colorbar(mesh, ax=panels, label="jobs", format="%g")
    return figure


def _with_unit(target: Target) -> str:
    if target.is_class:
        return f"{target.label} ({_CLASS_UNITS[target.unit]})"
    return f"{target.label} ({_AMOUNT_UNITS[target.unit]}, log scale)"


def log_ticks(axis: Any, target: Target) -> None:
    """Labels an axis whose coordinates are `target.to_log`, within the limits that it has."""
    view = axis.get_view_interval()
    low, high = target.from_log(view)
    ticks = np.array([tick for tick in _TICKS[target.unit] if low <= tick <= high], dtype=np.float64)
    if len(ticks) < 2:
        ticks = target.from_log(np.linspace(view[0], view[1], 7)[1::2])
    ticks = ticks[:: 1 + len(ticks) // 7]
    axis.set_ticks(target.to_log(ticks), [target.format(tick) for tick in ticks])


def _confusion(panel: Any, target: Target, matrix: Floats) -> None:
    shares = matrix / np.maximum(matrix.sum(axis=1, keepdims=True), 1)
    panel.imshow(shares.T, cmap="Blues", vmin=0, vmax=1, origin="lower", extent=(0.5, 4.5, 0.5, 4.5))
    for (actual, predicted), count in np.ndenumerate(matrix):
        colour = "white" if shares[actual, predicted] > 0.6 else INK
        panel.text(actual + 1, predicted + 1, f"{count:,.0f}", ha="center", va="center", color=colour)
    ranges = [f"{number}\n{target.format_class(number)}".replace(" to ", " to\n") for number in CLASSES]
    for axis in panel.xaxis, panel.yaxis:
        axis.set_ticks(CLASSES, ranges, fontsize=8)
    panel.set_title("number of jobs", loc="right", color=MUTED, fontsize=8)


def accuracy_boxes(
    title: str, actual: Floats, estimates: Mapping[str, Floats], kind: str = "model"
) -> Figure:
    """As PRIONN draws them: quartiles, the median, a dot at the mean, and whiskers at 5 and 95 %."""
    figure, (panel,) = new_figure(width=2 + 1.1 * len(estimates))
    panel.boxplot(
        [100 * relative_accuracy(actual, estimate) for estimate in estimates.values()],
        tick_labels=list(estimates),
        whis=(5, 95),
        showfliers=False,
        showmeans=True,
        patch_artist=True,
        boxprops={"facecolor": GRID},
        medianprops={"color": RED},
        meanprops={"marker": "o", "markerfacecolor": BLUE, "markeredgecolor": BLUE},
    )
    panel.set(title=title, xlabel=kind, ylabel="relative accuracy, %", ylim=(-3, 103))
    return figure


def time_bars(title: str, seconds: Mapping[str, float]) -> Figure:
    figure, (panel,) = new_figure(width=2 + 1.1 * len(seconds))
    panel.bar_label(panel.bar(list(seconds), list(seconds.values()), color=BLUE), fmt="%.2f")
    panel.set(title=title, xlabel="model", ylabel="time of one fit, seconds")
    return figure
