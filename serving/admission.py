"""Who sent a request, and whether it may go on to its route."""

import re
from ipaddress import ip_address
from urllib.parse import parse_qs, urlsplit

from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.requests import HTTPConnection

from jobcast.serving.access import NO_GRANT, USER_HEADER, Audience, RefusedError, audience_of, viewer_of
from jobcast.serving.tokens import Tokens
from jobcast.store.tokens import LONGEST_USER, Grant, is_user_name

_PROXY_HEADER = re.compile(
    r"forwarded|proxy|(client|real|connecting|originating|remote)-?(ip|addr|host)"
    r"|^(via|cdn-loop|front-end-https)$|^(cf|cloudfront|fastly|akamai|tailscale)-"
    r"|^x-(original|envoy|amzn|azure|arr|appgw|varnish|rewrite|nginx|real|remote|host|scheme|url-scheme)(-|$)"
)


def admit(http: HTTPConnection, tokens: Tokens, require_tokens: bool) -> None:
    """Leaves in the request's scope what `viewer_of` reads. Raises an `HTTPException` if it may not go on."""
    scope, headers = http.scope, http.headers
    scope["grant"], scope["tokens"] = NO_GRANT, tokens
    grant = _grant(http, tokens, require_tokens)
    scope["grant"] = grant = grant if grant is NO_GRANT else _with_named_user(grant, headers)
    if _is_cross_site_post(http):
        raise RefusedError("This form was sent from another web site. Open the page here, and send it again.")
    audience, viewer = audience_of(scope["path"]), viewer_of(http)
    if audience is Audience.PUBLIC:
        return
    if grant is NO_GRANT:
        raise HTTPException(
            401,
            "Send a valid token as 'Authorization: Bearer TOKEN'. The site's operator can create one.",
            {"WWW-Authenticate": 'Basic realm="jobcast: any name, and a token as password"'},
        )
    for site in parse_qs(scope["query_string"].decode("latin-1")).get("site", ()):
        # A page chooses among the viewer's own sites, and forgives the name's case. The API takes it as written.
        is_page = audience is Audience.ANY_TOKEN and not scope["path"].startswith("/v1/")
        if not (is_page and site.strip().casefold() == (viewer.site or "").casefold()):
            viewer.check_site(site)
    if not viewer.may_open(scope["path"]):
        other = ", or a user's own" if audience is Audience.ONE_USER else ""
        raise RefusedError(f"This needs a token with the scope 'read'{other}.")


def _grant(http: HTTPConnection, tokens: Tokens, require_tokens: bool) -> Grant | None:
    """None where no token is needed. A header outranks a cookie."""
    if "authorization" in http.headers:
        return tokens.grant(http.headers["authorization"]) or NO_GRANT
    if (key := tokens.sessions.token_hash(http.cookies)) and (grant := tokens.grant_of(key)):
        http.scope["is_signed_in"] = True
        return grant
    return None if not require_tokens and _is_local(http) else NO_GRANT


def _with_named_user(grant: Grant | None, headers: Headers) -> Grant | None:
    """Any other sender of the header is refused: a portal that was given the wrong token must not show everything."""
    if not (named := headers.getlist(USER_HEADER)):
        return grant
    if grant is None or grant.scope != "portal":
        raise RefusedError(f"Only a token with the scope 'portal' may name a user in {USER_HEADER}.")
    user = named[0].encode("latin-1").decode(errors="surrogateescape").strip()
    if len(named) > 1 or (user and not is_user_name(user)):
        raise HTTPException(
            400, f"{USER_HEADER} must come once, with a name of up to {LONGEST_USER} characters in UTF-8."
        )
    return grant._replace(user=user or None)


def _is_cross_site_post(http: HTTPConnection) -> bool:
    """Browsers say where a request comes from, and programs do not. Another port of this host is another site."""
    scope, headers = http.scope, http.headers
    is_program = scope["path"].startswith("/v1/") and not scope.get("is_signed_in")
    if is_program or scope.get("method", "GET") in ("GET", "HEAD", "OPTIONS"):
        return False
    if "sec-fetch-site" in headers:  # Sent only over HTTPS and on loopback.
        return headers["sec-fetch-site"] not in ("same-origin", "none")
    if "origin" not in headers:
        return False
    hosts = [headers.get("host", ""), *headers.get("x-forwarded-host", "").split(",")]
    return headers["origin"].partition("://")[2] not in filter(None, map(str.strip, hosts))


def is_loopback(host: str | None) -> bool:
    try:
        return host == "localhost" or ip_address(host or "").is_loopback
    except ValueError:
        return False


def _is_local(http: HTTPConnection) -> bool:
    """A proxy, or a web page that rebinds its own name, also arrives on loopback, but under another host."""
    scope, headers = http.scope, http.headers
    try:
        named = urlsplit(f"//{headers.get('host', 'localhost')}").hostname
    except ValueError:
        return False
    forwarded = any(_PROXY_HEADER.search(name.replace("_", "-")) for name in headers)
    return is_loopback((scope.get("server") or [None])[0]) and is_loopback(named) and not forwarded
