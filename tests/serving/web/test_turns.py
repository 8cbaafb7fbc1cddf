"""Pages share the process with predictions, which have a deadline."""

import asyncio
import sys
import threading

import httpx
from fastapi import FastAPI
from fastapi.testclient import TestClient

from jobcast.serving.champions import Champions
from jobcast.serving.web.pages import Web


def test_every_page_runs_under_the_hook_that_pauses_it_for_predictions(home):
    router, app = Web(Champions(home)).router(), FastAPI()

    @router.get("/page")
    def page(number: int):
        return [number, sys.getprofile().__qualname__]

    app.include_router(router)
    assert TestClient(app).get("/page?number=7").json() == [7, "giving_way.<locals>.pause"]


def test_pages_that_are_made_alone_wait_for_each_other_and_keep_no_other_page_waiting(home):
    web, app, begun, over = Web(Champions(home)), FastAPI(), [], threading.Event()
    alone, others = web.router(is_alone=True), web.router()

    @alone.get("/plan")
    def plan():
        begun.append("plan")
        return over.wait(60)

    @others.get("/page")
    def page():
        return len(begun)

    app.include_router(alone)
    app.include_router(others)

    async def browse():
        async with httpx.AsyncClient(
            transport=httpx.ASGITransport(app), base_url="http://localhost"
        ) as client:
            plans = asyncio.gather(*(client.get("/plan") for _ in range(3)))
            while not begun:
                await asyncio.sleep(0.01)
            meanwhile = (await client.get("/page")).json()
            over.set()
            return meanwhile, [each.json() for each in await plans]

    assert asyncio.run(browse()) == (1, [True] * 3)
