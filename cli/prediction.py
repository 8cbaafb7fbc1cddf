"""One job's prediction, printed for a person."""

from collections.abc import Iterator, Mapping
from typing import Any

from jobcast.cli.common import print_table, say
from jobcast.client.jobcast_client import format_gpus
from jobcast.serving.advice_words import advice_lines, doubts
from jobcast.targets import RUNTIME, TARGETS, Target
from jobcast.units import format_bytes, format_duration

Fields = Mapping[str, Any]


def print_prediction(job: Fields, answer: Fields) -> None:
    size = " and ".join(_size(job))
    say(f"{job['name']}, by {job['user']}{', on ' if size else ''}{size}", "bold")
    print_table(
        ["", "estimate", "likely range (80 %)", "model"],
        [_row(target, answer[name]) for name, target in TARGETS.items() if name in answer],
    )
    if job.get("gpus") and "gpu" not in answer:
        say("How busy its GPUs will be is not predicted, because this site has no model of GPU use.")
    runtime = answer.get("runtime", {})
    # A job that may not be able to run at all has no wait to tell.
    if "wait" in answer and not answer["warnings"]:
        say(_wait(answer["wait"]))
    for advice in advice_lines(job, answer):
        say(advice.sentence)
    for warning in answer.get("waste_warnings", []):
        say(f"Warning: {warning['message']}", "bold yellow")
    for line in (*doubts(runtime), *answer["notes"], *answer["warnings"]):
        say(line, "yellow")
    if "precedents" in runtime:
        _print_precedents(runtime)


def _size(job: Fields) -> Iterator[str]:
    if job.get("gpus"):
        yield format_gpus(job["gpus"], job.get("gpu_type"))
    if "cpus" in job:
        yield "1 CPU" if job["cpus"] == 1 else f"{job['cpus']:g} CPUs"


def _row(target: Target, own: Fields) -> list[str]:
    if target.is_class:
        estimate = target.format_class(own["estimate"])
        if target.unit != "share":
            estimate += " per core"
        spread = f"probability {100 * own['probabilities'][own['estimate'] - 1]:.0f} %"
    else:
        estimate = target.format(own["estimate"])
        if "bytes_per_second" in own:
            estimate += f", at {format_bytes(own['bytes_per_second'])}/s"
        spread = f"{target.format(own['p10'])} to {target.format(own['p90'])}"
    model = f"{own['model']} v{own['version']}" if own["version"] else "fallback"
    return [target.label, estimate, spread, model]


def _wait(wait: Fields) -> str:
    """A hold, a begin time or a dependency comes before the wait, so no time of day is promised."""
    likely = "under a minute" if wait["estimate"] < 60 else f"about {format_duration(wait['estimate'])}"
    line = f"It should wait {likely} for its turn."
    if format_duration(wait["p90"]) != format_duration(wait["estimate"]) and wait["p90"] >= 60:
        line += f" 1 in 10 such jobs wait longer than {format_duration(wait['p90'])}."
    if wait["little_evidence"]:
        line += " This is a rough guess: the site's data is old, or has too few jobs of this user."
    return f"{line} `jobcast plan` gives start times."


def _print_precedents(runtime: Fields) -> None:
    if not runtime["precedents"]:
        return say(f"The model {runtime['model']} has no earlier jobs to list for this prediction.")
    say("\nThe runtime is based on these jobs", "bold")
    print_table(
        [">weight", ">runtime", "job", "name", "ended", "state"],
        [
            [f"{100 * each['weight']:.0f} %", RUNTIME.format(each["amount"])]
            + [each.get("job_id", "another user's")]
            + [each.get(name) or "" for name in ("name", "end", "state")]
            for each in runtime["precedents"]
        ],
    )
