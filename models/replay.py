"""The one replay behind reports, benchmarks and the promotion gate."""

import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from jobcast import progress
from jobcast.errors import JobcastError
from jobcast.features.history import History
from jobcast.jobs import Floats, Rows
from jobcast.models.contract import Model, RefitSchedule
from jobcast.models.scores import score
from jobcast.prediction import Prediction
from jobcast.targets import RUNTIME, Target

WARM_UP_SHARE = 0.2
BATCH_JOBS = 10_000


@dataclass(frozen=True)
class Replay:
    """A model's predictions for `rows` of a history, and what really happened."""

    model: str
    target: Target
    rows: Rows
    actual: Floats
    prediction: Prediction
    fit_seconds: list[float]

    @property
    def scores(self) -> dict[str, float]:
        return score(self.target, self.actual, self.prediction)

    def only(self, rows: Rows) -> Self:
        kept = np.isin(self.rows, rows)
        return replace(
            self, rows=self.rows[kept], actual=self.actual[kept], prediction=self.prediction.take(kept)
        )

    def table(self, history: History) -> pd.DataFrame:
        actual = self.actual.astype(np.int64) if self.target.is_class else self.actual
        return pd.DataFrame(
            {"job_id": history.jobs.job_id[self.rows], "actual": actual} | self.prediction.columns()
        )


def scored_rows(history: History, target: Target) -> Rows:
    """Of the jobs that ran for more than 0 s, all after the first fifth whose target is known."""
    ran = np.flatnonzero(np.isfinite(history.amounts(RUNTIME)))
    later = ran[int(len(ran) * WARM_UP_SHARE) :]
    return later[np.isfinite(history.amounts(target)[later])]


def replay(
    model: Model,
    history: History,
    rows: Rows | None = None,
    refit_schedule: RefitSchedule | None = None,
    lag_seconds: float = 0,
    stage: str | None = None,
) -> Replay:
    """Predicts `rows` (ascending; by default the scored ones) in order of submission, refitting on the way.

    An outcome arrives only when its job ends, and `lag_seconds` later in the logs. So each fit gets the jobs
    that had ended when its first query was asked, and each query is cut at its own moment. With jobs
    submitted at 0, 10 and 20 that end at 50, 15 and 25, the third is predicted from the second alone.
    """
    target, refit_schedule = model.target, refit_schedule or model.refit_schedule
    rows = scored_rows(history, target) if rows is None else rows
    if not len(rows):
        raise JobcastError(
            f"No job after the warm-up has a known {target.label}, so there is nothing to score."
        )
    batches, fit_seconds, done = [], [], 0
    for period in _periods(rows, refit_schedule):
        began = time.perf_counter()
        moment = history.jobs.submit[period[0]] - lag_seconds
        model.fit(history.examples(target, moment, refit_schedule.window, lag_seconds), history)
        fit_seconds.append(time.perf_counter() - began)
        for first in range(0, len(period), BATCH_JOBS):
            batches.append(
                model.predict(history.queries(period[first : first + BATCH_JOBS], lag_seconds), history)
            )
            done += len(batches[-1])
            if stage:
                progress.report(stage, done, len(rows))
    actual = target.truth(history.amounts(target)[rows])
    return Replay(model.name, target, rows, actual, Prediction.join(batches), fit_seconds)


def _periods(rows: Rows, refit_schedule: RefitSchedule) -> Iterator[Rows]:
    """The rows between one fit and the next. A row's number is the count of submissions before it."""
    while len(rows):
        gap = max(refit_schedule.every, int(refit_schedule.growth * rows[0]))
        stop = int(np.searchsorted(rows, rows[0] + gap))
        yield rows[:stop]
        rows = rows[stop:]
