"""The page of a site's data and validation, and of each ingest."""

from fastapi import APIRouter, Request, Response

from jobcast.reports.data import data_section, is_stale
from jobcast.reports.shell import Link
from jobcast.reports.validation import validation_values
from jobcast.serving.web.pages import Page, PageError, Web
from jobcast.store.database import Database, open_database
from jobcast.store.ingests import list_ingests
from jobcast.store.intake import bad_rows, site_intake

_LONGEST_NUMBER = 9


def routes(web: Web) -> APIRouter:
    router = web.router()

    @router.get("/data")
    def data(http: Request) -> Response:
        page = web.page(http)
        engine, now = open_database(web.home), page.shell.now
        if asked := page.query.get("ingest", "").strip():
            return _ingest(page, engine, asked)
        intake, hours = (
            site_intake(engine, page.site, now),
            web.home.settings.site(page.site).stale_data_hours,
        )
        if is_stale(intake, now, hours):
            page.alert("Old data")
        section = data_section(page.shell, intake, hours, page.viewer.sees_all_users)
        return page.respond("data_page.html", live=True, section=section)

    return router


def _ingest(page: Page, engine: Database, asked: str) -> Response:
    is_number = asked.isdecimal() and len(asked) <= _LONGEST_NUMBER
    if not (found := list_ingests(engine, page.site, 1, int(asked)) if is_number else []):
        text = f"{page.site} has no ingest {asked[:20]!r}. It may have been undone or pruned."
        raise PageError(
            404, "There is no such ingest", text, [Link("Recent ingests", page.shell.url("data"))]
        )
    rows = bad_rows(engine, page.site, found[0].id)
    return page.respond("validation.html", **validation_values(found[0], rows, page.viewer.sees_all_users))
