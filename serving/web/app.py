"""Adds the pages to the service."""

from fastapi import FastAPI

from jobcast.reports.pages import compile_templates
from jobcast.serving.champions import Champions
from jobcast.serving.web import io, job, jobs, overview, plan, queue, sign_in, static, usage
from jobcast.serving.web.pages import Web

PAGES = (
    static,
    sign_in,
    overview,
    queue,
    io,
    usage,
    jobs,
    job,
    plan,
)


def add_pages(app: FastAPI, champions: Champions) -> None:
    """Leaves their `Web` in `app.state.web`, whose `warm` is to be called again and again."""
    web = app.state.web = Web(champions)
    web.keep_warm(lambda site: web.forecasts.latest(site, with_jobs=False))
    for page in PAGES:
        app.include_router(page.routes(web))
    web.keep_warm(lambda _: compile_templates())
