"""Plotly's script, from its Python package. The package is never imported: only this one file is read."""

import base64
import gzip
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from markupsafe import Markup

from jobcast.errors import JobcastError


def library_source() -> bytes:
    found = find_spec("plotly")
    if found is None or found.origin is None:
        raise JobcastError("Charts need the package plotly. Install jobcast again with pip.")
    return (Path(found.origin).with_name("package_data") / "plotly.min.js").read_bytes()


@cache
def library_gzip() -> bytes:
    return gzip.compress(library_source(), compresslevel=6, mtime=0)


def packed_library() -> Markup:
    """For a page that is one file, at under half of the size. `charts.js` unpacks it and runs it as a script."""
    packed = base64.b64encode(library_gzip()).decode()
    return Markup(f'<script type="application/gzip" id="chart-library">{packed}</script>')
