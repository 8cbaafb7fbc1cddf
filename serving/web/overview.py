"""The overview of all sites."""

from fastapi import APIRouter, Request, Response

from jobcast.reports.pages import render
from jobcast.serving.access import viewer_of
from jobcast.serving.web.pages import Web
from jobcast.serving.web.responses import html_response, shell_of


def routes(web: Web) -> APIRouter:
    router = web.router()

    @router.get("/")
    def overview(http: Request) -> Response:
        sites = web.sites(viewer_of(http))
        states = {site: state for site, state in web.champions.states.items() if site in sites}
        return html_response(
            http.scope, render("service.html", shell_of(http.scope, sites=sites), sites=states)
        )

    return router
