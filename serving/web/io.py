"""The IO page: the next burst, the bandwidth, and each burst's causes."""

from fastapi import APIRouter, Request, Response

from jobcast.reports.io import io_section
from jobcast.serving.web.pages import Web


def routes(web: Web) -> APIRouter:
    router = web.router()

    @router.get("/io")
    def io(http: Request) -> Response:
        page = web.page(http)
        forecast = page.forecast(with_jobs=False)
        section = io_section(page.shell, forecast, page.viewer.sees_all_users)
        return page.respond("io_page.html", live=True, forecast=forecast, section=section)

    return router
