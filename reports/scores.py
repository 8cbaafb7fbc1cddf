"""Figures of how well models predict, which MLflow's runs keep as image files."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure

from jobcast.jobs import Floats
from jobcast.models.scores import confusion_matrix
from jobcast.reports.figures import BLUE, GRID, INK, MUTED, RED, new_figure
from jobcast.reports.scales import round_amounts, with_unit
from jobcast.scores import relative_accuracy
from jobcast.targets import CLASSES, Target


def against_actual(target: Target, actual: Floats, estimates: Mapping[str, Floats]) -> Figure:
    """A panel for each named estimate: a heat map of amounts, or the confusion matrix of classes."""
    figure, panels = new_figure(len(estimates), width=4.6 * len(estimates) + 0.6, height=4.2)
    for panel, name in zip(panels, estimates, strict=True):
        panel.set(title=name, xlabel=f"actual {with_unit(target)}", ylabel=f"predicted {with_unit(target)}")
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


def log_ticks(axis: Any, target: Target) -> None:
    """Labels an axis whose coordinates are `target.to_log`, within the limits that it has."""
    ticks = round_amounts(target, *axis.get_view_interval())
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
