"""The one replay behind reports, benchmarks, backtests and the promotion gate."""

import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from jobcast import progress
from jobcast.errors import JobcastError
from jobcast.features.history import History, Queries
from jobcast.jobs import Floats, Rows
from jobcast.models.contract import Model, RefitSchedule
from jobcast.models.scores import score
from jobcast.prediction import Prediction
from jobcast.targets import RUNTIME, Target

WARM_UP_SHARE = 0.2
BATCH_JOBS = 10_000


@dataclass(frozen=True)
class Recall:
    """A history that forgets. `history_for` gives what is left of it for queries within `every` submissions."""

    every: int
    history_for: Callable[[Queries], History]


@dataclass(frozen=True)
class Replay:
    """A model's predictions for `rows` of a history, and what really happened. It took `seconds` from `began`."""

    model: str
    target: Target
    rows: Rows
    actual: Floats
    prediction: Prediction
    fit_seconds: list[float]
    lag_seconds: float = 0
    began: float = 0
    seconds: float = 0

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
    recall: Recall | None = None,
) -> Replay:
    """Predicts `rows` (ascending; by default the scored ones) in order of submission, and scores them.

    Each is asked about as it is submitted, and answered as it would be served. See `predict_in_order` for what
    the model knows by then.
    """
    target, began = model.target, time.time()
    rows = scored_rows(history, target) if rows is None else rows
    if not len(rows):
        raise JobcastError(
            f"No job after the warm-up has a known {target.label}, so there is nothing to score."
        )
    queries = history.queries(rows, lag_seconds, target)
    order = np.argsort(queries.as_of, kind="stable")
    # A row's number is the count of submissions before it. A wait may be asked about later than that.
    submitted = np.maximum(rows, np.searchsorted(history.jobs.submit, queries.jobs.submit))[order]
    prediction, fit_seconds = predict_in_order(
        model,
        history,
        queries.take(order),
        np.maximum.accumulate(submitted),
        refit_schedule,
        lag_seconds,
        stage,
        past_limit=False,
        recall=recall,
    )
    prediction = prediction.take(np.argsort(order))
    actual = target.truth(history.amounts(target)[rows])
    return Replay(
        model.name, target, rows, actual, prediction, fit_seconds, lag_seconds, began, time.time() - began
    )


def predict_in_order(
    model: Model,
    history: History,
    queries: Queries,
    submitted: Rows,
    refit_schedule: RefitSchedule | None = None,
    lag_seconds: float = 0,
    stage: str | None = None,
    past_limit: bool = True,
    recall: Recall | None = None,
    outcomes: bool = False,
) -> tuple[Prediction, list[float]]:
    """Answers `queries`, which are in order of time, refitting on the way. Also returns each fit's seconds.

    An outcome arrives only when its job ends, and `lag_seconds` later in the logs: each query's `as_of` lies that
    long before it is asked. Each fit gets the jobs that had ended by its first query's `as_of`, and each query is
    cut at its own. With jobs submitted at 0, 10 and 20 that end at 50, 15 and 25, the third is predicted from the
    second alone. `submitted` counts the jobs submitted before each query, which is what makes a refit due.
    By default the answers are those that a forecast gets, whose runtimes may pass their limits.
    """
    schedule = refit_schedule or model.refit_schedule
    batches, fit_seconds, done = [], [], 0
    while done < len(queries):
        began = time.perf_counter()
        model.fit(history.examples(model.target, queries.as_of[done], schedule.window, lag_seconds), history)
        fit_seconds.append(time.perf_counter() - began)
        gap = max(schedule.every, int(schedule.growth * submitted[done]))
        next_fit = int(np.searchsorted(submitted, submitted[done] + gap))
        while done < next_fit:
            stop = min(done + BATCH_JOBS, next_fit)
            if recall:
                stop = min(stop, int(np.searchsorted(submitted, submitted[done] + recall.every)))
            batch = queries.take(slice(done, stop))
            batches.append(
                model.predict(batch, recall.history_for(batch) if recall else history, past_limit=past_limit)
            )
            if outcomes:
                batches[-1] = model.with_outcomes(batches[-1], batch, history)
            done += len(batches[-1])
            if stage:
                progress.report(stage, done, len(queries))
    return Prediction.join(batches or [model.predict(queries, history)]), fit_seconds
