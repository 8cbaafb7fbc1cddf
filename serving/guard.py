"""What stands before every route: tokens, and the limits on a request's body."""

import asyncio
from collections.abc import Callable

from starlette.datastructures import Headers, MutableHeaders
from starlette.exceptions import HTTPException
from starlette.requests import HTTPConnection
from starlette.responses import JSONResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from jobcast.serving.access import HEALTH_PATHS, USER_HEADER, Audience, audience_of
from jobcast.serving.admission import admit
from jobcast.serving.tokens import Tokens

BODY_SECONDS = 60.0
# The bodies of the requests in progress may fill this many times the limit on one. Small ones always get in.
HELD_BODIES, _SMALL_BODY_BYTES = 8, 65_536
_PUBLIC_BODY_BYTES = 8_192

_COMPRESSIONS = ("gzip", "x-gzip", "deflate", "br", "zstd", "compress")


def json_refusal(_: HTTPConnection, refusal: HTTPException) -> Response:
    return JSONResponse({"error": refusal.detail}, refusal.status_code, refusal.headers)


class Guard:
    """`refuse` writes the answer to a request that gets no further."""

    def __init__(
        self,
        app: ASGIApp,
        tokens: Tokens,
        require_tokens: bool,
        max_body_bytes: int,
        refuse: Callable[[HTTPConnection, HTTPException], Response] = json_refusal,
    ) -> None:
        self._app, self._tokens, self._refuse = app, tokens, refuse
        self._require_tokens, self._max_body_bytes = require_tokens, max_body_bytes
        self._held_bytes = 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or scope["path"] in HEALTH_PATHS:
            return await self._app(scope, receive, send)
        http, body, size = HTTPConnection(scope), bytearray(), 0
        try:
            try:
                admit(http, self._tokens, self._require_tokens)
                await self._read(http, receive, body)
            except HTTPException as refusal:
                return await self._refuse(http, refusal)(scope, receive, send)
            size = len(body)
            unread: list[Message] = [{"type": "http.request", "body": bytes(body)}]
            body.clear()

            async def receive_again() -> Message:
                return unread.pop() if unread else await receive()

            is_for_a_browser = scope.get("is_signed_in") or USER_HEADER in http.headers
            return await self._app(scope, receive_again, _unstored(send) if is_for_a_browser else send)
        finally:
            self._held_bytes -= size or len(body)

    async def _read(self, http: HTTPConnection, receive: Receive, body: bytearray) -> None:
        """Fills `body`, whose bytes then count as held. A route that needs no token gets only a small one."""
        is_public = audience_of(http.scope["path"]) is Audience.PUBLIC
        limit = min(self._max_body_bytes, _PUBLIC_BODY_BYTES) if is_public else self._max_body_bytes
        _check_announced(http.headers, limit)
        try:
            async with asyncio.timeout(BODY_SECONDS):
                while (message := await receive())["type"] == "http.request":
                    body += message.get("body", b"")
                    self._held_bytes += len(message.get("body", b""))
                    if len(body) > limit:
                        raise _too_large(limit)
                    if len(body) > _SMALL_BODY_BYTES and self._held_bytes > HELD_BODIES * limit:
                        raise _too_busy(HELD_BODIES * limit)
                    if not message.get("more_body", False):
                        return
        except TimeoutError:
            pass
        raise HTTPException(408, f"The body did not arrive within the limit of {BODY_SECONDS:.0f} seconds.")


def _unstored(send: Send) -> Send:
    """Such a browser sends no `Authorization`, so nothing else keeps a cache from giving its answer to others."""

    async def marked(message: Message) -> None:
        if message["type"] == "http.response.start":
            MutableHeaders(scope=message).setdefault("Cache-Control", "no-store")
        await send(message)

    return marked


def _check_announced(headers: Headers, limit: int) -> None:
    if headers.get("content-encoding", "").lower() in _COMPRESSIONS:
        raise HTTPException(415, "The body is compressed. Send it as plain JSON.")
    if int(headers.get("content-length", 0)) > limit:
        raise _too_large(limit)


def _too_large(limit: int) -> HTTPException:
    cure = "" if limit == _PUBLIC_BODY_BYTES else " Send fewer jobs."
    return HTTPException(413, f"The body is over the limit of {limit:,} bytes.{cure}")


def _too_busy(limit: int) -> HTTPException:
    message = f"The requests in progress are over the limit of {limit:,} bytes. Try again later."
    return HTTPException(503, message, {"Retry-After": "10"})
