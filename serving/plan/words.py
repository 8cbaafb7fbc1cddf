"""A plan's sentences, and the directives that they advise."""

import math

from jobcast.serving.directives import SLURM, partition_directive, time_directive
from jobcast.serving.plan.schemas import Outlook, Wait
from jobcast.units import format_duration

NO_MODEL = "The site has no model of waits, so the start comes from simulating the queue."
NEEDS_LONGER = (
    "Jobs like this often run for longer than that, and it would then be stopped. Give it a time limit."
)
LITTLE_EVIDENCE = "There is little evidence for these times, so they are a rough guess."
LATER_QUEUE = "The times assume that the queue at the job's begin time is as it is now."
LATER_MODELS = "The models may have learned from jobs after this moment."
ARRAY = "The times are those of the array's first task. Its other tasks may start much later."
CERTAIN_NODES = "The job asks for certain nodes, which the plan cannot tell apart. It may wait longer."


def summary(outlook: Outlook) -> str:
    wait, reason = outlook.wait_seconds, outlook.reason or ""
    if outlook.status == "never":
        return f"It can never start. {reason}"
    if wait is None:
        return reason
    if outlook.status == "blocked":
        return f"{reason} After that it should start {_within(wait)}, if the queue is then as it is now."
    return f"It should start {_within(wait)}. {reason}".strip()


def offer(
    own: Outlook, other: Outlook, sooner_seconds: float | None, risk: float, is_surely_open: bool
) -> str:
    """What changes from `own` to `other`, what that gains, and what it risks."""
    changes, is_shorter = [], _is_shorter(other, own)
    if other.queue != own.queue:
        changes.append(f"in partition {other.queue}" + ("" if is_surely_open else ", if you may use it,"))
    if is_shorter and other.requested_seconds:
        instead = (
            f"instead of {format_duration(own.requested_seconds)}"
            if own.requested_seconds
            else "as its limit"
        )
        changes.append(f"with {format_duration(other.requested_seconds)} {instead}")
    if sooner_seconds is not None:
        gain = f"it should start {rough(sooner_seconds)} sooner"
    else:
        gain = "it can run" + (
            f", and should start {_within(other.wait_seconds)}" if other.wait_seconds else ""
        )
    cost = f"; 1 in {math.floor(1 / risk + 1e-9):,} such jobs need longer" if is_shorter else ""
    sentence = f"{' and '.join(changes)} {gain}{cost}."
    return sentence[0].upper() + sentence[1:]


def directives(own: Outlook, other: Outlook, marker: str | None) -> list[str]:
    marker, lines = marker or SLURM, []
    if other.queue and other.queue != own.queue:
        lines.append(partition_directive(marker, other.queue))
    if other.requested_seconds and _is_shorter(other, own):
        lines.append(time_directive(marker, other.requested_seconds))
    return lines


def set_back(opens_in: float, closes_in: float, is_sure: bool) -> str:
    """A reservation's name may be a user's or a project's, so it is left out."""
    closes = rough(closes_in)
    if opens_in <= 0:
        return f"Its nodes are reserved, for example for maintenance, for another {closes}."
    return (
        f"Its nodes are reserved, for example for maintenance, from {format_duration(opens_in)} until {closes} "
        f"from now. With its time limit, the job {'does' if is_sure else 'may'} not fit in before that."
    )


def stale(age_seconds: float) -> str:
    age = format_duration(age_seconds)
    return f"The site's data ends {age} before this moment. The wait is for the queue as it was then."


def by_baseline(family: str) -> str:
    return f"The site's model of waits is only {family}, so the queue is simulated too, and the later start counts."


def rough(seconds: float) -> str:
    """No more exact than a prediction is."""
    step = 60 if seconds < 1_800 else 300 if seconds < 3_600 else 1_800 if seconds < 6 * 3_600 else 3_600
    return format_duration(step * round(seconds / step))


def _is_shorter(other: Outlook, own: Outlook) -> bool:
    return (other.requested_seconds or math.inf) < (own.requested_seconds or math.inf)


def _within(wait: Wait) -> str:
    if wait.p90 < 60:
        return "at once"
    if wait.p50 < 60:
        return f"at once (9 times in 10, within {rough(wait.p90)})"
    low, high = "0" if wait.p10 < 60 else rough(wait.p10), rough(wait.p90)
    return f"in {rough(wait.p50)}" + ("" if low == high else f" (8 times in 10, {low} to {high})")
