"""Why jobs wait, in plain words. Reservations and QOS go unnamed too: they often bear a user's or an account's name."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any, Literal

import numpy as np

from jobcast.forecast import clock
from jobcast.forecasting import reasons
from jobcast.forecasting.shortages import HeldBy, Lack, Shortage, shortages_of
from jobcast.forecasting.sizing import cpu_noun
from jobcast.job_limits import LAST_MOMENT
from jobcast.jobs import Rows, column_array
from jobcast.serving.when.codes import known_code, sentence
from jobcast.serving.when.outlook import Outlook
from jobcast.settings.forecast import Reservation
from jobcast.simulation.dependencies import conditions
from jobcast.units import format_bytes, format_duration

NAMED_JOBS = 5

# What is known of the cluster. Without its partitions, all jobs are in one line. Its size is else guessed from the log.
Known = Literal["partitions", "size", "nothing"]

_EVENTS = {"after": "start", "afterok": "succeed", "afterokarray": "succeed", "aftercorr": "succeed"}
_HOLDERS = {"user": "Its user", "account": "Its account", "qos": "Its QOS", "queue": "Its partition"}
_AWAITED_ID = re.compile(r"(?<=:)\d{1,20}(?:_\d{1,20})?", re.ASCII)
_OUTRANKED = "Enough seems to be free for it, but jobs of higher priority go first (Priority)."
_NO_ROOM = "The scheduler finds no nodes with room for it (Resources)."
_UNKNOWN = "The scheduler gives a reason that jobcast does not know. See the scheduler's own list of jobs."


@dataclass(frozen=True)
class _Facts:
    row: int
    said: str
    eligible: float
    shortage: Shortage
    in_way: Reservation | None


class Explainer:
    def __init__(self, outlook: Outlook, timezone: str | None, known: Known) -> None:
        self._known, self._line = (
            known,
            "the queue of its partition" if known == "partitions" else "the queue",
        )
        self._outlook, self._timezone, self._jobs = outlook, timezone, outlook.jobs
        self._noun = cpu_noun(outlook.now.cluster)
        self._said, self._eligible = (
            column_array(outlook.now.queue, name) for name in ("pending_reason", "eligible")
        )
        # The tasks of an array would each cost as much again.
        self._code, self._sentence, self._awaited = (
            cache(known_code),
            cache(sentence),
            cache(self._dependency),
        )
        self._queued_ids = {job_id.partition("+")[0].partition(".")[0] for job_id in self._jobs.job_id}
        self._queued_ids.update(self._jobs.array_id, self._jobs.raw_id)

    def fields(self, rows: Rows) -> list[dict[str, Any]]:
        """For each of these waiting jobs, the fields of its `JobStatus` that say why."""
        outlook = self._outlook
        at_once = np.fmax(self._eligible[rows], outlook.now.moment)
        in_way = outlook.rule.room.reservations_in_way(self._jobs.take(rows), at_once)
        return [
            self._fields(_Facts(row, self._said[row], self._eligible[row], shortage, reservation))
            for row, shortage, reservation in zip(
                rows.tolist(), shortages_of(outlook.snapshot, rows.tolist()), in_way, strict=True
            )
        ]

    def _fields(self, job: _Facts) -> dict[str, Any]:
        fields: dict[str, Any] = {"reason_code": self._code(job.said)}
        if job.row in self._outlook.stuck:
            status, why = self._outlook.stuck[job.row]
            return fields | {"status": status, "reason": self._why_stuck(job, why)}
        fields["status"], lacks = "waiting", job.shortage.lacks
        if holds := list(self._before_eligible(job)):
            return fields | {"reason": " ".join(holds)}
        in_words = _guessed_lack if self._known == "nothing" else _lack
        parts = [*self._obstacles(job), *(in_words(lack, self._noun) for lack in lacks)]
        if not parts:
            said = {reasons.NO_ROOM: _NO_ROOM, "Priority": _OUTRANKED}
            parts.append(said.get(job.said, "Enough seems to be free for it."))
        parts.append(_place(job.shortage.ahead, self._line))
        short_of = list(dict.fromkeys(lack.resource for lack in lacks))
        return fields | {"reason": " ".join(parts), "short_of": short_of, "place": job.shortage.ahead + 1}

    def _why_stuck(self, job: _Facts, why: str) -> str:
        """The simulator's sentence, unless that only repeats the scheduler's words."""
        job_ids = list(dict.fromkeys(_AWAITED_ID.findall(self._jobs.dependency[job.row][:10_000])))
        if why == reasons.passed_on(job.said):
            why = self._sentence(job.said) or _UNKNOWN
        if job_ids and self._code(job.said) == "Dependency" and not re.search(r"job \d", why):
            return f"{why} Its dependency names {_listed(job_ids)}."
        return why

    def _before_eligible(self, job: _Facts) -> Iterator[str]:
        yield from self._awaited(self._jobs.dependency[job.row], self._code(job.said) == "Dependency")
        if job.eligible > self._outlook.now.moment:
            yield f"It may not start before its begin time, {self._clock(job.eligible)}."

    def _dependency(self, text: str, is_said: bool) -> list[str]:
        needs = conditions(text) or []
        by_event: dict[str, list[str]] = {}
        for kind, job_id in dict.fromkeys(needs):
            if job_id and job_id in self._queued_ids and (is_said or kind != "after"):
                by_event.setdefault(_EVENTS.get(kind, "end"), []).append(job_id)
        found = [f"It waits for {_listed(job_ids)} to {event}." for event, job_ids in by_event.items()]
        if is_said and ("singleton", "") in needs:
            found.append("It waits for its user's earlier jobs of the same name to end.")
        return found

    def _obstacles(self, job: _Facts) -> Iterator[str]:
        """Limits and reservations. The scheduler's own reason is added if the cluster's description shows none."""
        found = [_limit(limit, self._noun) for limit in job.shortage.limits]
        moment, name = self._outlook.now.moment, self._jobs.reservation[job.row]
        for each in self._outlook.now.cluster.reservations if name else ():
            if each.name == name and each.start.timestamp() > moment:
                found.append(f"Its reservation begins on {self._clock(each.start.timestamp())}.")
        if job.in_way:
            found.append(self._in_way(job, job.in_way))
        if not found and (said := self._sentence(job.said)):
            found.append(said)
        yield from dict.fromkeys(found)

    def _in_way(self, job: _Facts, reservation: Reservation) -> str:
        opens, closes = reservation.start.timestamp(), reservation.end.timestamp()
        what = "a reservation for maintenance" if reasons.is_maintenance(job.said) else "a reservation"
        if opens <= self._outlook.now.moment:
            return f"Nodes that it needs are in {what} until {self._clock(closes)}."
        limit = format_duration(self._jobs.requested_seconds[job.row])
        return (
            f"With its time limit of {limit}, it would run into {what} from {self._clock(opens)} to "
            f"{self._clock(closes)}."
        )

    def _clock(self, moment: float) -> str:
        return clock(min(moment, LAST_MOMENT), self._timezone, "%a %d %b %H:%M %Z")


def _listed(job_ids: list[str]) -> str:
    if len(job_ids) == 1:
        return f"job {job_ids[0]}"
    if len(job_ids) > NAMED_JOBS:
        return f"jobs {', '.join(job_ids[:NAMED_JOBS])} and {len(job_ids) - NAMED_JOBS:,} more"
    return f"jobs {', '.join(job_ids[:-1])} and {job_ids[-1]}"


def _lack(lack: Lack, noun: str) -> str:
    if lack.resource == "memory":
        needed = format_bytes(lack.needed)
        if lack.on_one_node:
            return f"It waits for memory: it needs {needed}, and no node has enough free."
        return f"It waits for memory: it needs {needed}, and {format_bytes(max(lack.free, 0))} is free."
    things = f"{noun}s" if lack.resource == "cpus" else "a GPU" if lack.needed == 1 else "GPUs"
    kind = f" of the type {lack.gpu_type[:60]}" if lack.gpu_type else ""
    free = "none is" if lack.free < 1 else "1 is" if lack.free < 2 else f"{lack.free:,.0f} are"
    return f"It waits for {things}{kind}: it needs {lack.needed:,.0f}, and {free} free."


def _guessed_lack(lack: Lack, noun: str) -> str:
    """What is free would be only a guess too."""
    things = {"cpus": f"{noun}s", "gpus": "GPUs"}.get(lack.resource, lack.resource)
    return f"The cluster seems to be too full, so it probably waits for {things}."


def _limit(limit: HeldBy, noun: str) -> str:
    things = {"jobs": "task" if limit.per == "array" else "job", "cpus": noun, "gpus": "GPU"}[limit.counted]
    allowed = f"{limit.allowed:,.0f} {things}{'' if limit.allowed == 1 else 's'}"
    holder = _HOLDERS.get(limit.per, "Its array")
    return f"A limit holds it. {holder} may have {allowed} running at once, and has {limit.in_use:,.0f}."


def _place(ahead: int, line: str) -> str:
    if not ahead:
        return f"It is first in {line}."
    others = "1 job is" if ahead == 1 else f"{ahead:,} jobs are"
    return f"It is number {ahead + 1:,} in {line}: {others} ahead of it."
