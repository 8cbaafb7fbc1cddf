"""`jobcast simulate`: past jobs under another policy, other estimates or another cluster."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from jobcast.cli.common import JsonOption, SiteOption, print_json, print_table, progress_bars, say
from jobcast.cli.history import ThresholdOption, served_family, whole_site

if TYPE_CHECKING:
    from jobcast.pipeline.simulate.baseline import Baseline
    from jobcast.pipeline.simulate.compare import Comparison, Schedule
    from jobcast.pipeline.simulate.gains import Figure

app = typer.Typer()


@app.command()
def simulate(
    site: SiteOption,
    policy: Annotated[
        list[str] | None,
        typer.Option(
            help="fcfs, easy, sjbf, conservative, io-aware or soft-limits. May be repeated. "
            "The default is all; with a what-if, easy."
        ),
    ] = None,
    estimates: Annotated[
        list[str] | None,
        typer.Option(
            help="request, actual, a model's name, or a CSV file of job_id,predicted. May be repeated. The default "
            "is request, and for soft-limits the champion's model. With no --policy or what-if, it is both, and actual."
        ),
    ] = None,
    cpus: Annotated[
        list[str] | None,
        typer.Option(metavar="[PARTITION=]N", help="What if there were this many CPUs: 512, +64 or -10%."),
    ] = None,
    nodes: Annotated[
        list[str] | None,
        typer.Option(metavar="[PARTITION=]N", help="The same, for a log that gives sizes only in nodes."),
    ] = None,
    gpus: Annotated[
        list[str] | None, typer.Option(metavar="[PARTITION=]N", help="What if there were this many GPUs.")
    ] = None,
    time_limit: Annotated[
        list[str] | None,
        typer.Option(
            metavar="[PARTITION=]TIME", help="What if no job could ask for more: 12h, 2d or 1-12:00:00."
        ),
    ] = None,
    user_cap: Annotated[
        list[str] | None,
        typer.Option(
            metavar="KIND=N",
            help="What if no user could run more at once: jobs=8, cpus=512, nodes=16 or gpus=4.",
        ),
    ] = None,
    together: Annotated[
        bool, typer.Option("--together", help="Try the what-ifs as one change, and not side by side.")
    ] = False,
    fit: Annotated[
        bool | None,
        typer.Option(
            "--fit/--no-fit",
            help="Fit caps, priorities and capacity over time to the log. "
            "The default is to fit, unless --policy, --estimates or --out is given.",
        ),
    ] = None,
    runs: Annotated[
        int | None,
        typer.Option(
            min=1, max=100, help="Runs with perturbed estimates. The default is 10; for a huge log, fewer."
        ),
    ] = None,
    absolute: Annotated[
        bool, typer.Option("--absolute", help="Show the simulated waits even if they are far from the log.")
    ] = False,
    out: Annotated[Path | None, typer.Option(help="Write each job's wait to this CSV file.")] = None,
    threshold: ThresholdOption = None,
    as_json: JsonOption = False,
) -> None:
    """Simulate past jobs with another policy, estimates or cluster."""
    from jobcast.home import Home
    from jobcast.pipeline.simulate.baseline import soft_partitions, soft_policy
    from jobcast.pipeline.simulate.compare import compare_schedules, write_schedules
    from jobcast.pipeline.simulate.what_ifs import parse_what_ifs

    what_ifs = parse_what_ifs(cpus or (), gpus or (), time_limit or (), user_cap or (), together, nodes or ())
    home = Home()
    logs, settings = whole_site(home, site, threshold), home.settings.site(site)
    # Whoever names a run, or saves its waits, can check it against any other simulator.
    fit = not (policy or estimates or out) if fit is None else fit
    policies = list(dict.fromkeys(policy or (["easy"] if what_ifs else [])))
    names, soft_names = list(dict.fromkeys(estimates or ["request"])), None
    if not estimates and (not policies or "soft-limits" in policies):
        soft_names = list(dict.fromkeys([served_family(home, site), *([] if policies else ["actual"])]))
        names = names if policies else list(dict.fromkeys(names + soft_names))
    soft = soft_names, soft_policy(settings), soft_partitions(settings)
    with progress_bars():
        found = compare_schedules(logs, policies, names, settings.training, what_ifs, fit, runs, *soft)
    if out:
        write_schedules(found.schedules + found.what_ifs, out)
    if as_json:
        return print_json({"site": site} | found.to_json())
    _print_nearness(found.baseline)
    if absolute or not found.baseline.relative_only:
        _print_figures(found)
    _print_changes(found)
    for note in found.notes:
        say(note, style="yellow")
    return None


def _print_nearness(baseline: "Baseline") -> None:
    from jobcast.units import format_duration

    first, *others = baseline.sentences()
    near = baseline.nearness
    say(first, style="bold" if near and near.verdict == "near" else "bold yellow")
    for sentence in others:
        say(sentence)
    if not (near and baseline.unfitted) or near.verdict == "unknown":
        return
    simulated = {"as described": baseline.unfitted} | ({"as fitted": near} if baseline.fit.parts() else {})
    rows = [["as logged", *map(format_duration, vars(near.logged).values()), "", ""]]
    for name, each in simulated.items():
        waits = map(format_duration, vars(each.simulated).values())
        rows.append([f"easy, {name}", *waits, f"{100 * each.accuracy:.0f} %", f"{each.correlation:.2f}"])
    say()
    print_table(["Waits", ">Mean", ">Median", ">p90", ">p99", ">Accuracy", ">Correlation"], rows)
    if baseline.relative_only and not baseline.tried_fit:
        say(
            "--fit may bring it nearer. Without the site's caps and priorities, gains tend to look too large.",
            style="dim",
        )


def _print_figures(found: "Comparison") -> None:
    from jobcast.units import format_bytes, format_duration

    unit = found.baseline.unit
    utilisation = "gpu_utilisation" if unit.name == "gpu" else "utilisation"
    used = ">Utilisation" if unit.name == "core" else f">Utilisation of {unit.plural}"
    columns: dict[str, tuple[str, Callable[[float], str]]] = {
        "mean_wait_seconds": (">Mean wait", format_duration),
        "mean_bounded_slowdown": (">Slowdown", "{:,.2f}".format),
        "longest_wait_seconds": (">Longest wait", format_duration),
        utilisation: (used, lambda share: f"{100 * share:.1f} %"),
        "minutes_over_io_limit": (">Minutes of burst", "{:,}".format),
        "bytes_over_io_limit": (">Bytes over threshold", format_bytes),
    }
    columns = {name: column for name, column in columns.items() if name in found.logged}

    def cells(figures: dict[str, float]) -> list[str]:
        return [
            formatter(figures[name]) if name in figures else "" for name, (_, formatter) in columns.items()
        ]

    headings = _name_headings(found)
    rows = [["as logged", *[""] * (len(headings) - 1), *cells(found.logged)]]
    rows += [[*_names(each, found), *cells(each.figures)] for each in found.schedules + found.what_ifs]
    say(f"\nOne run of {_scope(found)}:")
    print_table([*headings, *(heading for heading, _ in columns.values())], rows)


def _print_changes(found: "Comparison") -> None:
    schedules = found.schedules + found.what_ifs
    gains = [each.gain for each in schedules if each.gain]
    if all(each.is_baseline for each in schedules) or not gains:
        if found.baseline.relative_only:
            say("Add another --policy, --estimates or a what-if to see what it changes.", style="dim")
        return
    if not any(gain.mean_wait_seconds.change for gain in gains):
        say("\nNo job waits under easy on requests, so there is no relative change.")
        if found.baseline.relative_only:
            say("--absolute shows the simulated waits.", style="dim")
        return
    bursts = found.baseline_figures.get("minutes_over_io_limit")
    rows = []
    for each in schedules:
        cells = ["baseline" if each.is_baseline else "", "", "", ""]
        if (gain := each.gain) and not each.is_baseline:
            waits = gain.mean_wait_seconds, gain.widest_mean_wait_seconds, gain.longest_wait_seconds
            cells = [_change(figure, gain.runs) for figure in (*waits, gain.mean_bounded_slowdown)]
        if bursts:
            change = each.figures.get("minutes_over_io_limit", 0) / bursts - 1
            cells.append("" if each.is_baseline else f"{round(100 * change):+,} %")
        rows.append([*_names(each, found), *cells])
    say(f"\nChanges against easy on requests, for {_scope(found)}:")
    headings = [
        ">Mean wait",
        ">Widest 5 %",
        ">Longest wait",
        ">Slowdown",
        *([">Minutes of burst"] if bursts else []),
    ]
    print_table([*_name_headings(found), *headings], rows)
    runs = gains[0].runs
    spread = (
        f"the mean of {runs} runs with perturbed estimates, +/- their standard deviation"
        if runs > 1
        else "one run"
    )
    say(
        f"Each change in waits is {spread}. The widest are {gains[0].widest_jobs:,} jobs, by their {_things(found)}.",
        style="dim",
    )


def _change(figure: "Figure", runs: int) -> str:
    if figure.change is None:
        return "from none" if figure.value.mean else "none"
    mean = f"{round(100 * figure.change.mean):+,} %"
    sd = 100 * figure.change.sd
    return f"{mean} +/- {sd:,.{1 if sd < 0.95 else 0}f}" if runs > 1 else mean


def _scope(found: "Comparison") -> str:
    from jobcast.units import format_bytes

    limit = found.io_limit_bytes_per_second
    scope = f"{found.logged['jobs']:,} jobs on {found.capacity:,} {_things(found)}"
    scope += ", as fitted" if found.baseline.fit.parts() else ""
    return scope + (f", with an IO threshold of {format_bytes(limit)}/s" if limit else "")


def _things(found: "Comparison") -> str:
    unit = found.baseline.unit
    return "CPUs" if unit.name == "core" else unit.plural


def _name_headings(found: "Comparison") -> list[str]:
    return [*(["Cluster"] if found.what_ifs else []), "Policy", "Estimates"]


def _names(schedule: "Schedule", found: "Comparison") -> list[str]:
    return [
        *([schedule.what_if or "unchanged"] if found.what_ifs else []),
        schedule.policy,
        schedule.estimates,
    ]
