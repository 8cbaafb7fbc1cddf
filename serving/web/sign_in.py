"""Signing in and out in a browser, and what a person sees when the guard refuses them."""

from urllib.parse import parse_qsl, urlencode

from fastapi import APIRouter, Request, Response
from fastapi.responses import RedirectResponse
from starlette.exceptions import HTTPException
from starlette.requests import HTTPConnection

from jobcast.reports.pages import render
from jobcast.serving.access import AUDIENCES, Audience
from jobcast.serving.guard import json_refusal
from jobcast.serving.sessions import SESSION_SECONDS
from jobcast.serving.tokens import Tokens
from jobcast.serving.web.errors import failure_page, is_for_a_person
from jobcast.serving.web.pages import Web
from jobcast.serving.web.responses import html_response, shell_of
from jobcast.store.tokens import digest

_LONGEST_ADDRESS = 2_000
_ENDED = "You have been signed out: your token was revoked, or you signed in long ago."
_PORTALS_OWN = "That is a portal's token, which only the portal itself can use. Use a user's token."


def routes(web: Web) -> APIRouter:
    router = APIRouter(include_in_schema=False)
    delay = f"{web.home.settings.service.refresh_seconds:g}\N{NO-BREAK SPACE}s"

    @router.get("/sign-in")
    def form(http: Request) -> Response:
        return _form(http, http.query_params.get("next", ""))

    @router.post("/sign-in")
    async def sign_in(http: Request) -> Response:
        tokens: Tokens = http.scope["tokens"]
        fields = dict(parse_qsl((await http.body()).decode(errors="replace")))
        token, address = fields.get("token", "").strip(), fields.get("next", "")
        if not token or (grant := tokens.grant_of(digest(token))) is None:
            fault = (
                f"That token is not valid. Check that you copied all of it. A new token works after {delay}."
            )
            return _form(http, address, 401, fault)
        if grant.scope == "portal":
            return _form(http, address, 403, _PORTALS_OWN)
        return _with_cookie(http, own_address(address), tokens.sessions.begin(digest(token)))

    @router.post("/sign-out")
    def sign_out(http: Request) -> Response:
        return _with_cookie(http, "./sign-in", "")

    return router


def refusal(http: HTTPConnection, error: HTTPException) -> Response:
    """A browser gets a page. Some programs send their Basic credentials only when challenged, so they get JSON."""
    scope = http.scope
    if not is_for_a_person(scope) or "text/html" not in http.headers.get("accept", ""):
        return json_refusal(http, error)
    if error.status_code != 401:
        return failure_page(scope, error)
    address = f"{scope['path'].lstrip('/')}?{scope['query_string'].decode('latin-1')}"
    has_ended = scope["tokens"].sessions.cookie_name in http.cookies
    response = _form(http, address, 401, _ENDED if has_ended else None)
    # The challenge makes a browser show its own box in place of the form.
    if "basic" in http.query_params or http.headers.get("authorization", "").lower().startswith("basic"):
        response.headers.update(error.headers or {})
    return response


def own_address(asked: str) -> str:
    """Of the page that was asked for, if it is one of the service's, or else of the overview.

    It is built anew and relative, so it leads nowhere else, and works under a proxy's prefix.
    """
    page, _, query = asked.removeprefix("./").removeprefix("/").partition("?")
    if AUDIENCES.get(f"/{page}") is not Audience.ANY_TOKEN or page == "unknown":
        return "./"
    query = urlencode(parse_qsl(query), errors="replace")
    return f"./{page}?{query}" if 0 < len(query) <= _LONGEST_ADDRESS else f"./{page}"


def _form(http: HTTPConnection, address: str, status: int = 200, fault: str | None = None) -> Response:
    days = SESSION_SECONDS // 86_400
    html = render("sign_in.html", shell_of(http.scope), next=own_address(address), fault=fault, days=days)
    response = html_response(http.scope, html, status)
    if status == 401:
        response.headers["WWW-Authenticate"] = 'Bearer realm="jobcast"'
    return response


def _with_cookie(http: Request, address: str, value: str) -> Response:
    """An empty value deletes it. With no path of its own, a cookie is for the folder that the service is under."""
    response = RedirectResponse(address, 303, {"Cache-Control": "no-store"})
    schemes = http.url.scheme, http.headers.get("x-forwarded-proto", ""), http.headers.get("origin", "")
    response.set_cookie(
        http.scope["tokens"].sessions.cookie_name,
        value,
        max_age=SESSION_SECONDS if value else 0,
        path=None,
        secure=any(scheme.startswith("https") for scheme in schemes),
        httponly=True,
        samesite="lax",
    )
    return response
