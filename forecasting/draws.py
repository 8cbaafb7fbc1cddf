"""Draws runtimes and bytes from each job's distributions, tied together by a Gaussian copula.

Independent draws would cancel out across a sweep, whose jobs really succeed or crash as one, and would give
a job of seconds the bytes of a full run, which makes a spike that never happens.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import ndtr, ndtri

from jobcast.features.sweeps import sweeps_of
from jobcast.forecasting.similar_io import SimilarJobs
from jobcast.jobs import Floats, Rows, Submissions
from jobcast.prediction import LEVELS, Prediction
from jobcast.targets import IO_TARGETS

SWEEP_CORRELATION = 0.8
BYTES_CORRELATION = 0.6
SIMILAR_JOBS_SHARE = 0.9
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
    as_of: Floats,
    similar_jobs: SimilarJobs,
    rng: np.random.Generator,
    futures: int,
    runtimes: Floats | None = None,
) -> Draws:
    """Runtimes, unless they are given, and then bytes that go with them: a similar job's, or else the model's."""
    sweeps = sweeps_of(jobs)
    if runtimes is None:
        runtimes = draw_runtimes(predictions.runtime, sweeps, futures, rng)
    runtimes = np.broadcast_to(runtimes, (futures, len(jobs)))
    modelled = np.zeros((2, *runtimes.shape))
    has_model = any(part is not None for part in predictions.io)
    if not (has_model or similar_jobs):
        return Draws(runtimes, modelled)
    own, source, scatter = (_together(sweeps, futures, rng) for _ in range(3))
    length = predictions.outlived + (1 - predictions.outlived) * _levels(predictions.runtime, runtimes)
    length = ndtri(np.clip(length, LEVELS[0], LEVELS[-1]))
    levels = ndtr(BYTES_CORRELATION * length + np.sqrt(1 - BYTES_CORRELATION**2) * own)
    for table, prediction in zip(modelled, predictions.io, strict=True):
        if prediction is not None:
            table[:] = prediction.quantile(levels)
    borrowed, trust = similar_jobs.draw(jobs, as_of, runtimes, ndtr(own))
    borrows = ndtr(source) < (SIMILAR_JOBS_SHARE * trust if has_model else 1)
    amounts = np.where(borrows, borrowed * np.exp(SCATTER * scatter), modelled)
    # No draw is faster than any job has ever been.
    possible = np.minimum(1, similar_jobs.fastest(as_of) * runtimes / np.maximum(amounts.sum(axis=0), 1))
    return Draws(runtimes, amounts * possible)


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
