"""Fits to a log what the cluster's description leaves out: GPUs, caps, priority weights and capacity over time.

Every part is a few numbers for the whole site, or is as coarse as a day, so none can replay the logged starts.
The log is dealt into two halves, by tenths. A part is kept only if it brings the simulation clearly nearer, and
neither half gets further off or agrees worse job by job.
"""

from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from jobcast.jobs import Floats, column_array
from jobcast.pipeline.simulate.caps import UNITS, Counted, UserCap, likely_caps
from jobcast.pipeline.simulate.nearness import Nearness
from jobcast.pipeline.simulate.outages import Outages
from jobcast.settings.forecast import Cluster, Priority
from jobcast.simulation.cluster import peak_in_use
from jobcast.simulation.engine import simulate
from jobcast.simulation.priorities import with_priorities
from jobcast.simulation.schedules import logged_workload
from jobcast.simulation.workload import POLICIES, Workload
from jobcast.units import format_duration

DAY = 86_400
LEAST_JOBS, MOST_JOBS = 500, 250_000
# With more than this idle while jobs wait, the log may lack jobs, and daily outages would only mirror its own.
MOST_OUT_SHARE = 1 / 3
# A part must take this much off `Nearness.distance`. Changes of `_NOISE` happen by chance.
LEAST_IMPROVEMENT, _NOISE = 0.025, 0.005
_ROUNDS = 2
_WEIGHTS = {"fair_share_days": (1.0, 7.0), "size_days": (-3.0, 3.0), "shortness_days": (0.25, 1.0)}
_LONGEST_REQUEST_SECONDS = 30 * DAY


@dataclass(frozen=True)
class Weights:
    """Priority, in the days of waiting that these are worth: an unused fair share, a job as wide as its partition,
    and a request a hundred times shorter."""

    fair_share_days: float = 0
    size_days: float = 0
    shortness_days: float = 0

    def added_to(self, workload: Workload, ran: pd.DataFrame, cluster: Cluster) -> Workload:
        year = 365.0 * DAY
        priority = Priority(
            age_weight=year, max_age_seconds=year, fair_share_weight=self.fair_share_days * DAY
        )
        workload = with_priorities(workload, ran, cluster.model_copy(update={"priority": priority}))
        jobs = workload.jobs
        size = jobs["cpus"] / np.maximum(workload.partitions["cpus"][jobs["partition"]], 1)
        length = np.log10(np.minimum(jobs["request"], _LONGEST_REQUEST_SECONDS)) / 2
        jobs["priority"] = DAY * (self.size_days * size - self.shortness_days * length)
        return workload

    def __str__(self) -> str:
        names = {
            "fair share": self.fair_share_days,
            "wide jobs" if self.size_days > 0 else "narrow jobs": abs(self.size_days),
            "short requests": self.shortness_days,
        }
        parts = [f"{name} ({format_duration(days * DAY)})" for name, days in names.items() if days]
        return f"priority for {' and '.join(parts)}"


@dataclass(frozen=True)
class Fit:
    """With only a `cluster`, nothing is fitted."""

    cluster: Cluster
    gpus: int | None = None
    caps: tuple[UserCap, ...] = ()
    weights: Weights = Weights()
    outages: Outages | None = None

    def with_rules(self, workload: Workload, ran: pd.DataFrame) -> Workload:
        if self.weights != Weights():
            workload = self.weights.added_to(workload, ran, self.cluster)
        for cap in self.caps:
            workload = cap.added_to(workload, ran)
        return workload

    def with_outages(self, workload: Workload) -> Workload:
        return self.outages.added_to(workload) if self.outages else workload

    def without_cap(self, counted: Counted) -> "Fit":
        return replace(self, caps=tuple(cap for cap in self.caps if cap.counted != counted))

    def parts(self) -> list[str]:
        parts = [f"{self.gpus:,} GPUs"] if self.gpus else []
        parts += [f"a cap of {cap.on(self.cluster)}" for cap in sorted(self.caps, key=str)]
        if self.weights != Weights():
            parts.append(str(self.weights))
        if self.outages:
            parts.append(f"capacity over time ({100 * self.outages.share:.0f} % out of service)")
        return parts

    def to_json(self) -> dict[str, Any]:
        return {
            "gpus": self.gpus,
            "user_caps": {cap.counted: cap.most for cap in self.caps},
            "priority": asdict(self.weights) if self.weights != Weights() else None,
            "out_of_service_share": self.outages.share if self.outages else 0,
        }


def logged_waits(workload: Workload, ran: pd.DataFrame) -> Floats:
    waits: Floats = np.maximum(column_array(ran, "start") - workload.jobs["release"], 0)
    return waits


def with_logged_gpus(cluster: Cluster, workload: Workload, ran: pd.DataFrame) -> Cluster:
    """A partition whose GPUs are not stated gets the most that its jobs had at once."""
    gpus, starts = np.nan_to_num(column_array(ran, "gpus")), column_array(ran, "start")
    partitions = dict(cluster.partitions)
    for number, (name, partition) in enumerate(cluster.partitions.items()):
        own = gpus * (workload.jobs["partition"] == number)
        if partition.gpus is None and not partition.gpu_types and own.any():
            peak = max(peak_in_use(starts, starts + workload.jobs["runtime"], own), own.max())
            partitions[name] = partition.model_copy(update={"gpus": int(np.ceil(peak))})
    return cluster.model_copy(update={"partitions": partitions})


def fit_cluster(cluster: Cluster, workload: Workload, ran: pd.DataFrame) -> Fit:
    """`workload` has the jobs that `ran` on `cluster`, with their requests for estimates."""
    fit = Fit(cluster)
    if len(ran) < LEAST_JOBS or not logged_waits(workload, ran).any():
        return fit
    judge = _Judge(workload, ran, fit)
    if (with_gpus := with_logged_gpus(cluster, workload, ran)) != cluster:
        counting = logged_workload(ran, with_gpus, workload.jobs["estimate"])
        other = _Judge(counting, ran, Fit(with_gpus, int(counting.partitions["gpus"].sum())))
        if judge.is_bettered_by(other.faults):
            judge, workload = other, counting
    by_week, by_day = (Outages.fit(workload, column_array(ran, "start"), hours) for hours in (7 * 24, 24))
    outages = [by_week, by_day] if by_day.share <= MOST_OUT_SHARE else [by_week]
    caps = [likely_caps(workload, ran, counted) for counted in UNITS]
    for _ in range(_ROUNDS):
        before = judge.fit
        judge.try_each(replace(judge.fit, outages=each) for each in outages if each.share)
        for same_kind in caps:
            judge.try_each(_with_cap(judge.fit, cap) for cap in same_kind)
        if not (cluster.priority.age_weight or cluster.priority.fair_share_weight):
            judge.try_each(_with_one_more_weight(judge.fit))
        if judge.fit is before:
            break
    return judge.fit


def _with_cap(fit: Fit, cap: UserCap) -> Fit:
    return replace(fit, caps=(*fit.without_cap(cap.counted).caps, cap))


def _with_one_more_weight(fit: Fit) -> Iterator[Fit]:
    for name, choices in _WEIGHTS.items():
        if not getattr(fit.weights, name):
            yield from (replace(fit, weights=replace(fit.weights, **{name: days})) for days in choices)


class _Judge:
    """Holds the best `fit` so far. Of a very long log, it simulates only the latest jobs."""

    def __init__(self, workload: Workload, ran: pd.DataFrame, fit: Fit) -> None:
        rows = np.arange(len(ran))[-MOST_JOBS:]
        self._workload, self._ran = workload.take(rows), ran.iloc[-MOST_JOBS:]
        self._logged = logged_waits(self._workload, self._ran)
        self._in_first_half = (10 * np.arange(len(rows)) // len(rows)) % 2 == 0
        self.fit, self.faults = fit, self._faults(fit)

    def try_each(self, fits: Iterable[Fit]) -> None:
        tried = [(fit, self._faults(fit)) for fit in fits if fit.parts() != self.fit.parts()]
        if better := [(fit, faults) for fit, faults in tried if self.is_bettered_by(faults)]:
            self.fit, self.faults = min(better, key=lambda each: each[1][:, 0].sum())

    def is_bettered_by(self, faults: Floats) -> bool:
        change = faults - self.faults
        return bool(change[:, 0].mean() <= -LEAST_IMPROVEMENT and change.max() <= _NOISE)

    def _faults(self, fit: Fit) -> Floats:
        """For each half, its distance from the log and its lack of correlation."""
        starts = simulate(fit.with_outages(fit.with_rules(self._workload, self._ran)), POLICIES["easy"])
        waits, first = starts[: len(self._logged)] - self._workload.jobs["release"], self._in_first_half
        halves = (Nearness.of(waits[half], self._logged[half]) for half in (first, ~first))
        return np.array([(each.distance, 1 - each.correlation) if each else (np.nan,) * 2 for each in halves])
