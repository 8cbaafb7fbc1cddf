"""MLflow's server for the home, behind the home's password. uvicorn calls `create_app`."""

import base64
import hmac
import os
import re

from starlette.concurrency import run_in_threadpool
from starlette.responses import PlainTextResponse, RedirectResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from jobcast.home import Home
from jobcast.models.registry.tracking import EXPERIMENT_PREFIX, backend_url, connect, runs_page

# MLflow's assistant and gateway would pass what they are shown to language models outside the site.
_LANGUAGE_MODELS = re.compile(r"/gateway/|/(ajax-)?api/[^/]+/mlflow/assistant")


def create_app() -> ASGIApp:
    home = Home()
    client = connect(home)
    # The names by which `mlflow server` hands its options to its workers.
    os.environ.update(
        _MLFLOW_SERVER_FILE_STORE=backend_url(home),
        _MLFLOW_SERVER_ARTIFACT_ROOT=home.folder("mlflow", "artifacts").as_uri(),
        MLFLOW_SERVER_ENABLE_JOB_EXECUTION="false",
    )
    from mlflow.server.fastapi_app import app

    expected = b"Basic " + base64.b64encode(f"admin:{home.password()}".encode())
    refusal = PlainTextResponse("Sign in as admin.", 401, {"WWW-Authenticate": 'Basic realm="jobcast"'})

    absent = PlainTextResponse("Switched off.", 404)

    def every_sites_runs() -> RedirectResponse:
        """`jobcast up` prints this address before a site need have an experiment."""
        experiments = client.search_experiments(filter_string=f"name LIKE '{EXPERIMENT_PREFIX}%'")
        return RedirectResponse(runs_page([each.experiment_id for each in experiments]))

    async def guarded(scope: Scope, receive: Receive, send: Send) -> None:
        given = dict(scope.get("headers", ())).get(b"authorization", b"")
        is_open = scope["type"] == "lifespan" or scope["path"] == "/health"
        if not (is_open or hmac.compare_digest(given, expected)):
            return await refusal(scope, receive, send)
        if scope.get("path") == "/runs":
            return await (await run_in_threadpool(every_sites_runs))(scope, receive, send)
        await (absent if _LANGUAGE_MODELS.match(scope.get("path", "")) else app)(scope, receive, send)

    return guarded
