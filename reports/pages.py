"""Renders the templates. Everything is escaped, and a page loads nothing from anywhere."""

from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup

from jobcast.units import format_bytes, format_chance, format_duration, format_share, iso


def percent(share: float, digits: int = 1) -> str:
    return f"{100 * share:.{digits}f}\N{NO-BREAK SPACE}%"


_templates = Environment(
    loader=FileSystemLoader(Path(__file__).with_name("templates")),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_templates.filters |= {
    "bytes": format_bytes,
    "chance": lambda probability: format_chance(probability).replace(" ", "\N{NO-BREAK SPACE}"),
    "count": lambda number: f"{number:,.0f}",
    "duration": format_duration,
    "iso": iso,
    "percent": percent,
    "share": lambda share: format_share(share).replace(" ", "\N{NO-BREAK SPACE}"),
}


def render(template: str, **values: Any) -> Markup:
    return Markup(_templates.get_template(template).render(values))
