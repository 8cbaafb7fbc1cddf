"""The queue for a person: every waiting and running job, for the service's page and for the report."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from statistics import median_low
from typing import NamedTuple, Self

import numpy as np
from markupsafe import Markup

from jobcast.forecast import Forecast, JobForecast, Range
from jobcast.main_unit import UnitName
from jobcast.reports import charts
from jobcast.reports.pages import render
from jobcast.reports.shell import Shell

STATUSES = {"waiting": "Waiting", "running": "Running", "blocked": "Blocked", "never": "Can never start"}
SIZE_LABELS = {"core": "CPUs", "gpu": "GPUs", "node": "nodes"}
DRAWN_JOBS, DRAWN_SECONDS = 30, 86_400

_RANKS = {"waiting": 0, "blocked": 1, "never": 2, "running": 3}
_PART_MARKS = "_[+."


class QueuedJob(NamedTuple):
    """`start` and `end` are medians, each between the ends of its 80 % range. A job that is stuck has none.

    `size` is in the queue's unit. `other_ids` are its array's and its own raw number, where those differ.
    """

    job_id: str
    status: str
    user: str | None
    name: str | None
    queue: str | None
    size: float
    reason: str | None = None
    early_start: float | None = None
    start: float | None = None
    late_start: float | None = None
    early_end: float | None = None
    end: float | None = None
    late_end: float | None = None
    other_ids: tuple[str, ...] = ()

    @classmethod
    def of_forecast(cls, job: JobForecast, unit: UnitName, queue: str | None = None) -> Self:
        times = (*_levels(job.start), *_levels(job.end))
        return cls(job.job_id, job.status, job.user, job.name, queue, job.size(unit), job.reason, *times)

    def at(self, now: float) -> Self:
        """With no estimate before `now`. A job whose start has passed is due at once, and ends as much later."""
        if self.start is None or self.end is None:
            return self
        starts = np.array([self.early_start, self.start, self.late_start])
        later = np.maximum(now - starts, 0) * (self.status == "waiting")
        ends = np.array([self.early_end, self.end, self.late_end]) + later
        times = *(starts + later).tolist(), *np.maximum.accumulate(np.maximum(ends, now)).tolist()
        return self._replace(**dict(zip(self._fields[7:13], times, strict=True)))

    def has_id(self, job_id: str) -> bool:
        """Its own, or that of its array or heterogeneous job."""
        own = self.job_id
        return (own.startswith(job_id) and own[len(job_id) :][:1] in _PART_MARKS) or job_id in self.other_ids


@dataclass(frozen=True)
class Queue:
    """Its estimates are from `moment` on. If it `is_live`, they count from now.

    `forecast` is set if the jobs are a stored forecast's, and not the latest poll's.
    """

    jobs: Sequence[QueuedJob]
    unit: UnitName
    moment: float
    is_live: bool
    notes: Sequence[str] = ()
    forecast: Forecast | None = field(default=None, repr=False)

    @classmethod
    def of_forecast(cls, forecast: Forecast, queues: dict[str, str] | None = None) -> Self:
        """`queues` has the jobs' partitions, by their ids."""
        jobs = [
            QueuedJob.of_forecast(job, forecast.unit, (queues or {}).get(job.job_id)) for job in forecast.jobs
        ]
        return cls(in_order(jobs), forecast.unit, forecast.moment, forecast.live, (), forecast)

    @property
    def size_label(self) -> str:
        return SIZE_LABELS[self.unit]

    @cached_property
    def tally(self) -> "Tally":
        return Tally.of(self.jobs)

    @cached_property
    def by_partition(self) -> dict[str, list[QueuedJob]]:
        """A job that names several partitions is in each."""
        found = defaultdict(list)
        for job in self.jobs:
            for name in (job.queue or "").split(","):
                found[name.strip()].append(job)
        return dict(found)

    def now(self, shell: Shell) -> float:
        return max(shell.now, self.moment) if self.is_live and not shell.is_export else self.moment


@dataclass(frozen=True)
class Tally:
    """Of some jobs. `next` is the waiting one that should start first."""

    running: int
    waiting: int
    stuck: int
    median_start: float | None
    next: QueuedJob | None

    @classmethod
    def of(cls, jobs: Sequence[QueuedJob]) -> Self:
        counts = Counter([job.status for job in jobs])
        timed = [job for job in jobs if job.status == "waiting" and job.start is not None]
        starts = [job.start or 0.0 for job in timed]
        median, first = (median_low(starts), timed[starts.index(min(starts))]) if timed else (None, None)
        return cls(counts["running"], counts["waiting"], counts["blocked"] + counts["never"], median, first)


class Found(NamedTuple):
    """`by` is "id", "user", "name" or "part", or empty if nothing was found."""

    by: str
    jobs: list[QueuedJob]


def in_order(jobs: list[QueuedJob]) -> list[QueuedJob]:
    """Those that start next come first, and those that run come last, by their ends."""
    return sorted(
        jobs, key=lambda job: (_RANKS[job.status], (job.end if job.status == "running" else job.start) or 0)
    )


def exact_matches(jobs: Sequence[QueuedJob], find: str, job_id: str) -> Found:
    """`job_id` is `find` as an id. Users that differ only in case are different users."""
    if found := [job for job in jobs if job.job_id == find] or [job for job in jobs if job.has_id(job_id)]:
        return Found("id", found)
    wanted = find.casefold()
    if found := [job for job in jobs if job.user and job.user.casefold() == wanted]:
        return Found("user", [job for job in found if job.user == find] or found)
    return Found("", [])


def name_matches(jobs: Sequence[QueuedJob], find: str) -> Found:
    """By a job's whole name, or else by part of its name, user or id. A number is never part of a longer one."""
    wanted = find.casefold()
    if found := [job for job in jobs if job.name and job.name.casefold() == wanted]:
        return Found("name", found)
    if not looks_like_id(find):
        part = re.compile(re.escape(wanted) + (r"(?!\d)" if wanted[-1:].isdigit() else ""))
        found = [
            job for job in jobs if part.search(f"{job.job_id}\n{job.user or ''}\n{job.name or ''}".casefold())
        ]
    return Found("part" if found else "", found)


def looks_like_id(find: str) -> bool:
    return re.fullmatch(r"\d+([_\[+.].*| \d+)?", find) is not None


def queue_chart(jobs: Sequence[QueuedJob], now: float, timezone: str | None) -> Markup:
    """A few jobs are drawn one by one. Of many, it shows how the waiting ones should drain."""
    timed = [job for job in jobs if job.start is not None and job.end is not None]
    if len(timed) > DRAWN_JOBS:
        starts = np.sort([job.start or 0.0 for job in timed if job.status == "waiting"])
        if not len(starts):
            return Markup()
        moments = np.linspace(now, now + np.clip(starts[-1] - now, 3_600, 7 * DRAWN_SECONDS) * 1.04, 145)
        left = charts.Series(
            "jobs still waiting", len(starts) - np.searchsorted(starts, moments), style="area"
        )
        title = "How the queue should drain, not counting jobs that are submitted later"
        return charts.over_time(title, moments, [left], charts.COUNT, timezone=timezone)
    bars = [_bar(job.at(now)) for job in timed]
    last = min(max((bar.latest for bar in bars), default=now), now + 7 * DRAWN_SECONDS)
    return charts.timeline(
        "When they should start and end", bars, now, max(last, now + 3_600), timezone=timezone
    )


def queue_section(shell: Shell, forecast: Forecast) -> Markup:
    """For the report: every job of a forecast."""
    queue = Queue.of_forecast(forecast)
    chart = queue_chart(queue.jobs, queue.moment, shell.timezone)
    return render("queue_section.html", shell, queue=queue, now=queue.moment, chart=chart, statuses=STATUSES)


def _levels(times: Range | None) -> tuple[float | None, float | None, float | None]:
    return (times.p10, times.p50, times.p90) if times else (None, None, None)


def _bar(job: QueuedJob) -> charts.Interval:
    times = job.start or 0, job.end or 0, job.early_start or 0, job.late_end or 0
    return charts.Interval(job.job_id, *times, job.status, "green" if job.status == "running" else "blue")
