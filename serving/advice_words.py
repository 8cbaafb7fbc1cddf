"""A prediction's advice in sentences, for `jobcast predict` and for the page that plans a script."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from jobcast.client.jobcast_client import format_time_limit
from jobcast.serving.directives import SLURM, option_directive, time_directive
from jobcast.units import format_bytes, format_duration

Fields = Mapping[str, Any]


class AdviceLine(NamedTuple):
    sentence: str
    directive: str | None = None


def advice_lines(job: Fields, answer: Fields, marker: str | None = None) -> Iterator[AdviceLine]:
    """A warning of waste says more than advice to keep a request, and overrules advice to lower it."""
    runtime, memory = answer.get("runtime", {}), answer.get("mem_max_node", {})
    warned = {each["kind"] for each in answer.get("waste_warnings", [])}
    if "timeout" not in warned:
        yield from _time_advice(job, runtime, marker or SLURM)
    if "out_of_memory" not in warned or (memory.get("advice") and memory["may_exceed_request"]):
        yield from _memory_advice(job, memory, marker or SLURM)


def doubts(runtime: Fields) -> Iterator[str]:
    if runtime.get("fallback"):
        yield "This site has no trained model yet, so this is a rough guess and there is no advice."
    elif runtime.get("model") == "request":
        yield "No model at this site predicts better than the job's own request yet, so there is no advice."
    elif runtime.get("little_evidence"):
        yield "Too few of this user's jobs have finished, so this is a rough guess and there is no advice."


def _time_advice(job: Fields, runtime: Fields, marker: str) -> Iterator[AdviceLine]:
    asked = job.get("requested_seconds")
    if advice := runtime.get("advice"):
        limit, instead = advice["limit"], f", not {format_duration(asked)}" if asked else ""
        yield AdviceLine(
            f"Advised time limit: {format_duration(limit)} ({format_time_limit(limit)}){instead}. {_risk(advice)}",
            time_directive(marker, limit),
        )
    elif asked and runtime.get("may_exceed_request"):
        yield AdviceLine(
            f"Keep your time limit of {format_duration(asked)}, or raise it: the job may need all of it."
        )


def _memory_advice(job: Fields, memory: Fields, marker: str) -> Iterator[AdviceLine]:
    if advice := memory.get("advice"):
        amount, directive = f"{format_bytes(advice['limit'])} on each node", None
        if "option" in advice:
            amount = f"{advice['option']}, which gives at least {amount}"
            directive = option_directive(marker, advice["option"])
        reason = (
            "Your last job of this name ran out of memory." if memory["may_exceed_request"] else _risk(advice)
        )
        yield AdviceLine(f"Advised memory: {amount}. {reason}", directive)
    elif memory.get("may_exceed_request"):
        asked = format_bytes(job["requested_memory_bytes"])
        yield AdviceLine(f"Keep your memory request of {asked}, or raise it: the job may need all of it.")


def _risk(advice: Fields) -> str:
    return f"The risk that this is too little is {100 * advice['risk']:g} %."
