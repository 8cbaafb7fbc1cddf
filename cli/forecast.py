"""Commands: forecast."""

import typer

app = typer.Typer()
