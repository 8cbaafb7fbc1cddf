"""Commands that answer for jobs: `serve`, `predict` and `up`."""

import getpass
import sys
from pathlib import Path
from typing import Annotated

import typer

from jobcast.cli.common import JsonOption, SiteOption, print_json, print_table, progress_bars, say

app = typer.Typer()

ScriptArgument = Annotated[
    Path,
    typer.Argument(help="A job script with #SBATCH, #PBS, #OAR or #BSUB lines, or - for standard input."),
]
UserOption = Annotated[str | None, typer.Option(help="The job's user.  [default: you]")]
RiskOption = Annotated[
    float | None,
    typer.Option(min=0.001, max=0.5, help="The accepted probability that the advised limit is too low."),
]
UrlOption = Annotated[
    str | None, typer.Option(envvar="JOBCAST_URL", help="The address of the service to ask.")
]


@app.command()
def serve(
    port: Annotated[
        int | None, typer.Option(min=0, max=65535, help="The port to listen on.  [default: 3000]")
    ] = None,
    host: Annotated[
        str | None, typer.Option(help="The address to listen on. Except on loopback, requests need a token.")
    ] = None,
) -> None:
    """Serve predictions and forecasts over HTTP until stopped."""
    import os
    from contextlib import ExitStack, suppress
    from urllib.parse import urlsplit

    from jobcast.home import Home
    from jobcast.pipeline.operations.processes import announced
    from jobcast.pipeline.operations.service import reachable_url
    from jobcast.serving import server

    home = Home()
    settings = home.settings.service
    with ExitStack() as stack, suppress(KeyboardInterrupt):

        def listening(url: str) -> None:
            if "JOBCAST_PRIVATE" not in os.environ:
                own = reachable_url(host or settings.host, urlsplit(url).port or 0)
                stack.enter_context(announced(home, "service", own))
            with suppress(OSError):  # The output may go to a file on a full disk.
                say(f"Serving at {url}")

        server.serve(home, host or settings.host, settings.port if port is None else port, listening)


@app.command()
def up(as_json: JsonOption = False) -> None:
    """Run the service, MLflow and all scheduled work."""
    from contextlib import ExitStack, suppress

    from jobcast.flows.up import run_everything
    from jobcast.home import Home

    home = Home()
    with ExitStack() as starting, suppress(KeyboardInterrupt):
        starting.enter_context(progress_bars())

        def started(addresses: dict[str, str]) -> None:
            starting.close()
            if as_json:
                print_json(addresses)
            else:
                runs = "/#/experiments" if home.settings.mlflow_url else "/runs"
                links = addresses | {"mlflow": addresses["mlflow"].rstrip("/") + runs}
                print_table(["server", "address"], links.items())
                say(f"MLflow's user is admin, and the password is in {home.path / 'password'}.")
                say("Prefect asks for the two together, as admin:PASSWORD. Stop with Ctrl-C.")
            sys.stdout.flush()

        run_everything(home, started, lambda message: say(message, "yellow", stderr=True))


@app.command()
def predict(
    script: ScriptArgument,
    site: SiteOption,
    user: UserOption = None,
    risk: RiskOption = None,
    explain: Annotated[
        bool, typer.Option("--explain", help="List the earlier jobs that the prediction is based on.")
    ] = False,
    url: UrlOption = None,
    as_json: JsonOption = False,
) -> None:
    """Predict what one job will use. Also advise a time limit and a memory request."""
    from jobcast.cli.prediction import print_prediction
    from jobcast.home import Home
    from jobcast.pipeline.predict import predict_script

    job, answer = predict_script(
        Home(), site, script, user or getpass.getuser(), url, risk=risk, explain=explain
    )
    if as_json:
        return print_json({"job": {name: value for name, value in job.items() if name != "script"}} | answer)
    print_prediction(job, answer)
