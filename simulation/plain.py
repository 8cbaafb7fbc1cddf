"""The simulator's rules in plain Python, with nothing put off and nothing remembered between passes."""

import heapq
import math
import operator
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from jobcast.jobs import Floats
from jobcast.simulation.workload import (
    GROWTH_SECONDS,
    IO_SHARES,
    JOB,
    JOBS_PER_RANKING_START,
    PLACEMENT,
    PRIORITY_STEP,
    RANKING_SECONDS,
    Policy,
    Priorities,
    Workload,
    amounts_of,
)
from jobcast.soft_limits import is_overdue

_ARRIVAL, _END, _POLL = 0, 1, 2


@dataclass(eq=False)
class _Job:
    """A job in one partition. `copies` are the same job in all of its partitions, and `number` is its own row."""

    row: int
    partition: int
    cpus: float
    gpus: float
    io: float
    estimate: float
    request: float
    release: float
    start: float
    unannounced: int
    runtime: float
    priority: float
    since: float
    owner: int
    needs: list[float]
    limits: dict[int, float]
    number: int
    copies: list["_Job"] = field(default_factory=list)
    due: float = math.nan
    growths: int = 0
    ended: bool = False
    ran_until: float = math.inf
    soft: float = math.nan
    whole: float = math.nan
    first_since: float = math.inf


def _has_started(copies: list[_Job]) -> bool:
    return any(not math.isnan(job.due) for job in copies)


def simulate_plainly(workload: Workload, policy: Policy) -> Floats:
    return _Simulation(workload, policy).run()


class _Simulation:
    def __init__(self, workload: Workload, policy: Policy) -> None:
        self.policy, self.begin = policy, workload.begin
        self.priorities, self.ranked, self.started_since = workload.priorities, workload.begin, 0
        self.capacities = amounts_of(workload.partitions).tolist()
        self.closes = workload.partitions["closes"].tolist()
        self.allowances = workload.limits.allowances.tolist()
        self.jobs: list[_Job] = []
        self.copies = [self._add_job(workload, row) for row in range(len(workload.jobs))]
        self.dependencies = workload.dependencies.tolist()
        self.reservations = [job for job in self.jobs if job.start > self.begin and not job.unannounced]
        self.queue: list[_Job] = []
        self.running: list[_Job] = []
        self.promises: list[tuple[float, _Job]] = []
        self.events = sorted(
            (max(self.begin, job.release if math.isnan(job.start) else job.start), _ARRIVAL, job.row, job.row)
            for job in self.jobs
        )
        self.starts = 0
        self.now, self.polled = self.begin, -math.inf

    def _add_job(self, workload: Workload, row: int) -> list[_Job]:
        record, others = workload.jobs[row], workload.alternatives
        choices = [(record, workload.limits, row)]
        if others and math.isnan(record["start"]):
            choices += [
                (others.jobs[n], others.limits, n) for n in np.flatnonzero(others.rows == row).tolist()
            ]
        copies: list[_Job] = []
        for choice, limits, place in choices:
            values = {
                name: (choice if name in PLACEMENT else record)[name].item() for name in JOB.names or ()
            }
            held = dict(zip(limits.ids[place], limits.amounts[place], strict=True))
            needs = [values["cpus"], values["gpus"], *choice["resources"].tolist()]
            job = _Job(len(self.jobs), **values, needs=needs, limits=held, number=row, copies=copies)
            job.io = min(job.io, IO_SHARES) if self.policy.counts_io else 0
            if self.policy.soft_limits:
                job.soft, job.whole = job.estimate, job.request if job.request < math.inf else job.estimate
                job.estimate = job.whole
            copies.append(job)
            self.jobs.append(job)
        return copies

    def run(self) -> Floats:
        while self.events and self.events[0][0] < math.inf:
            self.now, kind, _, row = heapq.heappop(self.events)
            job = self.jobs[row]
            if kind == _POLL:
                if not self._poll():
                    self._keep_polling(only_if_busy=True)
                    continue
            elif kind == _END:
                self._finish(job)
            elif not math.isnan(job.start):
                self._start(job, job.start)
            elif self._fits_beside(job, []) and not _has_started(job.copies):
                self.queue.append(job)
            opening = self.events and self.events[0][:2] == (self.begin, _ARRIVAL)
            if self._eligible() and not opening:
                self._review_estimates()
                while self._schedule():
                    pass
            self._keep_polling(only_if_busy=False)
        return np.array([np.fmin.reduce([job.start for job in copies]) for copies in self.copies])

    def _keep_polling(self, only_if_busy: bool) -> None:
        """Polls go on for as long as anything else can happen."""
        if not self.policy.soft_limits:
            return
        coming = {kind for time, kind, _, _ in self.events if time < math.inf}
        if _POLL not in coming and (coming or not only_if_busy):
            every = self.policy.poll_seconds
            time = max(math.ceil(self.now / every) * every, self.polled + every)
            heapq.heappush(self.events, (time, _POLL, 0, 0))

    def _poll(self) -> bool:
        """Whether it lowered a limit."""
        self.polled, lowered = self.now, False
        firsts: dict[int, _Job] = {}
        for job in self._by_last_ranking(self._eligible()):
            if not self._is_at_limit(job):
                firsts.setdefault(job.partition, job)
        overdue = set()
        for partition, job in firsts.items():
            job.first_since = min(job.first_since, self.now)
            if is_overdue(job.first_since, self.now, self.policy.max_delay_seconds):
                overdue.add(partition)
        for job in self._eligible():
            limit = job.whole if any(copy.partition in overdue for copy in job.copies) else job.soft
            lowered |= limit < job.estimate
            job.estimate = limit
        return lowered

    def _start(self, job: _Job, start: float) -> None:
        job.start, job.due = start, start + job.estimate
        self.running.append(job)
        self.starts += 1
        heapq.heappush(self.events, (max(self.now, start + job.runtime), _END, self.starts, job.row))

    def _finish(self, job: _Job) -> None:
        if not job.ended:
            job.ended, job.ran_until = True, self.now
            self.running.remove(job)

    def _review_estimates(self) -> None:
        for job in list(self.running):
            while job.due <= self.now:
                if job.due == self.now == job.start + job.runtime:
                    self._finish(job)
                    break
                if job.due >= job.start + job.request or job.growths == len(GROWTH_SECONDS):
                    break
                job.due = job.start + min(job.estimate + GROWTH_SECONDS[job.growths], job.request)
                job.growths += 1

    def _schedule(self) -> bool:
        """Whether another pass is due. One stops short when a job starts that frees another, or has a promise."""
        self.promises = [(job.start, job) for job in self.reservations if math.isnan(job.due)]
        eligible, outdated = self._eligible(), False
        for job in self._startable(self._in_order(eligible)):
            self._start(job, self.now)
            self.started_since += 1
            had_promise = any(promised in job.copies for _, promised in self.promises)
            if outdated := had_promise or len(self._eligible()) > len(eligible):
                break
        self.queue = [job for job in self.queue if not _has_started(job.copies)]
        lowered = [job for job in self.running if job.estimate < job.whole]
        for job in lowered:
            job.estimate, job.due = job.whole, job.start + job.whole
        return outdated or bool(lowered)

    def _in_order(self, eligible: list[_Job]) -> list[_Job]:
        for job in eligible:
            job.since = min(job.since, self.now)
        enough_started = self.started_since >= len(eligible) // JOBS_PER_RANKING_START
        if enough_started and self.now >= self.ranked + RANKING_SECONDS:
            self.ranked, self.started_since = self.now, 0
        return self._by_last_ranking(eligible)

    def _by_last_ranking(self, eligible: list[_Job]) -> list[_Job]:
        rules = self.priorities
        if rules is None:
            return sorted(eligible, key=lambda job: job.row)
        factors = {owner: self._factor(owner, rules) for owner in {job.owner for job in eligible}}

        def priority(job: _Job) -> int:
            age = min(max(self.ranked - job.since, 0) / rules.max_age_seconds, 1)
            total = job.priority + rules.age_weight * age + rules.fair_share_weight * factors[job.owner]
            return round(total / PRIORITY_STEP)

        return sorted(eligible, key=lambda job: (-priority(job), job.row))

    def _factor(self, owner: int, rules: Priorities) -> float:
        """The owner's fair-share factor at the last ranking."""

        def weight(time: float) -> float:
            return 0.5 ** ((self.ranked - time) / rules.half_life_seconds) if time < self.ranked else 1

        entitled, load = rules.owners[owner].tolist()
        load *= weight(self.begin)
        for job in self.jobs:
            if job.owner == owner and not math.isnan(job.due):
                load += job.cpus * (weight(job.ran_until) - weight(max(job.start, self.begin)))
        return float(0.5 ** (load / entitled))

    def _eligible(self) -> list[_Job]:
        """The jobs of the queue whose dependencies are met."""
        unmet: set[int] = set()
        for follower, leader, at_end in self.dependencies:
            if leader < 0:
                is_met = leader not in unmet
            elif at_end:
                is_met = any(copy.ended for copy in self.copies[leader])
            else:
                is_met = _has_started(self.copies[leader])
            if not is_met:
                unmet.add(follower)
        return [job for job in self.queue if job.number not in unmet] if unmet else self.queue

    def _startable(self, eligible: list[_Job]) -> Iterator[_Job]:
        """The jobs that a pass starts. Each is started before the next is looked for."""
        waiting, behind = [0] * len(self.capacities), []
        for job in eligible:
            if self._held_back(job):
                continue
            if waiting[job.partition] >= self.policy.promises:
                if self.policy.shortest_first:
                    behind.append(job)
                elif self.policy.backfills and self._can_start(job):
                    yield job
            elif self._can_start(job):
                yield job
            else:
                waiting[job.partition] += 1
                self.promises.append((self._earliest(job), job))
        for job in sorted(behind, key=lambda job: job.estimate):
            if not self._held_back(job) and self._can_start(job):
                yield job

    def _is_at_limit(self, job: _Job) -> bool:
        for limit, amount in job.limits.items():
            used = sum(other.limits.get(limit, 0) for other in self.running)
            if amount and used + amount > self.allowances[limit]:
                return True
        return False

    def _held_back(self, job: _Job) -> bool:
        ends_too_late = self.now + job.estimate > self.closes[job.partition]
        return self._is_at_limit(job) or _has_started(job.copies) or ends_too_late

    def _can_start(self, job: _Job) -> bool:
        return self._fits_beside(job, self.running) and self._fits_from(job, self.now)

    def _earliest(self, job: _Job) -> float:
        ends = [other.due for other in self.running] + [
            start + other.estimate for start, other in self.promises
        ]
        times = sorted({self.now, *(end for end in ends if end > self.now)})
        return next(time for time in times if self._fits_from(job, time))

    def _fits_from(self, job: _Job, start: float) -> bool:
        times = [start, *(time for time, _ in self.promises if start < time < start + job.estimate)]
        return all(self._fits_beside(job, self._expected_at(time)) for time in times)

    def _expected_at(self, time: float) -> list[_Job]:
        promised = [job for start, job in self.promises if start <= time < start + job.estimate]
        return [job for job in self.running if job.due > time] + promised

    def _fits_beside(self, job: _Job, others: list[_Job]) -> bool:
        free, io = self.capacities[job.partition], IO_SHARES
        for other in others:
            io -= other.io
            if other.partition == job.partition:
                free = list(map(operator.sub, free, other.needs))
        return all(need <= max(left, 0) for need, left in zip([job.io, *job.needs], [io, *free], strict=True))
