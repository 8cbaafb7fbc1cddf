"""Commands that train and score: `train`, `replay`, `compare` and `users`."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from jobcast.cli.common import JsonOption, SiteOption, print_json, print_table, progress_bars, say
from jobcast.errors import JobcastError
from jobcast.files import replacing

if TYPE_CHECKING:
    from jobcast.home import Home
    from jobcast.pipeline.training.judging import Decision
    from jobcast.pipeline.training.train import TrainingResult
    from jobcast.targets import Target

app = typer.Typer()

_TARGET_HELP = "What to predict, such as runtime, wait, read_bytes, cpu, mem_max or cpu_class."
TargetOption = Annotated[str, typer.Option(help=_TARGET_HELP)]
EveryOption = Annotated[int | None, typer.Option(min=1, help="Refit after this many submissions.")]
WindowOption = Annotated[
    int | None, typer.Option(min=1, help="Fit on this many of the latest finished jobs.")
]


@app.command()
def train(
    site: SiteOption,
    target: Annotated[list[str] | None, typer.Option(help="Train only this target. May be repeated.")] = None,
    model: Annotated[list[str] | None, typer.Option(help="Train only this model. May be repeated.")] = None,
    as_json: JsonOption = False,
) -> None:
    """Train models, and promote the best for each target."""
    from jobcast.flows.runtime import prefect_runtime
    from jobcast.home import Home
    from jobcast.models.families import family_named
    from jobcast.pipeline.training.train import TrainingError
    from jobcast.store.database import open_database
    from jobcast.store.sites import site_info
    from jobcast.targets import target_named

    home = Home()
    # Mistakes are found before the wait for Prefect.
    site_info(open_database(home), site)
    _ = [*map(target_named, target or ()), *map(family_named, model or ())]
    with progress_bars(), prefect_runtime(home):
        from jobcast.flows.train import train_flow

        try:
            result = train_flow(str(home.path), site, target, model)
        except TrainingError as error:
            result = error.result
    if as_json:
        print_json(result.to_json())
    elif result.decisions:
        print_training(result, reasons=True)
    if result.failed:
        raise TrainingError(result)
    if not as_json:
        _say_link(home, site, "The runs")


def _say_link(home: "Home", site: str, what: str) -> None:
    from jobcast.models.registry.tracking import Tracking, explained

    with explained():
        say(f"{what} are in MLflow: {Tracking(home, site).link()}")
    if not home.settings.mlflow_url:
        say("`jobcast up` starts MLflow.", "dim")


def print_training(result: "TrainingResult", reasons: bool) -> None:
    """Without `reasons`, the gate's reason is printed only where the best family is not the champion,
    and the targets that the log cannot support share one line.
    """
    from jobcast.targets import TARGETS

    waits = [each for each in result.decisions if each.target == "wait"]
    if others := [each for each in result.decisions if each.target != "wait"]:
        _print_decisions(others)
    if others and waits:
        say()
    if waits:
        _print_decisions(waits)
    for each in result.decisions:
        best = max(scores[each.score] for scores in each.scores.values())
        if not reasons and each.family and each.scores[each.family][each.score] == best:
            continue
        say(f"{each.target}: {'promoted' if each.promoted else 'unchanged'}: {each.reason}.")
    for warning, names in _names_by_reason(result.warnings).items():
        say(f"{', '.join(names)}: {warning}.", "yellow")
    unsupported = [] if reasons else [name for name in result.left_out if name in TARGETS]
    if unsupported:
        say(f"The log cannot support {', '.join(unsupported)}. The report says what is missing.", "dim")
    left_out = {name: reason for name, reason in result.left_out.items() if name not in unsupported}
    for reason, names in _names_by_reason(left_out).items():
        say(f"Not trained: {', '.join(names)}. {'Each' if names[1:] else 'It'} {reason}.", "dim")


def _print_decisions(decisions: list["Decision"]) -> None:
    from jobcast.models.families import FAMILIES

    families = [family for family in FAMILIES if any(family in each.scores for each in decisions)]
    print_table(
        ["target", "score, %", *(f">{family}" for family in families), "champion"],
        [
            [each.target, each.score.removeprefix("mean_")]
            + [
                f"{100 * each.scores[name][each.score]:.1f}" if name in each.scores else ""
                for name in families
            ]
            + [f"{each.family} v{each.version}" if each.family else "none"]
            for each in decisions
        ],
    )


def _names_by_reason(reasons: dict[str, str]) -> dict[str, list[str]]:
    return {reason: [name for name in reasons if reasons[name] == reason] for reason in reasons.values()}


@app.command()
def replay(
    site: SiteOption,
    model: Annotated[
        str | None,
        typer.Option(
            help="request, last2, rf, svm, cnn2d, cnn1d, mlp or precedent; for wait, no_wait, last_wait or "
            "queue_state.  [default: precedent, or queue_state for wait]"
        ),
    ] = None,
    target: Annotated[
        str | None, typer.Option(help=f"{_TARGET_HELP}  [default: runtime, or wait for a model of waits]")
    ] = None,
    out: Annotated[Path | None, typer.Option(help="Write each job's prediction to this CSV file.")] = None,
    every: EveryOption = None,
    window: WindowOption = None,
    lag: Annotated[int, typer.Option(min=0, metavar="SECONDS", help="The ingest lag to assume.")] = 0,
    option: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME=VALUE", help="Set an option of the model. May be repeated."),
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Score a model on past jobs. Each is predicted from what was known at its submission."""
    from contextlib import nullcontext

    from jobcast.home import Home
    from jobcast.ingest.writing import write_csv
    from jobcast.models.families import WAIT_FAMILIES
    from jobcast.pipeline.training.replays import Replayer

    if target is None:
        target = "wait" if model in WAIT_FAMILIES else "runtime"
    if model is None:
        model = "queue_state" if target == "wait" else "precedent"
    with replacing(out) if out else nullcontext() as draft, progress_bars():
        replayer = Replayer(Home(), site, every, window, lag)
        replays = replayer.beside_baselines(model, target, dict(map(_option, option or ())))
        if draft:
            with draft.open("w", encoding="utf-8", newline="") as file:
                write_csv(replays[model].table(replayer.history), file)
    scores = {family: each.scores for family, each in replays.items()}
    if as_json:
        own = scores.pop(model)
        return print_json(
            {"site": site, "model": model, "target": target, "scores": own, "baselines": scores}
        )
    _print_scores(replays[model].target, scores)


def _option(text: str) -> tuple[str, Any]:
    name, equals, value = text.partition("=")
    if not equals:
        raise JobcastError(f"Write --option as NAME=VALUE, not {text!r}.")
    try:
        return name, json.loads(value)
    except ValueError:
        return name, value


def _print_scores(target: "Target", scores: dict[str, dict[str, float]]) -> None:
    def percent(share: float) -> str:
        return f"{100 * share:.1f} %"

    columns: dict[str, tuple[str, Any]] = {
        "accuracy": ("accuracy", percent),
        "kappa": ("kappa", "{:.2f}".format),
        "auc": ("AUC", "{:.2f}".format),
        "mean_accuracy": ("mean accuracy", percent),
        "median_accuracy": ("median accuracy", percent),
        "long_wait_accuracy": ("on waits over 1 h", percent),
        "mean_absolute_error": ("mean error", target.format),
        "under_predicted": ("too low", percent),
        "p90_coverage": ("within p90", percent),
        "p90_coverage_longest_tenth": ("in longest tenth", percent),
        "fit_seconds": ("time per fit", "{:.2f} s".format),
    }
    first = next(iter(scores.values()))
    shown = [name for name in columns if name in first]
    say(f"{target.label} of {first['jobs']:,.0f} jobs", "bold")
    print_table(
        ["model", *(f">{columns[name][0]}" for name in shown)],
        [[label, *(columns[name][1](own[name]) for name in shown)] for label, own in scores.items()],
    )


@app.command()
def compare(
    site: SiteOption,
    target: TargetOption = "runtime",
    out: Annotated[Path | None, typer.Option(help="Also write the plots into this folder.")] = None,
    every: EveryOption = 100,
    window: WindowOption = 500,
    as_json: JsonOption = False,
) -> None:
    """Compare models as the PRIONN paper does. Four embeddings and four models become MLflow runs."""
    from jobcast.home import Home
    from jobcast.pipeline.training.replays import Replayer
    from jobcast.targets import target_named

    if out:
        out.mkdir(parents=True, exist_ok=True)
    with progress_bars():
        scores, plots = Replayer(Home(), site, every, window).compare(target)
    for name, image in plots.items() if out else ():
        with replacing(Path(out or "", name)) as draft:
            draft.write_bytes(image)
    if as_json:
        return print_json({"site": site, "target": target, "scores": scores})
    _print_scores(target_named(target), scores)
    _say_link(Home(), site, "The runs and their box plots")
