"""Reads the answers off a mixture of Laplace distributions, by laying it on a fine grid of log amounts."""

import numpy as np

from jobcast.features.precedents.evidence import CANDIDATES
from jobcast.features.precedents.traits import Float32s
from jobcast.jobs import Floats
from jobcast.models.precedent.network import WIDTH_OF, WIDTHS
from jobcast.simulation.compiled import compiled, inlined

STEP = 0.025
MARGIN = 3.0
_DECAYS = np.exp(-STEP / WIDTHS.astype(np.float64))


@compiled
def summarise(
    shares: Float32s, centres: Float32s, floors: Floats, levels: Floats, marks: Floats
) -> tuple[Floats, Floats, Floats]:
    """For each job, given that its log amount exceeds its floor: the point of best expected relative
    accuracy, the quantiles at `levels`, and the probability of lying under each of its `marks`.
    """
    points, quantiles, below = (
        np.empty(len(shares)),
        np.empty((len(shares), len(levels))),
        np.empty_like(marks),
    )
    for job, floor in enumerate(floors):
        mass = _on_grid(shares[job], centres[job], floor, max(centres[job].max(), floor) + MARGIN)
        points[job] = _best_point(mass, shares[job], centres[job])
        passed = np.cumsum(mass)
        cell = 0
        for place, level in enumerate(levels):
            while cell < len(mass) - 1 and passed[cell] < level * passed[-1]:
                cell += 1
            quantiles[job, place] = STEP * (
                cell + 0.5 - (passed[cell] - level * passed[-1]) / max(mass[cell], 1e-300)
            )
        for place, mark in enumerate(marks[job]):
            cell = min(int(mark / STEP + 0.5), len(mass) - 1)
            below[job, place] = (passed[cell] - mass[cell] * max(cell + 0.5 - mark / STEP, 0)) / passed[-1]
    return points, quantiles, below


@inlined
def _on_grid(shares: Float32s, centres: Float32s, floor: float, top: float) -> Floats:
    """A Laplace kernel is a decaying sum run up the grid and another run down. The first cell takes the tail."""
    cells = int(top / STEP) + 1
    spikes = np.zeros((cells, len(WIDTHS)))
    for part in range(len(shares)):
        decay = _DECAYS[WIDTH_OF[part]]
        spikes[max(int(centres[part] / STEP + 0.5), 0), WIDTH_OF[part]] += (
            shares[part] * (1 - decay) / (1 + decay)
        )
    mass = np.zeros(cells)
    up, down = np.zeros(len(WIDTHS)), np.zeros(len(WIDTHS))
    for cell in range(cells):
        rising = falling = 0.0
        for width in range(len(WIDTHS)):
            # The constant keeps the sums clear of denormal numbers, and every cell possible.
            up[width] = up[width] * _DECAYS[width] + (spikes[cell, width] + 1e-30)
            falling += down[width]
            down[width] = (down[width] + (spikes[cells - 1 - cell, width] + 1e-30)) * _DECAYS[width]
            rising += up[width]
        mass[cell] += rising
        mass[cells - 1 - cell] += falling
    mass[0] += (down / (1 - _DECAYS)).sum()
    mass[: int(floor / STEP + 0.5)] = 0
    return mass


@inlined
def _best_point(mass: Floats, shares: Float32s, centres: Float32s) -> float:
    """Relative accuracy is exp(-|difference of logs|), one more Laplace kernel. A candidate in the best
    cell is taken as it is, since repeated jobs often repeat exactly.
    """
    decay, accuracy = np.exp(-STEP), np.zeros(len(mass))
    up = down = 0.0
    for cell in range(len(mass)):
        up = up * decay + mass[cell]
        accuracy[cell] += up
        accuracy[len(mass) - 1 - cell] += down
        down = (down + mass[len(mass) - 1 - cell]) * decay
    best = np.argmax(accuracy) * STEP
    point, heaviest = best, 0.0
    for part in range(CANDIDATES):
        if abs(centres[part] - best) <= STEP and shares[part] > heaviest:
            point, heaviest = centres[part], shares[part]
    return float(point)
