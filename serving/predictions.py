"""`POST /v1/predict`, from the body's bytes to the answer's."""

import asyncio
import json
from collections.abc import AsyncIterator, Sequence

from fastapi import HTTPException, Request, Response
from fastapi.responses import StreamingResponse
from starlette.concurrency import run_in_threadpool

from jobcast.serving.answers import Answerer
from jobcast.serving.bodies import job_edges, read_request
from jobcast.serving.champions import Champions
from jobcast.serving.recorder import Note, Recorder, notes_of
from jobcast.serving.schemas import PredictRequest
from jobcast.serving.turns import Turns
from jobcast.steps import Steps

# A body within both of these is parsed in well under a millisecond, whatever it holds.
TINY_BYTES, TINY_COMMAS = 16_384, 200
# A request within both of these goes before larger ones. A hook's script fits.
SMALL_BYTES, SMALL_JOBS = 524_288, 8


class Predictions:
    def __init__(self, champions: Champions, recorder: Recorder) -> None:
        self._champions, self._recorder, self._turns = champions, recorder, Turns()

    async def respond(self, http: Request) -> Response:
        body, turns = await http.body(), self._turns
        if len(body) <= TINY_BYTES and body.count(b",") <= TINY_COMMAS:
            request = PredictRequest.model_validate_json(body)
            if len(request.jobs) == 1:
                return await self._answer(http, request, at_once=not request.check_partition)
        max_jobs, is_large = (
            self._champions.home.settings.service.max_jobs_per_request,
            len(body) > SMALL_BYTES,
        )
        edges = await turns.run(job_edges(body, max_jobs), http.is_disconnected, is_large=is_large)
        is_large = is_large or len(edges) - 1 > SMALL_JOBS
        async with turns.place(is_large):
            request = await turns.run(read_request(body, edges), http.is_disconnected, is_large=is_large)
            return await self._answer(http, request, is_large=is_large)

    async def _answer(
        self, http: Request, request: PredictRequest, *, is_large: bool = False, at_once: bool = False
    ) -> Response:
        grant = http.scope.get("grant")
        if grant and grant.site not in (None, request.site):
            raise HTTPException(403, "This token is for another site.")
        is_shared = bool(grant and grant.scope != "read")
        if is_shared and (request.explain or request.models_as_of is not None):
            raise HTTPException(403, "explain and models_as_of need a token with the scope 'read'.")
        champions = self._champions
        state = champions.at_hand(request) or await run_in_threadpool(champions.state_for, request, is_shared)
        answerer = Answerer(champions.home, request, state.models, state.history, state.info)
        steps = self._written(request, answerer)
        parts = await self._turns.run(steps, http.is_disconnected, is_large=is_large, at_once=at_once)
        if not is_large:
            return Response(b"".join(parts), media_type="application/json")
        length = {"Content-Length": str(sum(map(len, parts)))}
        return StreamingResponse(_one_by_one(parts), headers=length, media_type="application/json")

    def _written(self, request: PredictRequest, answerer: Answerer) -> Steps[list[bytes]]:
        """The answer's JSON, in parts. As text it is smaller, and the garbage collector need not walk it."""
        parts: list[bytes] = []
        notes: list[Note] = []
        for jobs in answerer.batches():
            answers, texts = (yield from answerer.answers(jobs)), [""] if parts else []
            for own in answers:
                texts.append(json.dumps(own, allow_nan=False))
                yield
            parts.append(", ".join(texts).encode())
            notes += notes_of(request, jobs, answers)
        self._recorder.keep(request.site, notes)
        return [b'{"predictions": [', *parts, b"]}"]


async def _one_by_one(parts: Sequence[bytes]) -> AsyncIterator[bytes]:
    for part in parts:
        yield part
        await asyncio.sleep(0)  # Sending to a fast reader never waits, and so would let nothing else run.
