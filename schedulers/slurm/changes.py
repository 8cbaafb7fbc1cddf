"""Which changes a prediction asks for in a queued job. Deciding touches nothing."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from jobcast.advice import LIMITS
from jobcast.schedulers.slurm.queue import QueuedJob
from jobcast.settings.slurm import SlurmSettings
from jobcast.targets import IO_TARGETS
from jobcast.units import format_bytes, format_duration

COMMENT_MARK = "[jobcast: "
# A job that needs less than this share of one licence gets none, or a pool of 100 would run only 100 jobs.
NEGLIGIBLE_LICENCES = 0.5

# Each kind of change, by the name of its setting, and what it changes.
ACTIONS = {"limits": "time limit", "licences": "licences", "comment": "comment"}
# Not one of those: the job gets its limit back, so to everything else it looks unchanged.
SOFT_LIMITS = "soft_limits"
# All of an answer that decides a change.
READ_TARGETS = ("runtime", "mem_max_node", *IO_TARGETS)
READ_FIELDS = (
    *("estimate", "p90", "advice", "soft_limit_seconds"),
    *("bytes_per_second", "little_evidence", "fallback"),
)


@dataclass(frozen=True)
class Change:
    """`action` is the setting that allows it. `field` and the values are as `scontrol update` takes them."""

    action: str
    field: str
    old: str
    new: str


def changes_for(
    job: QueuedJob, answers: Sequence[Mapping[str, Any]], settings: SlurmSettings, pool: int | None
) -> Iterator[Change]:
    """`answers` are the service's, with advice at `limit_risk`: for the job, or for each task or component of it.

    The limit comes first, to follow the last look at the job most closely. TimeMin is never set: backfill can
    turn it into the limit at which the job is killed.
    """
    is_follower = "+" in job.id and not job.id.endswith("+0")
    if is_follower or not all(has_evidence(each["runtime"]) for each in answers):
        return
    if settings.limits != "off" and (seconds := _limit_seconds(job, answers, settings)):
        yield Change("limits", "TimeLimit", value_of(job, "limits"), str(seconds // 60))
    if settings.licences != "off" and pool and (licences := _licences(job, answers, settings, pool)):
        yield Change("licences", "Licenses", job.licences, licences)
    if settings.comment != "off" and COMMENT_MARK not in job.comment:
        yield Change("comment", "Comment", job.comment, f"{job.comment} {_comment(answers[0])}".lstrip())


def open_actions(job: QueuedJob, settings: SlurmSettings) -> list[str]:
    """The kinds of change that some prediction could ask for in this job."""
    possible = {
        "limits": _may_lower_limit(job, settings),
        "licences": job.is_waiting,
        "comment": COMMENT_MARK not in job.comment,
    }
    return [action for action in ACTIONS if possible[action] and getattr(settings, action) != "off"]


def value_of(job: QueuedJob, action: str) -> str:
    """The present value of what `action` changes, as a `Change` has it."""
    limit = "UNLIMITED" if job.limit_seconds is None else str(job.limit_seconds // 60)
    return {"limits": limit, "licences": job.licences, "comment": job.comment}[action]


def has_evidence(answer: Mapping[str, Any]) -> bool:
    return not (answer.get("little_evidence") or answer.get("fallback"))


def _comment(answer: Mapping[str, Any]) -> str:
    runtime = answer["runtime"]
    parts = [f"runs {format_duration(runtime['estimate'])}, likely at most {format_duration(runtime['p90'])}"]
    for target, verb in (
        ("mem_max_node", "memory per node"),
        ("read_bytes", "reads"),
        ("write_bytes", "writes"),
    ):
        if target in answer and has_evidence(answer[target]):
            parts.append(f"{verb} {format_bytes(answer[target]['estimate'])}")
    return f"{COMMENT_MARK}{'; '.join(parts)}]"


def _licences(
    job: QueuedJob, answers: Sequence[Mapping[str, Any]], settings: SlurmSettings, pool: int
) -> str | None:
    """Never more than the pool, or the job could never start. Licences that the user chose are left alone.

    A running job gets none: Slurm would grant them even if the pool were used up.
    """
    names_it = re.search(rf"(^|[,;]){re.escape(settings.licence)}($|[:*,;])", job.licences)
    io = [[each[name] for name in IO_TARGETS if name in each] for each in answers]
    if not job.is_waiting or names_it or "|" in job.licences:
        return None
    if not all(has_evidence(way) for ways in io for way in ways):
        return None
    rates = [sum(way["bytes_per_second"] for way in ways) for ways in io]
    # Each task of an array takes its own licences. A heterogeneous job's leader holds them for all components.
    rate = sum(rates) if "+" in job.id else max(rates)
    share = pool * rate / (settings.pool_bytes_per_second or math.inf)
    if share < NEGLIGIBLE_LICENCES:
        return None
    return f"{job.licences},{settings.licence}:{min(math.ceil(share), pool)}".lstrip(",")


def _may_lower_limit(job: QueuedJob, settings: SlurmSettings) -> bool:
    """Only for a waiting job that the settings name. A heterogeneous job's parts depend on each other's limits."""
    return is_named_for_limits(job, settings) and job.is_waiting and "+" not in job.id and not job.soft


def is_named_for_limits(job: QueuedJob, settings: SlurmSettings) -> bool:
    return (
        not settings.limit_partitions or set(job.partition.split(",")) <= set(settings.limit_partitions)
    ) and (not settings.limit_users or job.user in settings.limit_users)


def _limit_seconds(
    job: QueuedJob, answers: Sequence[Mapping[str, Any]], settings: SlurmSettings
) -> int | None:
    runtimes = [each["runtime"] for each in answers]
    if not _may_lower_limit(job, settings) or any("advice" not in each for each in runtimes):
        return None
    floors = settings.min_limit_seconds, job.min_seconds or 0
    seconds = 60 * math.ceil(max(*floors, *(each["advice"]["limit"] for each in runtimes)) / 60)
    is_worth_it = job.limit_seconds is None or LIMITS["runtime"].saves_enough(seconds, job.limit_seconds)
    return seconds if is_worth_it else None
