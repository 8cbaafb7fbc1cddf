"""The pages' styles and scripts. Each file is a route of its own, so that no other path counts as known."""

import gzip
from collections.abc import Callable
from functools import cache, partial
from pathlib import PurePath

from fastapi import APIRouter, Request, Response

from jobcast.reports import assets
from jobcast.reports.charts.library import library_gzip
from jobcast.serving.web.pages import Web
from jobcast.serving.web.responses import takes_gzip

_TYPES = {".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}


def routes(web: Web) -> APIRouter:
    router = APIRouter(include_in_schema=False)
    for name in assets.NAMES:
        _add_file(router, name, partial(_compressed, name))
    _add_file(router, "plotly.min.js", library_gzip)
    web.keep_warm(lambda _: library_gzip())
    return router


@cache
def _compressed(name: str) -> bytes:
    return gzip.compress(assets.content(name), mtime=0)


def _add_file(router: APIRouter, name: str, compressed: Callable[[], bytes]) -> None:
    @router.get(f"/static/{name}")
    def file(http: Request) -> Response:
        is_current = http.query_params.get("v") == assets.version()
        headers = {
            "Cache-Control": "public, max-age=31536000, immutable" if is_current else "no-cache",
            "Vary": "Accept-Encoding",
            "X-Content-Type-Options": "nosniff",
        }
        if takes_gzip(http.scope):
            body, headers["Content-Encoding"] = compressed(), "gzip"
        else:
            body = gzip.decompress(compressed())
        return Response(body, headers=headers, media_type=_TYPES[PurePath(name).suffix])
