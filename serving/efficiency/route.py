"""`GET /v1/efficiency`."""

from typing import Annotated

from fastapi import APIRouter, Depends, HTTPException, Query, Request, Response

from jobcast.efficiency import Efficiency
from jobcast.home import Home
from jobcast.serving.access import viewer_of
from jobcast.serving.efficiency.answerer import MOST_SWEEPS, SWEEPS, EfficiencyAnswerer
from jobcast.serving.forecast import Name
from jobcast.serving.priority import giving_way
from jobcast.serving.turns import one_at_a_time

_Optional = Annotated[str, Query(max_length=200, pattern=r"^[^\x00]*$")]


def efficiency_routes(home: Home) -> APIRouter:
    router, alone = APIRouter(), Depends(one_at_a_time(), scope="function")

    @router.get("/v1/efficiency", response_model=Efficiency, dependencies=[alone])
    def efficiency(
        http: Request,
        site: Name,
        job_id: _Optional = "",
        user: _Optional = "",
        last: Annotated[int, Query(ge=1, le=MOST_SWEEPS)] = SWEEPS,
    ) -> Response:
        """What a job, an array or a user's `last` sweeps asked for and used, and what to ask for next time."""
        viewer, job_id = viewer_of(http), job_id.strip()
        viewer.check_site(site)
        # A viewer who sees no names must not learn whose a job is by trying them.
        owner = viewer.chosen_user(user) if user or not job_id else None
        with giving_way():
            answerer = EfficiencyAnswerer(home, site, viewer)
            if job_id:
                answer = answerer.of_job(job_id, owner)
            elif owner:
                answer = answerer.of_user(owner, last)
            else:
                raise HTTPException(422, "Give a job_id or a user.")
            return Response(answer.model_dump_json(), media_type="application/json")

    return router
