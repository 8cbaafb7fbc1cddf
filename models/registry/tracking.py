"""MLflow runs: one for each site, target and model of a training."""

import io
import logging
import os
import shutil
import tempfile
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from filelock import FileLock
from mlflow import MlflowClient
from mlflow.entities import Metric, Param, ViewType
from mlflow.exceptions import MlflowException

from jobcast.errors import JobcastError
from jobcast.home import Home
from jobcast.store.companions import companion_url

PREDICTIONS = "predictions.parquet"

logging.getLogger("mlflow").setLevel(logging.ERROR)
logging.getLogger("alembic").setLevel(logging.ERROR)
os.environ.setdefault("MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR", "false")
os.environ.setdefault("MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT", "true")
os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "2")


def backend_url(home: Home) -> str:
    """MLflow's own database: beside the store in PostgreSQL, or else a file of the home."""
    return companion_url(home, "mlflow") or f"sqlite:///{home.folder('mlflow') / 'mlflow.db'}"


def connect(home: Home) -> MlflowClient:
    url = home.settings.mlflow_url or backend_url(home)
    # Two processes that create MLflow's tables at once crash one of them.
    with FileLock(home.folder("locks") / "mlflow.lock"), explained():
        return MlflowClient(url, url)


@contextmanager
def explained() -> Iterator[None]:
    try:
        yield
    except MlflowException as error:
        raise JobcastError(f"MLflow failed: {error.message.splitlines()[0]}") from error


@dataclass(frozen=True)
class Run:
    id: str
    started: float
    tags: dict[str, str]
    scores: dict[str, float]


class Tracking:
    """A site's experiment. Runs are named `target/model` and share score names, so they compare in the UI."""

    def __init__(self, home: Home, site: str) -> None:
        self.client, self.site, self._home = connect(home), site, home

    def log(
        self,
        name: str,
        tags: Mapping[str, str],
        parameters: Mapping[str, Any],
        scores: Mapping[str, float],
        files: Mapping[str, bytes],
    ) -> str:
        run_id: str = self.client.create_run(self._experiment(), tags=dict(tags), run_name=name).info.run_id
        now = int(time.time() * 1000)
        self.client.log_batch(
            run_id,
            [Metric(key, value, now, 0) for key, value in scores.items() if np.isfinite(value)],
            [Param(key, str(value)) for key, value in parameters.items()],
        )
        with tempfile.TemporaryDirectory() as folder:
            for file, content in files.items():
                Path(folder, file).write_bytes(content)
            self.client.log_artifacts(run_id, folder)
        self.client.set_terminated(run_id)
        return run_id

    def tag(self, run_id: str, **tags: str) -> None:
        for key, value in tags.items():
            self.client.set_tag(run_id, key, value)

    def runs(self, limit: int | None = None, **tags: str) -> list[Run]:
        """The runs with these tags, latest first. The values are jobcast's own, never users' text."""
        experiment = self.client.get_experiment_by_name(self._experiment_name)
        if experiment is None:
            return []
        wanted = " and ".join(f"tags.{key} = '{value}'" for key, value in tags.items())
        found: list[Any] = []
        token = None
        while True:
            page = self.client.search_runs(
                [experiment.experiment_id], wanted, ViewType.ACTIVE_ONLY, limit or 1000, page_token=token
            )
            found += page
            if limit or not (token := page.token):
                return [
                    Run(r.info.run_id, r.info.start_time / 1000, r.data.tags, r.data.metrics) for r in found
                ]

    def latest_contest(self, target: str) -> list[Run]:
        """The runs of the latest training of `target` that came to a decision."""
        closing = self.runs(limit=1, target=target, purpose="contest", closes="yes")
        return self.runs(target=target, training=closing[0].tags["training"]) if closing else []

    def scores(self, run_id: str) -> dict[str, float]:
        return dict(self.client.get_run(run_id).data.metrics)

    def predictions(self, run_id: str) -> pd.DataFrame:
        with tempfile.TemporaryDirectory() as folder:
            return pd.read_parquet(self.client.download_artifacts(run_id, PREDICTIONS, folder))

    def delete(self, run_id: str) -> None:
        """With its artifacts, where they are the home's. A remote server's are left to its `mlflow gc`."""
        self.client.delete_run(run_id)
        shutil.rmtree(self._artifacts / run_id, ignore_errors=True)

    @property
    def _experiment_name(self) -> str:
        return f"jobcast-{self.site}"

    @property
    def _artifacts(self) -> Path:
        return self._home.folder("mlflow", "artifacts") / self.site

    def _experiment(self) -> str:
        with FileLock(self._home.folder("locks") / "mlflow.lock"):
            experiment = self.client.get_experiment_by_name(self._experiment_name)
            if experiment is None:
                location = None if self._home.settings.mlflow_url else self._artifacts.as_uri()
                kind = {"mlflow.experimentKind": "custom_model_development"}
                return self.client.create_experiment(self._experiment_name, location, kind)
            if experiment.lifecycle_stage != "active":
                self.client.restore_experiment(experiment.experiment_id)
            return str(experiment.experiment_id)


def parquet_bytes(table: pd.DataFrame) -> bytes:
    content = io.BytesIO()
    table.to_parquet(content, index=False)
    return content.getvalue()
