"""Pages share the process with predictions, which have a deadline."""

import sys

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
