"""Which changes a prediction asks for in a queued job. Deciding touches nothing."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from jobcast.schedulers.slurm.controller import QueuedJob
from jobcast.settings.slurm import SlurmSettings
from jobcast.targets import IO_TARGETS
from jobcast.units import format_bytes, format_duration

COMMENT_MARK = "[jobcast: "
# A job that needs less than this share of one licence gets none, or a pool of 100 would run only 100 jobs.
NEGLIGIBLE_LICENCES = 0.5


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
    """`answers` are the service's for the job, or for tasks of its array, with advice at `limit_risk`.

    TimeMin is never set: backfill can turn it into the limit at which the job is killed.
    """
    if settings.comment != "off" and COMMENT_MARK not in job.comment:
        yield Change("comment", "Comment", job.comment, f"{job.comment} {_comment(answers[0])}".lstrip())
    if settings.licences != "off" and pool and (licences := _licences(job, answers, settings, pool)):
        yield Change("licences", "Licenses", job.licences, licences)
    if settings.limits != "off" and (seconds := _limit_seconds(job, answers, settings)):
        old = "UNLIMITED" if job.limit_seconds is None else str(job.limit_seconds // 60)
        yield Change("limits", "TimeLimit", old, str(seconds // 60))


def _comment(answer: Mapping[str, Any]) -> str:
    runtime = answer["runtime"]
    parts = [f"runs {format_duration(runtime['estimate'])}, likely at most {format_duration(runtime['p90'])}"]
    for target, verb in ("mem_max", "memory"), ("read_bytes", "reads"), ("write_bytes", "writes"):
        if target in answer:
            parts.append(f"{verb} {format_bytes(answer[target]['estimate'])}")
    return f"{COMMENT_MARK}{'; '.join(parts)}]"


def _licences(
    job: QueuedJob, answers: Sequence[Mapping[str, Any]], settings: SlurmSettings, pool: int
) -> str | None:
    """Never more than the pool, or the job could never start. Licences that the user chose are left alone."""
    if "|" in job.licences or re.search(rf"(^|[,;]){re.escape(settings.licence)}($|[:*,;])", job.licences):
        return None
    rate = max(sum(each[name]["bytes_per_second"] for name in IO_TARGETS if name in each) for each in answers)
    share = pool * rate / (settings.pool_bytes_per_second or math.inf)
    if share < NEGLIGIBLE_LICENCES:
        return None
    return f"{job.licences},{settings.licence}:{min(math.ceil(share), pool)}".lstrip(",")


def _limit_seconds(
    job: QueuedJob, answers: Sequence[Mapping[str, Any]], settings: SlurmSettings
) -> int | None:
    """Only for a waiting job that the settings name, and only on a champion's advice with evidence behind it."""
    named = (
        not settings.limit_partitions or set(job.partition.split(",")) <= set(settings.limit_partitions)
    ) and (not settings.limit_users or job.user in settings.limit_users)
    runtimes = [each["runtime"] for each in answers]
    if not (named and job.is_waiting) or any(
        "advice" not in each or each.get("little_evidence") for each in runtimes
    ):
        return None
    floors = settings.min_limit_seconds, job.min_seconds or 0
    seconds = 60 * math.ceil(max(*floors, *(each["advice"]["limit"] for each in runtimes)) / 60)
    return seconds if job.limit_seconds is None or seconds < job.limit_seconds else None
