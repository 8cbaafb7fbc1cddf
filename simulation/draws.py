"""Draws runtimes and bytes from each job's distributions, tied together by a Gaussian copula.

Independent draws would cancel out across a sweep, whose jobs really succeed or crash as one, and would give
a job of seconds the bytes of a full run, which makes a spike that never happens.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri

from jobcast.jobs import Floats, Rows, Submissions
from jobcast.prediction import LEVELS, Prediction
from jobcast.targets import IO_TARGETS

SWEEP_CORRELATION = 0.8
BYTES_CORRELATION = 0.9


@dataclass(frozen=True)
class Beliefs:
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


def sweeps_of(jobs: Submissions) -> Rows:
    """A number for each job, the same for the tasks of an array and for like requests of one user."""
    columns = ("user", "name", "queue", "array_id", "cpus", "requested_seconds")
    keys = pd.DataFrame({name: getattr(jobs, name) for name in columns})
    keys.loc[jobs.array_id != "", "name"] = ""
    return keys.groupby(list(columns), dropna=False, sort=False).ngroup().to_numpy(dtype=np.int64)


def draw(beliefs: Beliefs, sweeps: Rows, futures: int, rng: np.random.Generator) -> Draws:
    levels = ndtr(_together(sweeps, futures, rng))
    runtime = np.maximum(beliefs.runtime.quantile(levels), 1.0)
    return Draws(
        runtime, draw_bytes(beliefs, beliefs.outlived + levels * (1 - beliefs.outlived), sweeps, rng)
    )


def draw_bytes(beliefs: Beliefs, runtime_levels: Floats, sweeps: Rows, rng: np.random.Generator) -> Floats:
    """Bytes read and written, given where each runtime lies in the job's whole distribution."""
    amounts = np.zeros((2, *runtime_levels.shape))
    if any(part is not None for part in beliefs.io):
        length = ndtri(np.clip(runtime_levels, LEVELS[0], LEVELS[-1]))
        rest = _together(sweeps, len(runtime_levels), rng)
        levels = ndtr(BYTES_CORRELATION * length + np.sqrt(1 - BYTES_CORRELATION**2) * rest)
        for table, prediction in zip(amounts, beliefs.io, strict=True):
            if prediction is not None:
                table[:] = prediction.quantile(levels)
    return amounts


def _together(sweeps: Rows, futures: int, rng: np.random.Generator) -> Floats:
    """Standard normal draws, correlated within a sweep."""
    numbers, places = np.unique(sweeps, return_inverse=True)
    shared = rng.standard_normal((futures, len(numbers)))[:, places]
    own = rng.standard_normal((futures, len(sweeps)))
    mixed: Floats = np.sqrt(SWEEP_CORRELATION) * shared + np.sqrt(1 - SWEEP_CORRELATION) * own
    return mixed
