"""`POST /v1/predict` and `POST /v1/plan`, from the body's bytes to the answer's."""

import asyncio
import json
from collections.abc import AsyncIterator, Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Generic

from fastapi import Request, Response
from fastapi.responses import StreamingResponse
from starlette.concurrency import run_in_threadpool

from jobcast.serving.access import RefusedError, Viewer, viewer_of
from jobcast.serving.answers import Answerer
from jobcast.serving.bodies import R, job_edges, read_request
from jobcast.serving.champions import Champions, SiteState
from jobcast.serving.plan.route import written_plans
from jobcast.serving.plan.schemas import PlanRequest
from jobcast.serving.recorder import Note, Recorder, notes_of
from jobcast.serving.schemas import PredictRequest
from jobcast.serving.turns import Turns, after_predictions
from jobcast.steps import Steps

# A body within both of these is parsed in well under a millisecond, whatever it holds.
TINY_BYTES, TINY_COMMAS = 16_384, 200
# A request within both of these goes before larger ones. A hook's script fits.
SMALL_BYTES, SMALL_JOBS = 524_288, 8


@dataclass(frozen=True)
class _Route(Generic[R]):
    """`written` gives the answer's JSON in parts. A request of over `small_jobs` jobs is large."""

    kind: type[R]
    written: Callable[[R, SiteState], Steps[list[bytes]]]
    small_jobs: int


class Predictions:
    def __init__(self, champions: Champions, recorder: Recorder) -> None:
        self._champions, self._recorder, self._turns = champions, recorder, Turns()

    async def respond(self, http: Request) -> Response:
        """What a user asks for is not kept: only a job's first answer is, and its id may be another user's."""
        written = partial(self._written, is_kept=viewer_of(http).user is None)
        return await self._respond(http, _Route(PredictRequest, written, SMALL_JOBS))

    async def plan(self, http: Request) -> Response:
        """One plan is as much work as several predictions."""
        return await self._respond(http, _Route(PlanRequest, self._planned, 1))

    async def _respond(self, http: Request, route: _Route[R]) -> Response:
        body, turns = await http.body(), self._turns
        if len(body) <= TINY_BYTES and body.count(b",") <= TINY_COMMAS:
            request = route.kind.model_validate_json(body)
            if len(request.jobs) == 1:
                is_quick = route.kind is PredictRequest and not request.check_partition
                return await self._answer(http, route, request, at_once=is_quick)
        max_jobs, is_large = (
            self._champions.home.settings.service.max_jobs_per_request,
            len(body) > SMALL_BYTES,
        )
        edges = await turns.run(job_edges(body, max_jobs), http.is_disconnected, is_large=is_large)
        is_large = is_large or len(edges) - 1 > route.small_jobs
        async with turns.place(is_large):
            reading = read_request(body, edges, route.kind)
            request = await turns.run(reading, http.is_disconnected, is_large=is_large)
            return await self._answer(http, route, request, is_large=is_large)

    async def _answer(
        self, http: Request, route: _Route[R], request: R, *, is_large: bool = False, at_once: bool = False
    ) -> Response:
        viewer, champions = viewer_of(http), self._champions
        limit_to(viewer, request)
        state = champions.at_hand(request) or await run_in_threadpool(
            champions.state_for, request, not viewer.sees_all_users
        )
        steps = route.written(request, state)
        parts = await self._turns.run(steps, http.is_disconnected, is_large=is_large, at_once=at_once)
        if not is_large:
            return Response(b"".join(parts), media_type="application/json")
        length = {"Content-Length": str(sum(map(len, parts)))}
        return StreamingResponse(_one_by_one(parts), headers=length, media_type="application/json")

    def _planned(self, request: PlanRequest, state: SiteState) -> Steps[list[bytes]]:
        return after_predictions(written_plans(self._champions.home, request, state))

    def _written(self, request: PredictRequest, state: SiteState, is_kept: bool) -> Steps[list[bytes]]:
        """The answer's JSON, in parts. As text it is smaller, and the garbage collector need not walk it."""
        answerer = Answerer(self._champions.home, request, state.models, state.history, state.info)
        parts: list[bytes] = []
        notes: list[Note] = []
        for jobs in answerer.batches():
            answers, texts = (yield from answerer.answers(jobs)), [""] if parts else []
            for own in answers:
                texts.append(json.dumps(own, allow_nan=False))
                yield
            parts.append(", ".join(texts).encode())
            notes += notes_of(request, jobs, answers)
        if is_kept:
            self._recorder.keep(request.site, notes)
        return [b'{"predictions": [', *parts, b"]}"]


def limit_to(viewer: Viewer, request: PredictRequest) -> None:
    """Refuses what the viewer may not ask. The jobs that one user asks about become that user's."""
    viewer.check_site(request.site)
    if viewer.sees_all_users:
        return
    if request.models_as_of is not None:
        raise RefusedError("models_as_of needs a token with the scope 'read'.")
    if viewer.user is not None:
        for job in request.jobs:
            job.user = viewer.chosen_user(job.user)
    elif request.explain or request.outcomes:
        raise RefusedError("explain and outcomes need a token with the scope 'read', or a user's own.")


async def _one_by_one(parts: Sequence[bytes]) -> AsyncIterator[bytes]:
    for part in parts:
        yield part
        await asyncio.sleep(0)  # Sending to a fast reader never waits, and so would let nothing else run.
