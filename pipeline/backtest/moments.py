"""The forecast that is served, made at past moments. Only the answers of its models come from a replay."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from jobcast.forecasting.draws import QueuePredictions
from jobcast.forecasting.futures import Futures, sample_futures
from jobcast.forecasting.limits import as_asked, within_lowered_limits
from jobcast.forecasting.snapshot import Situation
from jobcast.forecasting.starts import Waits, eligible_rows
from jobcast.jobs import TIME_COLUMNS, Floats, column_array, eligible_times
from jobcast.pipeline.backtest.hindcast import Asked
from jobcast.pipeline.forecast.site import Site
from jobcast.settings.forecast import ForecastSettings

# The column that has each job's row in the history.
ROW = "history_row"


def numbered(site: Site) -> Site:
    return replace(site, jobs=site.jobs.assign(**{ROW: np.arange(len(site.jobs))}))


@dataclass(frozen=True)
class PastQuestions:
    """What a series of forecasts ask: of the `jobs` of each queue, and of the `waits` of the eligible ones."""

    jobs: Asked
    waits: Asked

    @classmethod
    def of(cls, queues: pd.DataFrame, moments: Floats) -> Self:
        """`queues` follow each other in one table, and `moments` has the forecast's for each row."""
        jobs, rows = from_moments(queues, moments), queues[ROW].to_numpy()
        asked = as_asked(jobs, 0)
        request, elapsed = (column_array(asked, name) for name in ("requested_seconds", "elapsed_seconds"))
        waited = Asked(rows, moments, request, -eligible_times(jobs))
        return cls(Asked(rows, moments, request, elapsed), waited.take(eligible_rows(jobs, 0)))


def from_moments(jobs: pd.DataFrame, moments: Floats) -> pd.DataFrame:
    """Counts each row's times from its own moment, so that one call can treat the queues of many."""
    return jobs.assign(**{name: jobs[name] - moments for name in TIME_COLUMNS})


def past_futures(
    situations: Iterable[Situation], jobs: QueuePredictions, waits: Waits | None, settings: ForecastSettings
) -> Iterator[tuple[Situation, Futures]]:
    """`jobs` and `waits` answer the `PastQuestions` of these situations."""
    first_job = first_wait = 0
    for now in situations:
        size, eligible = len(now.queue), len(eligible_rows(now.queue, now.moment))
        own = within_lowered_limits(jobs.take(slice(first_job, first_job + size)), now.queue, now.moment)
        own_waits = waits.take(slice(first_wait, first_wait + eligible)) if waits else None
        yield now, sample_futures(now, own, settings, own_waits)
        first_job, first_wait = first_job + size, first_wait + eligible
