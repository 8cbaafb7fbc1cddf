"""MLflow runs: one for each site, target and model of a training."""

import io
import json
import logging
import os
import re
import shutil
import tempfile
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal
from urllib.parse import quote, urlsplit

import numpy as np
import pandas as pd
from filelock import FileLock
from mlflow import MlflowClient
from mlflow.entities import Metric, Param, ViewType
from mlflow.exceptions import MlflowException
from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository

from jobcast.errors import JobcastError
from jobcast.home import Home
from jobcast.models.registry import descriptions
from jobcast.settings import Settings
from jobcast.store.companions import companion_url

EXPERIMENT_PREFIX = "jobcast-"
PREDICTIONS, MODEL = "predictions.parquet", "model"
# The tag that the MLflow UI shows as the description of a run or an experiment.
NOTE = "mlflow.note.content"

logging.getLogger("mlflow").setLevel(logging.ERROR)
# It prints the traceback of a database error that it also raises.
logging.getLogger("mlflow.store.db.utils").setLevel(logging.CRITICAL)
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


def runs_page(experiment_ids: list[str]) -> str:
    """The address, within the MLflow UI, of the list of these experiments' runs."""
    # Without it, the UI shows its pages for language models.
    view = "workflowType=machine_learning"
    if len(experiment_ids) == 1:
        return f"/#/experiments/{experiment_ids[0]}/runs?{view}"
    if experiment_ids:
        return f"/#/compare-experiments/s?experiments={quote(json.dumps(experiment_ids))}&{view}"
    return f"/#/experiments?{view}"


def runs_link(settings: Settings, experiment_id: str | None) -> str | None:
    """The whole address, with no user or password in it. None if `mlflow_url` is not that of a web server."""
    server = settings.mlflow_url or f"http://127.0.0.1:{settings.up.mlflow_port}"
    address = urlsplit(re.sub(r"(?s)//.*@", "//", server))
    if address.scheme not in ("http", "https"):
        return None
    root = address._replace(query="", fragment="").geturl().rstrip("/")
    return root + runs_page([experiment_id] if experiment_id else [])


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
        began: float | None = None,
    ) -> str:
        """The run is RUNNING until `end`. `began` is when its work did."""
        now = int(time.time() * 1000)
        start = now if began is None else int(began * 1000)
        run_id: str = self.client.create_run(self._experiment(), start, dict(tags), name).info.run_id
        self.client.log_batch(
            run_id,
            [Metric(key, value, now, 0) for key, value in scores.items() if np.isfinite(value)],
            [Param(key, str(value)) for key, value in parameters.items()],
        )
        with tempfile.TemporaryDirectory() as folder:
            for file, content in files.items():
                Path(folder, file).write_bytes(content)
            self.client.log_artifacts(run_id, folder)
        return run_id

    def end(
        self,
        run_id: str,
        status: Literal["FINISHED", "FAILED", "KILLED"],
        more_seconds: float = 0,
        **tags: str,
    ) -> None:
        """It lasted for its replay and `more_seconds`, and not for the time that it waited for other runs."""
        run = self.client.get_run(run_id)
        seconds = run.data.metrics.get("replay_seconds", 0) + more_seconds
        self.tag(run_id, **tags)
        self.client.set_terminated(run_id, status, run.info.start_time + max(round(seconds * 1000), 1))

    def tag(self, run_id: str, **tags: str) -> None:
        for key, value in tags.items():
            self.client.set_tag(run_id, key, value)

    def runs(self, limit: int | None = None, **tags: str) -> list[Run]:
        """The runs with these tags, latest first. The values are jobcast's own, never users' text."""
        return self._search(" and ".join(f"tags.{key} = '{value}'" for key, value in tags.items()), limit)

    def begun_before(self, moment: float) -> list[Run]:
        return self._search(f"attributes.start_time < {max(int(moment * 1000), 0)}", None)

    def running(self) -> list[Run]:
        return self._search("attributes.status = 'RUNNING'", None)

    def _search(self, wanted: str, limit: int | None) -> list[Run]:
        experiment = self.client.get_experiment_by_name(self._experiment_name)
        if experiment is None:
            return []
        found: list[Any] = []
        token = None
        while True:
            page = self.client.search_runs(
                [experiment.experiment_id], wanted, ViewType.ACTIVE_ONLY, limit or 1000, page_token=token
            )
            found += page
            if limit or not (token := page.token):
                return [_run(each) for each in found]

    def run(self, run_id: str) -> Run:
        return _run(self.client.get_run(run_id))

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

    def delete_model(self, run_id: str) -> None:
        """The model's files among the run's artifacts, whole or not."""
        if self.client.list_artifacts(run_id, MODEL):
            address = self.client.get_run(run_id).info.artifact_uri
            get_artifact_repository(address, self.client.tracking_uri).delete_artifacts(MODEL)  # type: ignore[no-untyped-call]

    def link(self) -> str:
        """The site's runs in the MLflow UI."""
        return runs_link(self._home.settings, self._experiment()) or f"the experiment {self._experiment_name}"

    def experiment_id(self) -> str | None:
        """It creates none."""
        experiment = self.client.get_experiment_by_name(self._experiment_name)
        return str(experiment.experiment_id) if experiment else None

    @property
    def _experiment_name(self) -> str:
        return EXPERIMENT_PREFIX + self.site

    @property
    def _artifacts(self) -> Path:
        return self._home.folder("mlflow", "artifacts") / self.site

    def _experiment(self) -> str:
        with FileLock(self._home.folder("locks") / "mlflow.lock"):
            experiment = self.client.get_experiment_by_name(self._experiment_name)
            if experiment is None:
                location = None if self._home.settings.mlflow_url else self._artifacts.as_uri()
                kind = {"mlflow.experimentKind": "custom_model_development"}
                self.client.create_experiment(self._experiment_name, location, kind)
                experiment = self.client.get_experiment_by_name(self._experiment_name)
                assert experiment is not None
            if experiment.lifecycle_stage != "active":
                self.client.restore_experiment(experiment.experiment_id)
            if NOTE not in experiment.tags:
                note = descriptions.of_experiment(self.site)
                self.client.set_experiment_tag(experiment.experiment_id, NOTE, note)
            return str(experiment.experiment_id)


def _run(found: Any) -> Run:
    return Run(found.info.run_id, found.info.start_time / 1000, found.data.tags, found.data.metrics)


def parquet_bytes(table: pd.DataFrame) -> bytes:
    content = io.BytesIO()
    table.to_parquet(content, index=False)
    return content.getvalue()
