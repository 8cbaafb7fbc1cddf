"""What stands before every route: tokens, and the limits on a request's body."""

import asyncio
import base64
import binascii
import json
import re
from contextlib import suppress
from ipaddress import ip_address
from urllib.parse import parse_qs, urlsplit

from starlette.datastructures import Headers
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from jobcast.errors import JobcastError
from jobcast.files import replacing
from jobcast.home import Home
from jobcast.store.database import open_database
from jobcast.store.tokens import Grant, digest, grants

OPEN_PATHS = ("/livez", "/readyz", "/healthz")
# All that the token shared by login nodes opens. Its holder can claim to be any user, so these give numbers.
NUMBER_PATHS = ("/", "/v1/predict", "/v1/plan", "/v1/when", "/openapi.json")

BODY_SECONDS = 60.0
# The bodies of the requests in progress may fill this many times the limit on one. Small ones always get in.
HELD_BODIES, _SMALL_BODY_BYTES = 8, 65_536

_COMPRESSIONS = ("gzip", "x-gzip", "deflate", "br", "zstd", "compress")
_PROXY_HEADER = re.compile(
    r"forwarded|proxy|(client|real|connecting|originating|remote)-?(ip|addr|host)"
    r"|^(via|cdn-loop|front-end-https)$|^(cf|cloudfront|fastly|akamai|tailscale)-"
    r"|^x-(original|envoy|amzn|azure|arr|appgw|varnish|rewrite|nginx|real|remote|host|scheme|url-scheme)(-|$)"
)


class Tokens:
    """The tokens' hashes, in memory and on disk, so that they still work while the store is down."""

    def __init__(self, home: Home) -> None:
        self._home, self._saved = home, home.path / "cache" / "tokens.json"
        self._operator: str | None = None
        with suppress(JobcastError):  # Until there is a password, none opens anything. `refresh` says why.
            self._operator = digest(home.password())
        try:
            self._grants = {key: Grant(*grant) for key, grant in json.loads(self._saved.read_text()).items()}
        except (OSError, ValueError, TypeError, AttributeError):
            self._grants = {}
        self._is_saved = True

    def refresh(self) -> None:
        try:
            current = grants(open_database(self._home))
            if current != self._grants or not self._is_saved:
                self._save(current)
        finally:
            self._operator = digest(self._home.password())

    def _save(self, current: dict[str, Grant]) -> None:
        self._grants, self._is_saved = current, False
        try:
            with replacing(self._home.folder("cache") / self._saved.name) as path:
                path.write_text(json.dumps(current))
        except OSError:
            # The old file could bring a revoked token back.
            self._saved.unlink(missing_ok=True)
            raise
        self._is_saved = True

    def grant(self, authorization: str) -> Grant | None:
        """Reads a bearer token, or a browser's basic credentials whose password is the token."""
        scheme, _, token = authorization.partition(" ")
        if scheme.lower() == "basic":
            try:
                token = base64.b64decode(token).decode("latin-1").partition(":")[2]
            except (binascii.Error, ValueError):
                return None
        if not token.strip():
            return None
        key = digest(token.strip())
        return Grant(None, "read") if key == self._operator else self._grants.get(key)


def is_loopback(host: str | None) -> bool:
    try:
        return host == "localhost" or ip_address(host or "").is_loopback
    except ValueError:
        return False


class Guard:
    """Leaves the request's grant, or None where no token is needed, in `scope["grant"]`."""

    def __init__(self, app: ASGIApp, tokens: Tokens, require_tokens: bool, max_body_bytes: int) -> None:
        self._app, self._tokens = app, tokens
        self._require_tokens, self._max_body_bytes = require_tokens, max_body_bytes
        self._held_bytes = 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or scope["path"] in OPEN_PATHS:
            return await self._app(scope, receive, send)
        headers = Headers(scope=scope)
        if refusal := self._refusal(scope, headers) or self._body_refusal(headers):
            return await refusal(scope, receive, send)
        body, size = bytearray(), 0
        try:
            refusal = await self._read(receive, body)
            size = len(body)
            if refusal:
                return await refusal(scope, receive, send)
            unread: list[Message] = [{"type": "http.request", "body": bytes(body)}]
            body.clear()

            async def receive_again() -> Message:
                return unread.pop() if unread else await receive()

            return await self._app(scope, receive_again, send)
        finally:
            self._held_bytes -= size or len(body)

    def _body_refusal(self, headers: Headers) -> JSONResponse | None:
        if headers.get("content-encoding", "").lower() in _COMPRESSIONS:
            return _failure(415, "The body is compressed. Send it as plain JSON.")
        return self._too_large() if int(headers.get("content-length", 0)) > self._max_body_bytes else None

    async def _read(self, receive: Receive, body: bytearray) -> JSONResponse | None:
        """Fills `body`, whose bytes then count as held, or returns why not."""
        try:
            async with asyncio.timeout(BODY_SECONDS):
                while (message := await receive())["type"] == "http.request":
                    body += message.get("body", b"")
                    self._held_bytes += len(message.get("body", b""))
                    if len(body) > self._max_body_bytes:
                        return self._too_large()
                    if (
                        len(body) > _SMALL_BODY_BYTES
                        and self._held_bytes > HELD_BODIES * self._max_body_bytes
                    ):
                        return self._too_busy()
                    if not message.get("more_body", False):
                        return None
        except TimeoutError:
            pass
        return _failure(408, f"The body did not arrive within the limit of {BODY_SECONDS:.0f} seconds.")

    def _too_large(self) -> JSONResponse:
        return _failure(
            413, f"The body is over the limit of {self._max_body_bytes:,} bytes. Send fewer jobs."
        )

    def _too_busy(self) -> JSONResponse:
        limit = f"{HELD_BODIES * self._max_body_bytes:,} bytes"
        refusal = _failure(503, f"The requests in progress are over the limit of {limit}. Try again later.")
        refusal.headers["Retry-After"] = "10"
        return refusal

    def _refusal(self, scope: Scope, headers: Headers) -> JSONResponse | None:
        scope["grant"] = None
        if "authorization" not in headers and not self._require_tokens and _is_local(scope, headers):
            return None
        grant = scope["grant"] = self._tokens.grant(headers.get("authorization", ""))
        if grant is None:
            refusal = _failure(
                401,
                "Send a valid token as 'Authorization: Bearer TOKEN'. The site's operator can create one.",
            )
            refusal.headers["WWW-Authenticate"] = 'Basic realm="jobcast: any name, and a token as password"'
            return refusal
        if any(
            grant.site not in (None, site)
            for site in parse_qs(scope["query_string"].decode("latin-1")).get("site", ())
        ):
            return _failure(403, "This token is for another site.")
        if grant.scope != "read" and scope["path"] not in NUMBER_PATHS:
            return _failure(403, "This needs a token with the scope 'read'.")
        return None


def _is_local(scope: Scope, headers: Headers) -> bool:
    """A proxy, or a web page that rebinds its own name, also arrives on loopback, but under another host."""
    try:
        named = urlsplit(f"//{headers.get('host', 'localhost')}").hostname
    except ValueError:
        return False
    forwarded = any(_PROXY_HEADER.search(name.replace("_", "-")) for name in headers)
    return is_loopback((scope.get("server") or [None])[0]) and is_loopback(named) and not forwarded


def _failure(status: int, message: str) -> JSONResponse:
    return JSONResponse({"error": message}, status)
