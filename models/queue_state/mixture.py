"""Reads the answers off a mixture of logistic distributions, by laying it on a fine grid."""

from typing import Any

import numpy as np

from jobcast.simulation.compiled import compiled, inlined

STEP = 0.04
# A component is left out if its share is under this, and is cut off this many widths from its centre.
NEGLIGIBLE, REACH = 2e-4, 9.0


@compiled
def summarise(
    shares: Any, centres: Any, widths: Any, top: float, levels: Any, slack: float
) -> tuple[Any, Any]:
    """For each job: the point of best expected accuracy, and the quantiles at its `levels`. None is over `top`.

    `slack` is what the accuracy adds to a wait, in the unit that the logarithms are of.
    """
    points, quantiles = np.empty(len(shares)), np.empty(levels.shape)
    with_slack = np.expm1(STEP * np.arange(int(top / STEP) + 2)) + slack
    for job in range(len(shares)):
        mass = _on_grid(shares[job], centres[job], widths[job], len(with_slack))
        points[job] = STEP * _best_cell(mass, with_slack)
        cell, passed, total = 0, mass[0], mass.sum()
        for place, level in enumerate(levels[job]):
            while cell < len(mass) - 1 and passed < level * total:
                cell += 1
                passed += mass[cell]
            quantiles[job, place] = STEP * max(
                cell + 0.5 - (passed - level * total) / (mass[cell] + 1e-300), 0
            )
    return points, quantiles


@inlined
def _on_grid(shares: Any, centres: Any, widths: Any, cells: int) -> Any:
    """The first and the last cell take the tails."""
    mass = np.zeros(cells)
    for share, centre, width in zip(shares, centres, widths):  # noqa: B905
        if share > NEGLIGIBLE:
            first = min(max(int((centre - REACH * width) / STEP), 0), cells - 1)
            last = min(max(int((centre + REACH * width) / STEP) + 1, 0), cells - 1)
            odds, decay, below = np.exp((centre - STEP * (first + 0.5)) / width), np.exp(-STEP / width), 0.0
            for cell in range(first, last):
                mass[cell] += share / (1 + odds) - below
                below, odds = share / (1 + odds), odds * decay
            mass[last] += share - below
    return mass


@inlined
def _best_cell(mass: Any, amounts: Any) -> int:
    """Accuracy is the smaller amount over the larger, so it is one sum from below and one from above."""
    lower, higher, best, best_accuracy = 0.0, (mass / amounts).sum(), 0, 0.0
    for cell, amount in enumerate(amounts):
        accuracy = lower / amount + higher * amount
        if accuracy > best_accuracy:
            best, best_accuracy = cell, accuracy
        lower, higher = lower + mass[cell] * amount, higher - mass[cell] / amount
    return best
