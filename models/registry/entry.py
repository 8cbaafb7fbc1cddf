"""What `mlflow.pyfunc.load_model` runs. MLflow keeps this file as code, so no model needs a pickle."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from mlflow.models import set_model
from mlflow.pyfunc.model import PythonModel

from jobcast.features.history import History, Queries
from jobcast.jobs import TIME_COLUMNS, Submissions, eligible_times, job_table
from jobcast.models.families import load_model
from jobcast.targets import WAIT


class JobcastModel(PythonModel):
    """Takes a job table, and predicts each row from what was known at its submission, or for a wait when eligible."""

    def load_context(self, context: Any) -> None:
        self.model = load_model(Path(context.artifacts["model"]))

    def predict(self, context: Any, model_input: pd.DataFrame, params: Any = None) -> pd.DataFrame:
        epoch = pd.Timestamp(0, tz="UTC")
        times = {
            name: (pd.to_datetime(model_input[name], utc=True, format="ISO8601") - epoch).dt.total_seconds()
            for name in TIME_COLUMNS
            if name in model_input and not pd.api.types.is_numeric_dtype(model_input[name])
        }
        table = job_table(model_input.assign(**times))
        jobs = Submissions.of_table(table)
        if self.model.target is WAIT:
            jobs = replace(jobs, submit=eligible_times(table))
        prediction = self.model.predict(Queries(jobs, jobs.submit, np.zeros(len(jobs))), History(table))
        return pd.DataFrame({"job_id": jobs.job_id} | prediction.columns())


set_model(JobcastModel())
