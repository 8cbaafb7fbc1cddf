"""Runtimes of jobs whose time limit was changed after submission.

Models learn from requests, and answer within them. So a job whose limit was lowered is asked about as it was
submitted, and the answer is cut. A limit is raised because the job needs more than it asked for, so that job
is asked about with its new limit, as one that has outlived its request.
"""

from dataclasses import replace

import numpy as np
import pandas as pd

from jobcast.forecasting.draws import QueuePredictions
from jobcast.jobs import Floats, column_array, limits_in_force, runtime_seconds

# Slurm rounds a limit up to whole minutes, which is no extension.
_ROUNDING_SECONDS = 60


def as_asked(queue: pd.DataFrame, moment: float) -> pd.DataFrame:
    """The jobs to send to the service, with `elapsed_seconds`: how long each is known to run at least."""
    request, elapsed = column_array(queue, "requested_seconds"), _elapsed_seconds(queue, moment)
    raised = column_array(queue, "limit_seconds") >= request + _ROUNDING_SECONDS
    return queue.assign(
        requested_seconds=np.where(raised, limits_in_force(queue), request),
        elapsed_seconds=np.where(raised, np.maximum(elapsed, request), elapsed),
    )


def within_lowered_limits(
    predictions: QueuePredictions, queue: pd.DataFrame, moment: float
) -> QueuePredictions:
    limit, runtime = column_array(queue, "limit_seconds"), predictions.runtime
    lowered = (limit > 0) & (limit < np.nan_to_num(column_array(queue, "requested_seconds"), nan=np.inf))
    most = np.where(lowered, np.maximum(limit, _elapsed_seconds(queue, moment)), np.inf)
    assert runtime.quantiles is not None
    estimate, quantiles = np.minimum(runtime.estimate, most), np.minimum(runtime.quantiles, most[:, None])
    return replace(predictions, runtime=replace(runtime, estimate=estimate, quantiles=quantiles))


def _elapsed_seconds(queue: pd.DataFrame, moment: float) -> Floats:
    return np.nan_to_num(runtime_seconds(queue, moment))
