"""The styles and scripts of the pages: served as files by the service, and written into an export."""

import base64
import hashlib
from functools import cache
from importlib import metadata
from pathlib import Path

from markupsafe import Markup

FOLDER = Path(__file__).with_name("static")
NAMES = tuple(sorted(path.name for path in FOLDER.iterdir()))
STYLES = tuple(sorted((name for name in NAMES if name.endswith(".css")), key=lambda name: name != "site.css"))
# `live.js` must see a page as it was served, before another script has changed it.
LIVE_SCRIPTS = ("live.js", "charts.js")


@cache
def content(name: str) -> bytes:
    return (FOLDER / name).read_bytes()


@cache
def version() -> str:
    """It is in each file's address, so a browser may keep the file for ever."""
    parts = [*map(content, NAMES), metadata.version("plotly").encode()]
    return hashlib.sha256(b"".join(parts)).hexdigest()[:12]


def inline_styles() -> Markup:
    return Markup(f"<style>{''.join(content(name).decode() for name in STYLES)}</style>")


def export_scripts(body: str) -> tuple[Markup, str]:
    """The scripts that this body needs, and the Content-Security-Policy under which nothing else runs or loads."""
    tables = content("export.js")
    # Users' text cannot pass for these marks, since its quotes are escaped.
    if 'class="chart"' in body:
        from jobcast.reports.charts.library import inline_scripts

        tags, allowed = inline_scripts(tables.decode())
    elif 'class="data-table"' in body:
        digest = base64.b64encode(hashlib.sha256(tables).digest()).decode()
        tags, allowed = Markup(f"<script>{tables.decode()}</script>"), f"'sha256-{digest}'"
    else:
        tags, allowed = Markup(), "'none'"
    return (
        tags,
        f"default-src 'none'; script-src {allowed}; style-src 'unsafe-inline'; img-src data:; base-uri 'none'",
    )
