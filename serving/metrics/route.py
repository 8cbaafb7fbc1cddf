"""`GET /v1/metrics`."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from fastapi import APIRouter, Request, Response
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from prometheus_client.metrics_core import Metric

from jobcast.errors import JobcastError
from jobcast.serving.access import Viewer, viewer_of
from jobcast.serving.champions import Champions
from jobcast.serving.metrics.forecast import forecast_metrics
from jobcast.serving.metrics.load import load_metrics
from jobcast.serving.metrics.models import site_metrics
from jobcast.store.database import DatabaseError


def metrics_routes(champions: Champions, alone: Any) -> APIRouter:
    """`alone` is the dependency that lets only one costly request run at a time."""
    router = APIRouter()

    @router.get(
        "/v1/metrics",
        response_class=Response,
        responses={200: {"content": {"text/plain": {}}}},
        dependencies=[alone],
    )
    def metrics(http: Request) -> Response:
        """The queue by partition, models, live accuracy, drift, data age and forecasts, for Prometheus."""
        return Response(generate_latest(_Metrics(champions, viewer_of(http))), media_type=CONTENT_TYPE_LATEST)

    return router


class _Metrics:
    def __init__(self, champions: Champions, viewer: Viewer) -> None:
        self._champions, self._viewer = champions, viewer

    def collect(self) -> Iterator[Metric]:
        families: list[Metric] = [*site_metrics(self._champions), *load_metrics(self._champions)]
        # With the store down, the metric that says so must still be served.
        with suppress(JobcastError, DatabaseError):
            families += forecast_metrics(self._champions.home)
        for family in families:
            family.samples = [each for each in family.samples if self._viewer.opens(each.labels["site"])]
            yield family
