"""What one schedule gains over another: a mean with its spread, over runs with slightly perturbed estimates.

A queue is chaotic. One job that just fits a gap changes all that follows, so a single run proves little.
"""

from dataclasses import asdict, dataclass, replace
from typing import Any, Self

import numpy as np

from jobcast.jobs import Floats, Mask
from jobcast.simulation.engine import simulate
from jobcast.simulation.schedules import SHORTEST_COUNTED_SECONDS
from jobcast.simulation.workload import Policy, Workload

RUNS = 10
LARGEST_PERTURBATION = 0.03
WIDEST_SHARE = 0.05


@dataclass(frozen=True)
class Spread:
    """Of a figure over the runs. `sd` is its standard deviation."""

    mean: float
    sd: float
    low: float
    high: float

    @classmethod
    def of(cls, values: Floats) -> Self:
        sd = values.std(ddof=1) if len(values) > 1 else 0
        return cls(float(values.mean()), float(sd), float(values.min()), float(values.max()))


@dataclass(frozen=True)
class Figure:
    """`change` is relative to the baseline's same run: -0.2 is a fifth less. It is None if that has no wait."""

    value: Spread
    baseline: Spread
    change: Spread | None

    @classmethod
    def of(cls, values: Floats, baseline: Floats) -> Self:
        change = Spread.of(values / baseline - 1) if baseline.all() else None
        return cls(Spread.of(values), Spread.of(baseline), change)


@dataclass(frozen=True)
class Gain:
    """Over the `jobs` that start in every run of both schedules. `widest_jobs` of them are the widest."""

    runs: int
    jobs: int
    widest_jobs: int
    mean_wait_seconds: Figure
    widest_mean_wait_seconds: Figure
    longest_wait_seconds: Figure
    mean_bounded_slowdown: Figure

    def to_json(self) -> dict[str, Any]:
        return asdict(self)


def perturbed(workload: Workload, run: int, runs: int) -> Workload:
    """Run 0 is the workload itself. In later runs the estimates are up to 3 % longer and shorter by turns.

    Requests only grow, since one that shrank would be outlived by every job that runs to its limit.
    """
    if not run:
        return workload
    size, jobs = LARGEST_PERTURBATION * run / (runs - 1), workload.jobs.copy()
    is_predicted = jobs["estimate"] < jobs["request"]
    jobs["request"] = np.ceil(jobs["request"] * (1 + size))
    scaled = np.clip(np.round(jobs["estimate"] * (1 + size * (-1) ** run)), 1, jobs["request"])
    jobs["estimate"] = np.where(is_predicted, scaled, jobs["request"])
    return replace(workload, jobs=jobs)


def perturbed_waits(workload: Workload, policy: Policy, runs: int = RUNS) -> Floats:
    """A row of waits for each run. NaN for a job that never starts."""
    starts = np.stack([simulate(perturbed(workload, run, runs), policy) for run in range(runs)])
    waits: Floats = starts - workload.jobs["release"]
    return waits


def widest(widths: Floats) -> Mask:
    """The widest 5 %, and all that are as wide. The narrowest jobs count only if there are no others."""
    least = np.quantile(widths, 1 - WIDEST_SHARE, method="higher")
    wide: Mask = widths > least if widths.min() == least < widths.max() else widths >= least
    return wide


def gain_of(
    waits: Floats,
    baseline: Floats,
    workload: Workload,
    counted: Mask | None = None,
    widths: Floats | None = None,
) -> Gain | None:
    """Both are `perturbed_waits` of the workload's jobs. None if no `counted` job starts in both.

    Without `widths`, a job is as wide as its CPUs.
    """
    kept = np.isfinite(waits).all(axis=0) & np.isfinite(baseline).all(axis=0)
    if counted is not None:
        kept &= counted
    if not kept.any():
        return None
    widths = workload.jobs["cpus"] if widths is None else widths
    wide, runtimes = widest(widths[kept]), workload.jobs["runtime"][kept]

    def figures(each: Floats) -> tuple[Floats, ...]:
        slowdown = np.maximum(1, (each + runtimes) / np.maximum(runtimes, SHORTEST_COUNTED_SECONDS))
        return each.mean(axis=1), each[:, wide].mean(axis=1), each.max(axis=1), slowdown.mean(axis=1)

    pairs = map(Figure.of, figures(waits[:, kept]), figures(baseline[:, kept]))
    return Gain(len(waits), int(kept.sum()), int(wide.sum()), *pairs)
