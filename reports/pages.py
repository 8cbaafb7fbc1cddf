"""Renders the templates. Everything is escaped, and a page loads nothing from outside the service."""

from collections.abc import Iterable, Sequence
from contextvars import ContextVar
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined, pass_context
from jinja2.runtime import Context
from markupsafe import Markup

from jobcast.efficiency import format_use
from jobcast.reports import assets
from jobcast.reports.shell import Shell
from jobcast.reports.tables import PAGE_ROWS, Column, Table
from jobcast.reports.terms import FAMILY_WORDS, SCORE_WORDS
from jobcast.units import format_bytes, format_chance, format_duration, format_share, iso

_contexts: ContextVar[list[Context]] = ContextVar("contexts")


class _NotedContext(Context):
    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        if "shell" in self.parent:  # An import without context has none, and Jinja uses it again.
            _contexts.get().append(self)


def percent(share: float, digits: int = 1) -> str:
    return f"{100 * share:.{digits}f}\N{NO-BREAK SPACE}%"


def render(template: str, shell: Shell | None = None, **values: Any) -> Markup:
    """Without a `shell`, it is an export in UTC."""
    contexts: list[Context] = []
    outer = _contexts.set(contexts)
    try:
        return Markup(_templates.get_template(template).render(values, shell=shell or Shell()))
    finally:
        _contexts.reset(outer)
        # A context and its macros refer to each other. Left so, they would keep a page's data, such as a whole
        # queue, until a full garbage collection, which then stops the service for as long as it takes to free it.
        for context in contexts:
            context.vars.clear()


def compile_templates() -> None:
    """Spares the first request of each page that work."""
    for name in _templates.list_templates():
        _templates.get_template(name)


@pass_context
def _table(
    context: Context,
    name: str,
    rows: Iterable[Any],
    columns: Sequence[Column],
    sort: str = "",
    page_rows: int = PAGE_ROWS,
    filter: bool = True,
    noun: str = "rows",
    empty: str = "There is nothing to list.",
    caption: str | None = None,
) -> Markup:
    """`name` is its id on the page. `noun` is what the rows are, in the plural."""
    shell = context["shell"]
    table = Table(shell, name, rows, columns, sort, page_rows, filter)

    def cell(column: Column, row: Any) -> Any:
        if column.show:
            return column.show(row)
        if (value := column.value(row)) is None:
            return "\N{EN DASH}"
        return _templates.call_filter(column.format, value, context=context) if column.format else value

    return render("table.html", shell, table=table, cell=cell, noun=noun, empty=empty, caption=caption)


_templates = Environment(
    loader=FileSystemLoader(Path(__file__).with_name("templates")),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_templates.context_class = _NotedContext
_templates.globals |= {"assets": assets, "column": Column, "table": _table}
_templates.globals |= {"family_words": FAMILY_WORDS, "score_words": SCORE_WORDS}
_templates.filters |= {
    "bytes": format_bytes,
    "chance": lambda probability: format_chance(probability).replace(" ", "\N{NO-BREAK SPACE}"),
    "count": lambda number: f"{number:,.0f}",
    "duration": format_duration,
    "iso": iso,
    "moment": pass_context(lambda context, moment: context["shell"].moment(moment)),
    "of": lambda number, noun: f"{number:,.0f} {noun}{'' if round(number) == 1 else 's'}",
    "percent": percent,
    "share": lambda share: format_share(share).replace(" ", "\N{NO-BREAK SPACE}"),
    "used": lambda share: format_use(share).replace(" %", "\N{NO-BREAK SPACE}%"),
    "when": pass_context(lambda context, moment: context["shell"].when(moment)),
}
