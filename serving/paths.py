"""Gives all unknown paths one name. BentoML keeps counters for each path that it sees, even with no token."""

from starlette.applications import Starlette
from starlette.routing import Match
from starlette.staticfiles import StaticFiles
from starlette.types import Receive, Scope, Send

UNKNOWN = "/unknown"


class KnownPaths:
    """It wraps the whole app, because added middleware comes after BentoML's counters."""

    def __init__(self, app: Starlette) -> None:
        self._app = app
        # The files of BentoML's own page, which is not served, would match any name.
        self._routes = [each for each in app.routes if not isinstance(getattr(each, "app", 0), StaticFiles)]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http":
            # With one slash too many, a known path is redirected.
            plain = {**scope, "path": scope["path"].removesuffix("/") or "/"}
            if all(route.matches(plain)[0] == Match.NONE for route in self._routes):
                scope = {**scope, "path": UNKNOWN, "raw_path": UNKNOWN.encode(), "asked_path": scope["path"]}
        await self._app(scope, receive, send)
