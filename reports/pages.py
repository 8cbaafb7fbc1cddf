"""Renders the templates. Everything is escaped, and a page loads nothing from anywhere."""

from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup

from jobcast.units import iso, spell_bytes, spell_duration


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
    "bytes": spell_bytes,
    "count": lambda number: f"{number:,.0f}",
    "duration": spell_duration,
    "iso": iso,
    "percent": percent,
}


def render(template: str, **values: Any) -> Markup:
    return Markup(_templates.get_template(template).render(values))
