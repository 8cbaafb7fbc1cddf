"""The simulator's rules in plain Python, with nothing put off and nothing remembered between passes."""

import heapq
import math
from bisect import insort
from dataclasses import dataclass, field

import numpy as np

from jobcast.jobs import Floats
from jobcast.simulation.workload import GROWTH_SECONDS, IO_SHARES, Policy, Workload

_ARRIVAL, _END = 0, 1


@dataclass(eq=False)
class _Job:
    row: int
    partition: int
    cpus: float
    gpus: float
    io: float
    estimate: float
    request: float
    release: float
    start: float
    runtime: float
    limits: dict[int, float]
    awaits: list[tuple["_Job", int]] = field(default_factory=list)
    due: float = math.nan
    growths: int = 0
    ended: bool = False


def simulate_plainly(workload: Workload, policy: Policy) -> Floats:
    return _Simulation(workload, policy).run()


class _Simulation:
    def __init__(self, workload: Workload, policy: Policy) -> None:
        self.policy, self.begin = policy, workload.begin
        self.partitions = workload.partitions.tolist()
        self.allowances = workload.limits.allowances.tolist()
        self.jobs: list[_Job] = []
        for row, (values, ids, amounts) in enumerate(
            zip(workload.jobs.tolist(), workload.limits.ids, workload.limits.amounts, strict=True)
        ):
            job = _Job(row, *values, limits=dict(zip(ids, amounts, strict=True)))  # type: ignore[misc]
            job.io = min(job.io, IO_SHARES) if policy.counts_io else 0
            self.jobs.append(job)
        for follower, leader, at_end in workload.dependencies:
            self.jobs[follower].awaits.append((self.jobs[leader], at_end))
        self.reservations = [job for job in self.jobs if job.start > self.begin]
        self.queue: list[_Job] = []
        self.running: list[_Job] = []
        self.promises: list[tuple[float, _Job]] = []
        self.events = sorted(
            (max(self.begin, job.release if math.isnan(job.start) else job.start), _ARRIVAL, job.row, job.row)
            for job in self.jobs
        )
        self.starts = 0
        self.now = self.begin

    def run(self) -> Floats:
        while self.events and self.events[0][0] < math.inf:
            self.now, kind, _, row = heapq.heappop(self.events)
            job = self.jobs[row]
            if kind == _END:
                self._finish(job)
            elif not math.isnan(job.start):
                self._start(job, job.start)
            elif (
                job.cpus <= self.partitions[job.partition][0]
                and job.gpus <= self.partitions[job.partition][1]
            ):
                insort(self.queue, job, key=lambda waiting: waiting.row)
            opening = self.events and self.events[0][:2] == (self.begin, _ARRIVAL)
            if self.queue and not opening:
                self._review_estimates()
                while self._schedule():
                    pass
        return np.array([job.start for job in self.jobs])

    def _start(self, job: _Job, start: float) -> None:
        job.start, job.due = start, start + job.estimate
        self.running.append(job)
        self.starts += 1
        heapq.heappush(self.events, (max(self.now, start + job.runtime), _END, self.starts, job.row))

    def _finish(self, job: _Job) -> None:
        if not job.ended:
            job.ended = True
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
        self.promises = [(job.start, job) for job in self.reservations if math.isnan(job.due)]
        waiting, behind = [0] * len(self.partitions), []
        for job in self.queue:
            if self._held_back(job):
                continue
            if waiting[job.partition] >= self.policy.promises:
                if self.policy.shortest_first:
                    behind.append(job)
                elif self.policy.backfills and self._can_start(job):
                    self._start(job, self.now)
            elif self._can_start(job):
                self._start(job, self.now)
            else:
                waiting[job.partition] += 1
                self.promises.append((self._earliest(job), job))
        for job in sorted(behind, key=lambda job: job.estimate):
            if not self._held_back(job) and self._can_start(job):
                self._start(job, self.now)
        started = [job for job in self.queue if not math.isnan(job.start)]
        self.queue = [job for job in self.queue if math.isnan(job.start)]
        return any(leader in started and not at_end for job in self.queue for leader, at_end in job.awaits)

    def _held_back(self, job: _Job) -> bool:
        for limit, amount in job.limits.items():
            used = sum(other.limits.get(limit, 0) for other in self.running)
            if amount and used + amount > self.allowances[limit]:
                return True
        if any(not leader.ended if at_end else math.isnan(leader.due) for leader, at_end in job.awaits):
            return True
        return bool(self.now + job.estimate > self.partitions[job.partition][2])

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
        cpus, gpus, _ = self.partitions[job.partition]
        io = IO_SHARES
        for other in others:
            io -= other.io
            if other.partition == job.partition:
                cpus, gpus = cpus - other.cpus, gpus - other.gpus
        return bool(job.cpus <= max(cpus, 0) and job.gpus <= max(gpus, 0) and job.io <= max(io, 0))
