"""What stands before every route: tokens, and the limit on a request's size."""

import base64
import binascii
import json
from ipaddress import ip_address
from urllib.parse import parse_qs, urlsplit

from starlette.datastructures import Headers
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from jobcast.files import replacing
from jobcast.home import Home
from jobcast.store.database import open_database
from jobcast.store.tokens import Grant, digest, grants

OPEN_PATHS = ("/livez", "/readyz", "/healthz")
# All that the token shared by login nodes opens. Its holder can claim to be any user, so these give numbers.
NUMBER_PATHS = ("/", "/v1/predict", "/v1/when", "/openapi.json")


class Tokens:
    """The tokens' hashes, in memory and on disk, so that they still work while the store is down."""

    def __init__(self, home: Home) -> None:
        self._home, self._saved = home, home.folder("cache") / "tokens.json"
        self._operator = digest(home.password())
        try:
            self._grants = {key: Grant(*grant) for key, grant in json.loads(self._saved.read_text()).items()}
        except (OSError, ValueError):
            self._grants = {}

    def refresh(self) -> None:
        if (current := grants(open_database(self._home))) != self._grants:
            self._grants = current
            with replacing(self._saved) as path:
                path.write_text(json.dumps(current))

    def grant(self, authorization: str) -> Grant | None:
        """Reads a bearer token, or a browser's basic credentials whose password is the token."""
        scheme, _, token = authorization.partition(" ")
        if scheme.lower() == "basic":
            try:
                token = base64.b64decode(token).decode("latin-1").partition(":")[2]
            except (binascii.Error, ValueError):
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

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or scope["path"] in OPEN_PATHS:
            return await self._app(scope, receive, send)
        headers = Headers(scope=scope)
        if refusal := self._refusal(scope, headers):
            return await refusal(scope, receive, send)
        too_large = _failure(
            413, f"The body is over the limit of {self._max_body_bytes:,} bytes. Send fewer jobs."
        )
        if int(headers.get("content-length", 0)) > self._max_body_bytes:
            return await too_large(scope, receive, send)
        body, more = bytearray(), True
        while more:
            message = await receive()
            body += message.get("body", b"")
            more = message.get("more_body", False)
            if len(body) > self._max_body_bytes:
                return await too_large(scope, receive, send)
        unread: list[Message] = [{"type": "http.request", "body": bytes(body)}]

        async def receive_again() -> Message:
            return unread.pop() if unread else await receive()

        return await self._app(scope, receive_again, send)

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
    forwarded = "x-forwarded-for" in headers or "forwarded" in headers
    return is_loopback((scope.get("server") or [None])[0]) and is_loopback(named) and not forwarded


def _failure(status: int, message: str) -> JSONResponse:
    return JSONResponse({"error": message}, status)
