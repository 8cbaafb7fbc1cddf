"""The service's own routes."""

from importlib.metadata import version
from typing import Any

from fastapi import Depends, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from pydantic import ValidationError
from starlette.exceptions import HTTPException as StarletteHTTPException
from starlette.requests import ClientDisconnect

from jobcast.errors import InputError, JobcastError
from jobcast.serving.champions import Champions, NotFoundError, log
from jobcast.serving.efficiency.route import efficiency_routes
from jobcast.serving.forecast import forecast_routes
from jobcast.serving.metrics.route import metrics_routes
from jobcast.serving.plan.schemas import PlanRequest, PlanResponse
from jobcast.serving.predictions import Predictions
from jobcast.serving.recorder import Recorder
from jobcast.serving.schemas import Failure, PredictRequest, PredictResponse, fault_message
from jobcast.serving.turns import one_at_a_time
from jobcast.serving.usage import usage_routes
from jobcast.serving.web.app import add_pages
from jobcast.serving.web.errors import failure_page, is_for_a_person
from jobcast.serving.when.route import when_routes
from jobcast.store.database import DatabaseError

_FAILURES: dict[int | str, dict[str, Any]] = {
    status: {"model": Failure} for status in (400, 401, 403, 404, 408, 413, 415, 422, 429, 503)
}


def build_app(champions: Champions, recorder: Recorder) -> FastAPI:
    home = champions.home
    # The interactive documentation is off, since it loads its scripts from outside.
    app = FastAPI(
        title="jobcast", version=version("jobcast"), docs_url=None, redoc_url=None, responses=_FAILURES
    )
    alone = Depends(one_at_a_time(), scope="function")
    app.include_router(forecast_routes(home, alone))
    app.include_router(metrics_routes(champions, alone))
    app.include_router(when_routes(champions))
    app.include_router(efficiency_routes(home))
    app.include_router(usage_routes(home))
    predictions = Predictions(champions, recorder)

    # The body is read here, whatever its content type, so that `curl -d` works and parsing is done once.
    @app.post("/v1/predict", response_model=PredictResponse)
    async def predict(http: Request) -> Response:
        """Predicts what each job will use."""
        return await predictions.respond(http)

    @app.post("/v1/plan", response_model=PlanResponse)
    async def plan(http: Request) -> Response:
        """Says when each job would start and end if it were submitted now, and what would start it sooner."""
        return await predictions.plan(http)

    add_pages(app, champions)
    for kind in (
        ValidationError,
        RequestValidationError,
        StarletteHTTPException,
        JobcastError,
        DatabaseError,
        ClientDisconnect,
    ):
        app.add_exception_handler(kind, _failure)
    _describe_body(app)
    return app


def _failure(http: Request, error: Exception) -> Response:
    if is_for_a_person(http.scope) and not isinstance(error, ClientDisconnect):
        return failure_page(http.scope, error)
    if isinstance(error, ValidationError | RequestValidationError):
        return JSONResponse({"error": fault_message(error.errors()[0])}, 422)
    if isinstance(error, ClientDisconnect):
        return Response(status_code=408)
    if isinstance(error, StarletteHTTPException):
        return JSONResponse({"error": error.detail}, error.status_code, error.headers)
    if isinstance(error, NotFoundError | InputError):
        return JSONResponse({"error": str(error)}, 404 if isinstance(error, NotFoundError) else 422)
    # The cause may hold the database's address, so it goes to the log alone.
    log.warning("A request failed: %s", str(error).partition("\n")[0])
    return JSONResponse({"error": "The store or the registry is down."}, 503)


def _describe_body(app: FastAPI) -> None:
    """Adds the bodies that `predict` and `plan` parse themselves to the OpenAPI description."""
    description = app.openapi()
    for path, kind in ("/v1/predict", PredictRequest), ("/v1/plan", PlanRequest):
        schema = kind.model_json_schema(ref_template="#/components/schemas/{model}")
        description["components"]["schemas"] |= schema.pop("$defs")
        body = {"required": True, "content": {"application/json": {"schema": schema}}}
        description["paths"][path]["post"]["requestBody"] = body
    description["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
    description["security"] = [{}, {"token": []}]
