"""A page as a response: with the shell that its viewer gets, and the headers that every page has."""

import gzip
from collections.abc import Sequence

from starlette.datastructures import Headers
from starlette.requests import HTTPConnection
from starlette.responses import Response
from starlette.types import Scope

from jobcast.reports.shell import Link, Shell
from jobcast.serving.access import viewer_of

# A site's pages, in the order of the navigation.
SITE_PAGES = {
    "queue": "Queue",
    "jobs": "My jobs",
    "plan": "Plan",
    "io": "IO",
    "usage": "Usage",
    "models": "Models",
    "data": "Data",
}
_PART_OF = {"forecast": "queue", "job": "jobs"}
# Plotly writes its styles into the page. A form is sent only to the service, and only the service may frame a page.
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self' 'unsafe-inline'; img-src 'self' data:; "
    "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'self'"
)
_HEADERS = {
    "Content-Security-Policy": _POLICY,
    "Cache-Control": "no-store",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}
_COMPRESSED_FROM_BYTES = 20_000


def shell_of(
    scope: Scope, site: str | None = None, sites: Sequence[str] = (), timezone: str | None = None
) -> Shell:
    """`sites` are those that the viewer opens. With none, it has no navigation."""
    http = HTTPConnection(scope)
    viewer, path = viewer_of(http), scope.get("asked_path", scope["path"])
    page, root = path.lstrip("/"), "../" * (path.count("/") - 1)
    plain = Shell(site, page=page, root=root)
    links = [Link("Overview", plain.url(""), not page)] if sites and viewer.user is None else []
    pages = [name for name in SITE_PAGES if site and viewer.may_open(f"/{name}")]
    for name in sorted(pages, key=lambda name: viewer.user is None or name != "jobs"):
        label = "Jobs" if name == "jobs" and viewer.user is None else SITE_PAGES[name]
        links.append(Link(label, plain.url(name), name == _PART_OF.get(page, page)))
    same_page = page if page in SITE_PAGES else "queue"
    return Shell(
        site,
        timezone,
        links,
        page=page,
        root=root,
        query=dict(http.query_params),
        sites=[Link(name, plain.url(same_page, site=name), name == site) for name in sites],
        who=viewer.label if scope.get("grant") and viewer.site != "" else None,
        can_sign_out=viewer.is_signed_in,
        has_search=bool(sites),
    )


def html_response(scope: Scope, html: str, status: int = 200) -> Response:
    body, headers = html.encode(errors="replace"), dict(_HEADERS)
    if len(body) >= _COMPRESSED_FROM_BYTES and takes_gzip(scope):
        body, headers["Content-Encoding"] = gzip.compress(body, compresslevel=3), "gzip"
    return Response(body, status, headers, media_type="text/html")


def takes_gzip(scope: Scope) -> bool:
    return "gzip" in Headers(scope=scope).get("accept-encoding", "")
