"""`GET /v1/when`."""

from fastapi import APIRouter, Depends, Request, Response

from jobcast.serving.access import viewer_of
from jobcast.serving.champions import Champions
from jobcast.serving.forecast import Name
from jobcast.serving.priority import giving_way
from jobcast.serving.turns import one_at_a_time
from jobcast.serving.when.answerer import WhenAnswerer
from jobcast.when import When


def when_routes(champions: Champions) -> APIRouter:
    router, answerer = APIRouter(), WhenAnswerer(champions)

    @router.get("/v1/when", response_model=When, dependencies=[Depends(one_at_a_time(), scope="function")])
    def when(http: Request, site: Name, job_id: Name) -> Response:
        """When a job, or each task of an array, should start and end, and why it waits. Or how it ended."""
        with giving_way():
            answer = answerer.answer(site, job_id, viewer_of(http).user)
            return Response(answer.model_dump_json(), media_type="application/json")

    return router
