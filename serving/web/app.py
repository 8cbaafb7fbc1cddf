"""Adds the pages to the service."""

from fastapi import FastAPI

from jobcast.reports.pages import compile_templates
from jobcast.serving.champions import Champions
from jobcast.serving.web import data, io, job, jobs, models, overview, plan, queue, sign_in, static, usage
from jobcast.serving.web.errors import crash_page
from jobcast.serving.web.pages import Web

PAGES = (
    static,
    sign_in,
    overview,
    queue,
    io,
    jobs,
    job,
    plan,
    models,
    data,
    usage,  # Last, since it takes the longest to prepare.
)


def add_pages(app: FastAPI, champions: Champions) -> None:
    """Leaves their `Web` in `app.state.web`, whose `warm` is to be called again and again."""
    web = app.state.web = Web(champions)
    web.keep_warm(lambda site: web.forecasts.latest(site, with_jobs=False))
    for page in PAGES:
        app.include_router(page.routes(web))
    app.add_exception_handler(Exception, crash_page)
    web.keep_warm(lambda _: compile_templates())
