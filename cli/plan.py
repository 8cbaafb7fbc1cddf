"""`jobcast plan`: when a job would start if it were submitted now, and what would start it sooner."""

import getpass
from collections.abc import Mapping
from typing import Annotated, Any

import typer

from jobcast.cli.common import JsonOption, SiteOption, print_json, print_table, progress_bars, say
from jobcast.cli.serve import RiskOption, ScriptArgument, UrlOption, UserOption

app = typer.Typer()

Fields = Mapping[str, Any]


@app.command()
def plan(
    script: ScriptArgument,
    site: SiteOption,
    user: UserOption = None,
    risk: RiskOption = None,
    at: Annotated[
        str | None,
        typer.Option(help="Plan at this past time, such as 2024-05-17T14:30. The default is now."),
    ] = None,
    url: UrlOption = None,
    as_json: JsonOption = False,
) -> None:
    """Say when a job would start if submitted now. Also say what would start it sooner."""
    from jobcast.home import Home
    from jobcast.pipeline.plan import plan_script

    with progress_bars():
        answer = plan_script(Home(), site, script, user or getpass.getuser(), url, at, risk)
    if as_json:
        return print_json(answer)
    say(f"{answer['job']['name']}, by {answer['job']['user']}", "bold")
    say(answer["summary"])
    changes = [each for each in answer["compared"] if each["start"]]
    if answer["start"] or changes:
        _print_outlooks([answer, *changes], answer)
    for offer in answer["alternatives"]:
        say(offer["sentence"], "green")
        for directive in offer["directives"]:
            say(f"    {directive}")
    if changes and not answer["alternatives"]:
        say("None of these changes is clearly better.")
    for warning in answer["prediction"].get("waste_warnings", []):
        say(f"Warning: {warning['message']}", "bold yellow")
    for line in (*answer["notes"], *answer["warnings"]):
        say(line, "yellow")
    return None


def _print_outlooks(outlooks: list[Fields], answer: Fields) -> None:
    from jobcast.forecast import clock
    from jobcast.units import format_duration, parse_moment

    def times(span: Fields | None) -> str:
        if span is None:
            return ""
        low, middle, high = (
            clock(parse_moment(span[level]), answer["timezone"], "%a %d %b %H:%M")
            for level in ("p10", "p50", "p90")
        )
        day = middle[:-5]
        return middle if low == high else f"{middle} ({low.removeprefix(day)} to {high.removeprefix(day)})"

    say()
    print_table(
        ["", "partition", "limit", "start", "end"],
        (
            [
                "as it is" if each is answer else "changed",
                each["queue"] or "",
                format_duration(each["requested_seconds"]) if each["requested_seconds"] else "none",
                times(each["start"]) or each["status"],
                times(each["end"]),
            ]
            for each in outlooks
        ),
    )
    submitted = clock(parse_moment(answer["moment"]), answer["timezone"])
    say(f"If submitted on {submitted}. Ranges are 80 % ranges (p10 to p90).\n", "dim")
