"""What the commands share: their common options, and how they print."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Annotated, Any

import typer

if TYPE_CHECKING:
    from rich.console import Console

SiteOption = Annotated[
    str, typer.Option("--site", help="The name of the site (the cluster).", envvar="JOBCAST_SITE")
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print only JSON on standard output.")]

_CONTROL_CHARACTERS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")


def console(stderr: bool = False) -> "Console":
    from rich.console import Console

    return Console(stderr=stderr, markup=False, highlight=False, emoji=False)


def plain(text: object) -> str:
    """Users' text stays text: a job's name cannot move the cursor, recolour the terminal or reverse a line."""
    return _CONTROL_CHARACTERS.sub("\N{REPLACEMENT CHARACTER}", str(text))


def say(text: str = "", style: str | None = None, stderr: bool = False) -> None:
    console(stderr).print(plain(text), style=style, soft_wrap=True)


def print_json(value: Any) -> None:
    """NaN is refused, since it is not JSON: give None for what is unknown."""
    print(json.dumps(value, indent=2, allow_nan=False))


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """A heading that begins with '>' has its column aligned right."""
    from rich import box
    from rich.table import Table

    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for heading in headings:
        justify: Any = "right" if heading.startswith(">") else "left"
        table.add_column(heading.removeprefix(">"), justify=justify, overflow="fold")
    for row in rows:
        # A line feed in a name would look like another row.
        table.add_row(*(plain(cell).replace("\n", "\N{REPLACEMENT CHARACTER}") for cell in row))
    output = console()
    if not output.is_terminal:
        output.width = 200
    output.print(table)


@contextmanager
def progress_bars() -> Iterator[None]:
    """Shows the steps' progress on standard error: bars on a terminal, and a line a stage in a log."""
    from rich.progress import BarColumn, Progress, TaskID, TextColumn, TimeElapsedColumn

    from jobcast import progress

    output = console(stderr=True)
    columns = TextColumn("{task.description}", markup=False), BarColumn(), TimeElapsedColumn()
    bars = Progress(*columns, console=output, disable=not output.is_terminal, redirect_stdout=False)
    stages: dict[str, TaskID] = {}

    def show(stage: str, done: float, total: float | None) -> None:
        if stage not in stages:
            stages[stage] = bars.add_task(plain(stage), total=total)
            if not output.is_terminal:
                say(f"{stage} ...", stderr=True)
        bars.update(stages[stage], completed=done, total=total)

    with bars, progress.listening(show):
        yield
