"""`POST /v1/plan`, from a request to the answer's bytes. Nothing is kept, since no job has been submitted."""

import json

from jobcast.home import Home
from jobcast.serving.champions import SiteState
from jobcast.serving.plan.planner import Planner, as_json
from jobcast.serving.plan.schemas import PlanRequest
from jobcast.steps import Steps


def written_plans(home: Home, request: PlanRequest, state: SiteState) -> Steps[list[bytes]]:
    planner = Planner(home, request, state)
    parts = [planner.heading.model_dump_json().removesuffix("}").encode() + b', "plans": [']
    for number, job in enumerate(request.jobs):
        yield
        text = json.dumps(as_json((yield from planner.plan(job))), allow_nan=False)
        parts.append((f", {text}" if number else text).encode())
    return [*parts, b"]}"]
