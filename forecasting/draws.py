"""Draws runtimes and bytes together, from the models' answers.

Independent draws would cancel out across a sweep, whose jobs really succeed or crash as one, and would give
a job of seconds the bytes of a full run, which makes a spike that never happens. So bytes come from the `outcomes`
of about the drawn runtime. For the weight that those leave, a Gaussian copula ties its quantiles to the runtime.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri

from jobcast.features.sweeps import sweeps_of
from jobcast.jobs import Floats, Rows, Submissions, column_array, runtime_seconds
from jobcast.outcomes import nearness, stretched
from jobcast.prediction import LEVELS, Prediction
from jobcast.targets import IO_TARGETS

SWEEP_CORRELATION = 0.8
BYTES_CORRELATION = 0.6
# No job moves just what a like one did. This is the deviation of the logarithm of their ratio.
SCATTER = 0.3


@dataclass(frozen=True)
class QueuePredictions:
    """`runtime` allows for how long each job has run, and `outlived` is the share that this ruled out.

    `io` holds the bytes read and the bytes written; one that the site does not predict is None.
    """

    runtime: Prediction
    outlived: Floats
    io: tuple[Prediction | None, Prediction | None] = (None, None)

    @classmethod
    def of(cls, whole: Mapping[str, Prediction], running: Prediction, elapsed_seconds: Floats) -> Self:
        """`whole` has all jobs by target, as if none had started; `running` the runtimes of those that have."""
        runtime, started = whole["runtime"], elapsed_seconds > 0
        order = np.where(started, len(runtime) + np.cumsum(started) - 1, np.arange(len(runtime)))
        outlived = runtime.share_below(elapsed_seconds) * started
        read, write = (whole.get(name) for name in IO_TARGETS)
        return cls(Prediction.join([runtime, running]).take(order), outlived, (read, write))

    def take(self, rows: Rows | slice) -> Self:
        read, write = (None if part is None else part.take(rows) for part in self.io)
        return type(self)(self.runtime.take(rows), self.outlived[rows], (read, write))


@dataclass(frozen=True)
class Draws:
    """`runtime` has a row a future and a column a job; `io` is two such tables, read and written."""

    runtime: Floats
    io: Floats


def draw_levels(sweeps: Rows, futures: int, rng: np.random.Generator) -> Floats:
    levels: Floats = ndtr(_together(sweeps, futures, rng))
    return levels


def draw_runtimes(runtime: Prediction, sweeps: Rows, futures: int, rng: np.random.Generator) -> Floats:
    return np.maximum(runtime.quantile(draw_levels(sweeps, futures, rng)), 1.0)


def draw(
    predictions: QueuePredictions,
    jobs: Submissions,
    rng: np.random.Generator,
    futures: int,
    runtimes: Floats | None = None,
    most_bytes_per_second: Floats | float = np.inf,
) -> Draws:
    """Runtimes, unless they are given, and then bytes that go with them."""
    sweeps = sweeps_of(jobs)
    if runtimes is None:
        runtimes = draw_runtimes(predictions.runtime, sweeps, futures, rng)
    runtimes = np.broadcast_to(runtimes, (futures, len(jobs)))
    amounts = np.zeros((2, *runtimes.shape))
    if all(part is None for part in predictions.io):
        return Draws(runtimes, amounts)
    own, source, scatter = (_together(sweeps, futures, rng) for _ in range(3))
    length = predictions.outlived + (1 - predictions.outlived) * _levels(predictions.runtime, runtimes)
    length = ndtri(np.clip(length, LEVELS[0], LEVELS[-1]))
    levels = ndtr(BYTES_CORRELATION * length + np.sqrt(1 - BYTES_CORRELATION**2) * own)
    for table, prediction in zip(amounts, predictions.io, strict=True):
        if prediction is None:
            continue
        table[:] = prediction.quantile(levels)
        if prediction.outcomes is None:
            continue
        for job in np.flatnonzero(prediction.outcomes[:, :, 0].any(axis=1)).tolist():
            moved = _outcomes_at(prediction.outcomes[job].astype(np.float64), runtimes[:, job], own[:, job])
            paired = ndtr(-source[:, job]) < prediction.outcomes[job, :, 0].sum()
            table[paired, job] = (moved * np.exp(SCATTER * scatter[:, job]))[paired]
    possible = np.minimum(1, most_bytes_per_second * runtimes / np.maximum(amounts.sum(axis=0), 1))
    return Draws(runtimes, amounts * possible)


def fastest(jobs: pd.DataFrame, as_of: Floats | float) -> Floats:
    """The highest bandwidth of any job that had ended before each moment, or infinity if none had."""
    moved, runtime = np.array([column_array(jobs, name) for name in IO_TARGETS]), runtime_seconds(jobs)
    end = column_array(jobs, "end")
    rows = np.flatnonzero(np.isfinite(moved).any(axis=0) & (runtime > 0))
    rows = rows[np.argsort(end[rows], kind="stable")]
    records = np.append(np.inf, np.maximum.accumulate(np.nansum(moved[:, rows], axis=0) / runtime[rows]))
    return np.asarray(records[np.searchsorted(end[rows], as_of, side="left")])


def _outcomes_at(outcomes: Floats, runtimes: Floats, normal: Floats) -> Floats:
    """For each of one job's `runtimes`, the bytes of an outcome that is about as long. High draws get fast ones."""
    outcomes = outcomes[outcomes[:, 0] > 0]
    weights, seconds, amounts = outcomes[np.argsort(outcomes[:, 2] / outcomes[:, 1], kind="stable")].T
    reached = (weights * nearness(seconds, runtimes[:, None])).cumsum(axis=1)
    chosen = (reached < ndtr(normal)[:, None] * reached[:, -1:]).sum(axis=1)
    return stretched(amounts[chosen], seconds[chosen], runtimes)


def _levels(runtime: Prediction, seconds: Floats) -> Floats:
    """Where each runtime lies in its distribution; the middle of a stretch of like ones, such as timeouts."""
    return np.array(
        [(runtime.share_below(0.98 * row) + runtime.share_below(1.02 * row)) / 2 for row in seconds]
    )


def _together(sweeps: Rows, futures: int, rng: np.random.Generator) -> Floats:
    """Standard normal draws, correlated within a sweep."""
    numbers, places = np.unique(sweeps, return_inverse=True)
    shared = rng.standard_normal((futures, len(numbers)))[:, places]
    own = rng.standard_normal((futures, len(sweeps)))
    mixed: Floats = np.sqrt(SWEEP_CORRELATION) * shared + np.sqrt(1 - SWEEP_CORRELATION) * own
    return mixed
