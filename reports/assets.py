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
    # Users' text cannot pass for these marks, since its quotes are escaped.
    sources = [content("export.js")] if 'class="data-table' in body else []
    packed, unpacked = Markup(), []
    if 'class="chart"' in body:
        # The charts' package imports the templates, which import this module.
        from jobcast.reports.charts.library import library_source, packed_library

        sources.append(content("charts.js"))
        packed, unpacked = packed_library(), [library_source()]
    digests = (base64.b64encode(hashlib.sha256(each).digest()).decode() for each in sources + unpacked)
    allowed = " ".join(f"'sha256-{digest}'" for digest in digests) or "'none'"
    return (
        packed + Markup("".join(f"<script>{source.decode()}</script>" for source in sources)),
        f"default-src 'none'; script-src {allowed}; style-src 'unsafe-inline'; img-src data:; base-uri 'none'",
    )
