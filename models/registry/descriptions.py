"""What a person reads in the MLflow UI. MLflow cannot describe a metric, so the notes hold a table of them."""

from collections.abc import Iterable

from jobcast.targets import CLASSES, RUNTIME, WAIT, Target

_SHARE, _OWN, _HELD = "share, 0 to 1", "the target's unit", "core-hours of time limit, byte-hours of memory"
_UNITS = {
    "seconds": "seconds",
    "bytes": "bytes",
    "bytes/s": "bytes per second",
    "share": _SHARE,
    "watts": "watts",
}
_SLACK = (
    f"The accuracy of a wait is taken with {WAIT.slack:.0f} s added to the prediction and to the outcome."
)

# Each metric's unit and meaning.
METRICS = {
    "jobs": ("jobs", "How many jobs were scored."),
    "mean_accuracy": (
        _SHARE,
        "The mean relative accuracy: the smaller of prediction and outcome over the larger.",
    ),
    "median_accuracy": (_SHARE, "The median relative accuracy."),
    "weighted_accuracy": (_SHARE, "The mean relative accuracy, with each job weighted by its actual amount."),
    "mean_absolute_error": (_OWN, "The mean distance between the prediction and the outcome."),
    "p50_absolute_error": (_OWN, "The mean distance between the predicted median and the outcome."),
    "pinball_loss": (_OWN, "The error of the quantiles p10, p50 and p90. Lower is better."),
    "under_predicted": (_SHARE, "Jobs whose prediction was too low."),
    "p10_coverage": (_SHARE, "Jobs at or under their p10. It should be 0.1."),
    "p50_coverage": (_SHARE, "Jobs at or under their p50. It should be 0.5."),
    "p90_coverage": (_SHARE, "Jobs at or under their p90. It should be 0.9."),
    "p90_coverage_within_limit": (_SHARE, "The p90 coverage, if a timeout counts as ending at the limit."),
    "long_wait_accuracy": (_SHARE, "The mean relative accuracy on the jobs that waited over an hour."),
    "p90_coverage_longest_tenth": (
        _SHARE,
        "The p90 coverage of the tenth that was predicted to wait longest.",
    ),
    "accuracy": (_SHARE, "Jobs whose class was predicted correctly."),
    "kappa": ("none, up to 1", "Cohen's kappa. 0 is chance and 1 is perfect."),
    "auc": ("none, 0 to 1", "Hand and Till's area under the ROC curve. 0.5 is chance and 1 is perfect."),
    "advice_risk": ("probability", "The risk at which limits were advised."),
    "advice_jobs": ("jobs", "The scored jobs that made a request."),
    "advice_requested": (_HELD, "What the scored jobs requested."),
    "advice_freed": (
        _HELD,
        "How much less the advice asks for. Unused time is never held, so it is no gain.",
    ),
    "advice_killed_share": (_SHARE, "Jobs that the advice would have killed."),
    "holdout_span_seconds": ("seconds", "The time from the first scored job's submission to the last one's."),
    "holdout_longest_seconds": (
        "seconds",
        "The longest runtime among the scored jobs, or for `wait` the longest wait.",
    ),
    "fits": ("fits", "How often the model was fitted during the replay."),
    "fit_seconds": ("seconds", "The mean time of one fit."),
    "replay_seconds": ("seconds", "The time that the whole replay took."),
}


def of_experiment(site: str) -> str:
    return (
        f"jobcast's trainings of the site `{site}`. A run named `TARGET/MODEL` replays one model on held-out jobs. "
        "Its tags `outcome` and `decision` say what the promotion gate decided, and why. "
        f"The models that are served are registered as `{site}.TARGET`, with the alias `champion`.\n\n"
        "The target's unit is seconds for `runtime` and `wait`, bytes for memory and IO, a share for `cpu` and "
        f"`gpu`, and watts for `power`. {_SLACK}\n\n" + _metric_table(METRICS, {})
    )


def of_run(family: str, target: Target, metrics: Iterable[str]) -> str:
    units = {_OWN: _UNITS[target.unit], _HELD: "core-hours" if target is RUNTIME else "byte-hours"}
    slack = f"{_SLACK} " if target is WAIT else ""
    return (
        f"A replay of `{family}`, which predicts {_predicted(target)}. "
        f"Each job was predicted from what was known {_moment(target)}. {slack}"
        "The run's duration is that of the replay, plus the last fit if the model was registered.\n\n"
        + _metric_table(metrics, units)
    )


def of_model(site: str, target: Target, past: bool) -> str:
    if past:
        role = (
            f"These versions serve only forecasts of past moments. The champion is in `{site}.{target.name}`. "
            "The alias `as-of-N` names the moment, in seconds since 1970."
        )
    else:
        role = "The service answers with the version that has the alias `champion`."
    return (
        f"Predicts {_predicted(target)}, at the site `{site}`. {role}\n\n"
        "The input is jobcast's job table. Times are ISO 8601 or seconds since 1970, and other units are in the "
        f"columns' names. Each row is predicted from what the other rows show was known {_moment(target)}."
    )


def of_version(family: str, target: Target, known_until: str, reason: str) -> str:
    return (
        f"`{family}`, fitted on jobs up to {known_until}. It predicts {_predicted(target)}. "
        f"Why it was chosen: {reason}."
    )


def _moment(target: Target) -> str:
    return "when it became eligible" if target is WAIT else "at its submission"


def _predicted(target: Target) -> str:
    if target is WAIT:
        return "a job's wait (seconds from becoming eligible to its start)"
    if not target.is_class:
        return f"a job's {target.label} ({_UNITS[target.unit]})"
    classes = "; ".join(f"{number} is {target.format_class(number)}" for number in CLASSES)
    return f"a job's {target.label} (for each core: {classes})"


def _metric_table(names: Iterable[str], units: dict[str, str]) -> str:
    wanted = set(names)
    rows = [
        f"| `{name}` | {units.get(unit, unit)} | {meaning} |"
        for name, (unit, meaning) in METRICS.items()
        if name in wanted
    ]
    return "\n".join(["| Metric | Unit | Meaning |", "|---|---|---|", *rows])
