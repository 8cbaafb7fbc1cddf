"""The `jobcast` command: its subcommands, and how it ends."""

import gc
import io
import signal
import sys
from typing import Annotated

import typer

from jobcast.cli import (
    backtest,
    efficiency,
    forecast,
    ingest,
    models,
    operate,
    plan,
    run,
    serve,
    simulate,
    site,
    slurm,
    train,
    usage,
    warnings,
)
from jobcast.cli.common import say
from jobcast.disk import needing_room
from jobcast.errors import JobcastError

_OBJECTS_BETWEEN_COLLECTIONS = 20_000

app = typer.Typer(
    help="Learns what HPC jobs will really use, and forecasts start times and IO bursts.",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for commands in (
    run,
    ingest,
    train,
    models,
    serve,
    plan,
    efficiency,
    forecast,
    backtest,
    warnings,
    simulate,
    usage,
    site,
    slurm,
    operate,
):
    app.add_typer(commands.app)
app.add_typer(operate.tokens)


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"jobcast {version('jobcast')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version and exit."),
    ] = False,
) -> None:
    pass


def main() -> None:
    # Imports make many lasting objects, and by default Python looks for cycles after every 700.
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    # Being told to end unwinds like Ctrl-C, so that child processes are stopped too.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # A user's name need not be in the terminal's character set.
    try:
        with needing_room():
            app()
    except JobcastError as error:
        _fail(str(error))
    except OSError as error:
        _fail(f"{error.filename}: {error.strerror}" if error.filename else str(error))
    except Exception as error:
        # Imported only now, since help must not wait for it.
        from jobcast.store.database import DatabaseUnavailable

        if not isinstance(error, DatabaseUnavailable):
            raise
        cause = str(error.orig).strip().partition("\n")[0]
        _fail(f"The database failed ({cause}). Nothing was half written. Try again when it works.")


def _fail(message: str) -> None:
    say(f"jobcast: {message}", style="red", stderr=True)
    sys.exit(1)
