"""Commands that answer for jobs: `serve`, `predict` and `up`."""

import getpass
import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from jobcast.cli.common import JsonOption, SiteOption, print_json, print_table, progress_bars, say

app = typer.Typer()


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
                print_table(["server", "address"], addresses.items())
                say(f"MLflow's user is admin, and the password is in {home.path / 'password'}.")
                say("Prefect asks for the two together, as admin:PASSWORD. Stop with Ctrl-C.")
            sys.stdout.flush()

        run_everything(home, started, lambda message: say(message, "yellow", stderr=True))


@app.command()
def predict(
    script: Annotated[
        Path,
        typer.Argument(help="A job script with #SBATCH, #PBS, #OAR or #BSUB lines, or - for standard input."),
    ],
    site: SiteOption,
    user: Annotated[str | None, typer.Option(help="The job's user.  [default: you]")] = None,
    risk: Annotated[
        float | None,
        typer.Option(min=0.001, max=0.5, help="The accepted probability that the advised limit is too low."),
    ] = None,
    explain: Annotated[
        bool, typer.Option("--explain", help="List the earlier jobs that the prediction is based on.")
    ] = False,
    url: Annotated[
        str | None, typer.Option(envvar="JOBCAST_URL", help="The address of the service to ask.")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Predict what one job will use. Also advise a time limit and a memory request."""
    from jobcast.home import Home
    from jobcast.pipeline.predict import job_of_script, predict_job

    job = job_of_script(script, user or getpass.getuser())
    answer = predict_job(Home(), site, job, url, risk=risk, explain=explain)
    if as_json:
        return print_json({"job": {name: value for name, value in job.items() if name != "script"}} | answer)
    _print_prediction(job, answer)


def _print_prediction(job: dict[str, Any], answer: dict[str, Any]) -> None:
    from jobcast.advice import LIMITS
    from jobcast.client.jobcast_client import format_time_limit
    from jobcast.targets import MIB, TARGETS

    say(f"{job['name']}, by {job['user']}" + (f", on {job['cpus']:g} CPUs" if "cpus" in job else ""), "bold")
    answers = [(target, answer[name]) for name, target in TARGETS.items() if name in answer]
    rows = []
    for target, own in answers:
        if target.is_class:
            best = target.format_class(own["estimate"])
            if target.unit != "share":
                best += " a core"
            spread = f"{100 * own['probabilities'][own['estimate'] - 1]:.0f} % sure"
        else:
            rate = (
                TARGETS["read_class"].format(own["bytes_per_second"]) if "bytes_per_second" in own else None
            )
            best = target.format(own["estimate"]) + (f", at {rate}" if rate else "")
            spread = f"{target.format(own['p10'])} to {target.format(own['p90'])}"
        rows.append(
            [
                target.label,
                best,
                spread,
                f"{own['model']} v{own['version']}" if own["version"] else "fallback",
            ]
        )
    print_table(["", "best guess", "8 times in 10", "model"], rows)
    for target, own in answers:
        if advice := own.get("advice"):
            asked, limit = job.get(LIMITS[target.name].column), advice["limit"]
            what, flag = (
                ("time limit", format_time_limit(limit))
                if target.name == "runtime"
                else ("memory", f"{limit / MIB:.0f}M in all")
            )
            if asked and limit >= asked:
                say(f"Keep your {what} of {target.format(asked)}: the job may need all of it, or more.")
            else:
                instead = f", not {target.format(asked)}" if asked else ""
                say(
                    f"Advised {what}: {target.format(limit)} ({flag}){instead}. The risk is {100 * advice['risk']:g} %."
                )
    runtime = answer.get("runtime", {})
    if runtime.get("fallback"):
        say("This site has no champion yet, so this is only the mean of the user's last two jobs.", "yellow")
    if runtime.get("little_evidence"):
        say("There is little to go on: few finished jobs are like this one.", "yellow")
    if runtime.get("precedents") == []:
        say(f"{runtime['model']} cannot name the jobs that its runtime rests on.")
    elif "precedents" in runtime:
        say("\nThe runtime rests on", "bold")
        print_table(
            [">weight", ">ran", "job", "name", "ended", "as"],
            [
                [f"{100 * each['weight']:.0f} %", TARGETS["runtime"].format(each["amount"])]
                + [each.get("job_id", "another user's")]
                + [each.get(name) or "" for name in ("name", "end", "state")]
                for each in runtime["precedents"]
            ],
        )
