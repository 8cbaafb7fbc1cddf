"""Errors as pages that help a person on. Programs, and everything under /v1, get JSON instead."""

from collections.abc import Sequence
from dataclasses import replace

from fastapi.exceptions import RequestValidationError
from pydantic import ValidationError
from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.types import Scope

from jobcast.errors import InputError
from jobcast.reports.pages import render
from jobcast.reports.shell import Link
from jobcast.serving.champions import NotFoundError, cause, log
from jobcast.serving.schemas import fault_message
from jobcast.serving.web.responses import SITE_PAGES, html_response, shell_of

_PAGE_PATHS = {"/", "/forecast", "/job", "/sign-in", "/sign-out", *(f"/{name}" for name in SITE_PAGES)}
_PROGRAM_PATHS = ("/v1/", "/static/", "/metrics", "/openapi.json")
_TITLES = {401: "Sign in first", 403: "Your token does not open this", 404: "Not found"}
_RETRY_SECONDS = 15


class PageError(HTTPException):
    """`command` is what would cure it. A page that `may_pass` tries again by itself."""

    def __init__(
        self,
        status: int,
        title: str,
        text: str,
        links: Sequence[Link] = (),
        command: str | None = None,
        may_pass: bool = False,
    ) -> None:
        super().__init__(status, text)
        self.title, self.text, self.links, self.command, self.may_pass = title, text, links, command, may_pass


def is_for_a_person(scope: Scope) -> bool:
    """A page's own address always is. An unknown one is if a browser asks for it."""
    path = scope.get("asked_path", scope["path"])
    if path in _PAGE_PATHS:
        return True
    return not path.startswith(_PROGRAM_PATHS) and "text/html" in Headers(scope=scope).get("accept", "")


def error_page(scope: Scope, error: PageError) -> Response:
    """It keeps the navigation of the page that failed, if that had found its site."""
    shell = scope.get("shell") or shell_of(scope)
    shell = replace(shell, refresh_seconds=_RETRY_SECONDS if error.may_pass else None)
    response = html_response(scope, render("error.html", shell, error=error), error.status_code)
    response.headers.update(error.headers or {})
    return response


def failure_page(scope: Scope, error: Exception) -> Response:
    return error_page(scope, _explained(scope, error))


def crash_page(http: Request, _: Exception) -> Response:
    """For an error that nothing expected. The server logs it afterwards."""
    if not is_for_a_person(http.scope):
        return PlainTextResponse("Internal Server Error", 500)
    text = "This is a fault in jobcast, and not in your request. The service's log has the cause."
    return error_page(http.scope, PageError(500, "This page failed", text))


def _explained(scope: Scope, error: Exception) -> PageError:
    if isinstance(error, PageError):
        return error
    if isinstance(error, ValidationError | RequestValidationError):
        return PageError(422, "This request is not right", fault_message(error.errors()[0]))
    if isinstance(error, HTTPException):
        if error.status_code == 404 and scope["path"] not in _PAGE_PATHS:
            return PageError(
                404, "There is no such page", "Nothing has this address. It may have a typing error."
            )
        found = PageError(
            error.status_code, _TITLES.get(error.status_code, "This did not work"), error.detail
        )
        found.headers = error.headers
        return found
    if isinstance(error, NotFoundError):
        return PageError(404, _TITLES[404], str(error))
    if isinstance(error, InputError):
        return PageError(422, "This request is not right", str(error))
    # The cause may hold the database's address, so it goes to the log alone.
    log.warning("A page failed: %s", cause(error))
    text = "The store or the registry is down, so this page cannot be made. The service's log has the cause."
    return PageError(503, "This page is not available now", text, may_pass=True)
