"""A model in MLflow's own format, which `mlflow.pyfunc.load_model` reads."""

import tempfile
from importlib.metadata import version as package_version
from pathlib import Path

import mlflow.pyfunc
import numpy as np
import pandas as pd
from mlflow.models import ModelSignature
from mlflow.types.schema import AnyType, ColSpec, Schema

from jobcast.jobs import COLUMNS
from jobcast.models.contract import Model
from jobcast.prediction import LEVELS, Prediction
from jobcast.targets import Target

# Invented, since a model's files must hold no real job.
_EXAMPLE = {
    "job_id": "1",
    "submit": "2025-01-01T00:00:00Z",
    "user": "user1",
    "cpus": 4,
    "requested_seconds": 3600,
}


def pack(model: Model, folder: Path) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        model.save(Path(scratch, "model"))
        mlflow.pyfunc.save_model(
            folder,
            python_model=str(Path(__file__).with_name("entry.py")),
            artifacts={"model": str(Path(scratch, "model"))},
            pip_requirements=[f"jobcast=={package_version('jobcast')}"],
            signature=signature(model.target),
            input_example=pd.DataFrame([_EXAMPLE]),
        )


def signature(target: Target) -> ModelSignature:
    """Inputs may have any type. MLflow would refuse whole numbers in a `double` column, and an empty `string`
    column, and a job table that is read from CSV has both.
    """
    inputs = [ColSpec(AnyType(), name, required=name == "submit") for name in COLUMNS]  # type: ignore[no-untyped-call]
    answer = Prediction(np.ones(1), np.ones((1, len(LEVELS))))
    columns = (answer.as_classes(target) if target.is_class else answer).columns()
    outputs = [ColSpec("long" if own.dtype.kind == "i" else "double", name) for name, own in columns.items()]
    return ModelSignature(Schema([*inputs]), Schema([ColSpec("string", "job_id"), *outputs]))
